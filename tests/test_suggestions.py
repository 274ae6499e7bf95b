import pytest

from proxflow.config.validation import unknown_key
from proxflow.suggestions import nearest_name

NAMES = ("fraction", "lasso", "max_passes", "folds", "Income", "customer_age", "tolerance", "text")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("laso", "lasso"),
        ("fodls", "folds"),
        ("fold", "folds"),
        ("INCOME", "Income"),
        ("income_usd", "Income"),
        ("tolerence", "tolerance"),
        ("customer age", "customer_age"),
        ("interactions", None),
        ("outcome", None),
        ("max_depth", None),
        ("customer_type", None),
        ("function", None),
    ],
)
def test_only_a_near_name_is_suggested(typed, meant):
    assert nearest_name(typed, NAMES) == meant


def test_a_far_key_gets_the_list_of_keys():
    message = unknown_key("solver.interaction_depth")
    assert "Did you mean" not in message
    assert "max_passes" in message

"""A dict that is one row is read a short way, which must give what a batch gives."""

import pickle
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_models import Made, saved

from proxflow.errors import ProxflowError

CELLS = {
    "amount": [1.5, 3, -200.0, None, np.nan, "2.5", "NA", True, np.float32(2), np.inf, "x", 2**70],
    "member": ["yes", "no", 1, 0.0, True, None],
    "power": ["90 kW", "75 kW", 60, None],
    "city": ["Lima", "Oslo", "NA", " Oslo\u00a0", "", "null", "Rome", "?", None, 7, "-200.0", 99],
    "zone": [1, 2, "1", 1.0, "01", "2.0", True, -200, None, "TRUE", "a", 99, "99", 0],
    "zip": ["007", "123", 7, 123, "7", 1234, 123.0],
    "when": ["2020-01-31 08:00", "2021-06-01 17:30", datetime(2020, 1, 31, 8), None, 5],
    "body": ["good film", "Bad FILM", "NA", " NA ", "unknown", "", None, "é\ud800 film", 12],
    "years": [0.5, 2, 1.0, "2", 0, None],
    "shift": [0.25, -1, 0.0, np.nan, -200],
}


@pytest.fixture(scope="module", params=[(), ("-200", "99.0", "unknown")])
def model(request, tmp_path_factory):
    rng = np.random.default_rng(0)
    train = pd.DataFrame({name: rng.choice(cells[:2], 60) for name, cells in CELLS.items()})
    train = train.assign(y=rng.poisson(2, 60), city=rng.choice(["Lima", "Oslo", "NA"], 60))
    roles = {
        "categorical": ("zone", "zip"),
        "text": ("body",),
        "exposure": "years",
        "offset": "shift",
    }
    path = saved(train, tmp_path_factory.mktemp("records") / "train.csv")
    return Made(path, "poisson", {"target": "y", "missing": request.param, **roles}, skip=99).model


def outcome(model, rows):
    try:
        return model.decision_function(rows).tolist()
    except ProxflowError:
        return "refused"


def assert_as_in_a_batch(model, record):
    expected = outcome(model, [record])
    assert outcome(model, record) == (
        expected if expected == "refused" else pytest.approx(expected)
    )


def test_every_cell_is_read_as_in_a_batch(model):
    usual = {name: cells[0] for name, cells in CELLS.items()}
    assert outcome(model, usual) != "refused"
    for name, cells in CELLS.items():
        for cell in cells * 2:
            assert_as_in_a_batch(model, usual | {name: cell})
    assert_as_in_a_batch(model, {name.upper(): cell for name, cell in usual.items()})
    by_hand = model.predict(usual | {"shift": 0.75})
    assert model.predict(usual, offset=[0.75]) == model.predict([usual], offset=[0.75]) == by_hand
    assert outcome(pickle.loads(pickle.dumps(model)), usual) == outcome(model, usual)
    with pytest.raises(ProxflowError, match="no column 'city'"):
        model.predict({name: cell for name, cell in usual.items() if name != "city"})


@settings(max_examples=40)
@given(st.text(" \t\x1c\x85\u2003\u200b", max_size=2), st.sampled_from(["Lima", "NA", "unknown"]))
def test_any_space_around_a_cell_is_read_as_in_a_batch(model, space, word):
    usual = {name: cells[0] for name, cells in CELLS.items()}
    assert_as_in_a_batch(model, usual | {"city": space + word, "body": word + space})

import json
from pathlib import Path

import pytest

import proxflow

SAVED = Path(__file__).parent / "format_1_spellings"


def test_a_model_of_format_1_keeps_its_roles_and_matches_levels_by_spelling():
    """Version 0.1.0 wrote the model and its predictions, on columns that are now read otherwise."""
    expected = json.loads((SAVED / "expected.json").read_text())
    assert proxflow.load(SAVED).predict(SAVED / "new.csv") == pytest.approx(expected, rel=1e-12)

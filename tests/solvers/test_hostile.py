"""On hostile problems, gaps bound the true distance, and every fit with an optimum is proven."""

import pytest
from hostile import PRECONDITIONERS, WITH_A_CORNER, draw, force, verdicts

QUICK, ALL = {*range(72), 569, 630, 1977}, 2100


@pytest.mark.parametrize(
    "seed", [pytest.param(s, marks=[pytest.mark.slow] * (s not in QUICK)) for s in range(ALL)]
)
def test_every_gap_is_a_true_bound(seed, monkeypatch):
    force(monkeypatch, PRECONDITIONERS[seed % len(PRECONDITIONERS)])
    case = draw(seed)
    fold, chosen = verdicts(case)
    assert not fold.gap > 1e-3
    assert not chosen.gap > (1e-3 if case.model["loss"] in WITH_A_CORNER else 1e-5)

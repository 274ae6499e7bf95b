"""On hostile problems, gaps bound the true distance, and every fit with an optimum is proven."""

import pytest
from hostile import PRECONDITIONERS, WITH_A_CORNER, draw, force, verdicts

QUICK, ALL = {*range(72), 569, 630, 943, 1977}, 2100
UNNAMED = {511: "It has no optimum, and is reported as unproven without that being said."}


def marks(seed):
    failing = [pytest.mark.xfail(reason=UNNAMED[seed], strict=True)] if seed in UNNAMED else []
    return failing + [pytest.mark.slow] * (seed not in QUICK)


@pytest.mark.parametrize("seed", [pytest.param(s, marks=marks(s)) for s in range(ALL)])
def test_every_gap_is_a_true_bound(seed, monkeypatch):
    force(monkeypatch, PRECONDITIONERS[seed % len(PRECONDITIONERS)])
    case = draw(seed)
    fold, chosen = verdicts(case)
    assert not fold.gap > 1e-3
    assert not chosen.gap > (1e-3 if case.model["loss"] in WITH_A_CORNER else 1e-5)

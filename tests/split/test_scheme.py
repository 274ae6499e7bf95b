import numpy as np
import pytest
from made_tables import EXECUTOR, make_table, parts_of

from proxflow.config import CvConfig, DataConfig
from proxflow.data.chunks import MemorySink
from proxflow.errors import ProxflowError
from proxflow.split import split

RNG = np.random.default_rng(0)
Y = np.repeat(["a", "b", "c"], [700, 250, 53])
GROUP, TIME = RNG.integers(0, 300, 1003), RNG.integers(0, 200, 1003)


def divide(cv, chunk=10**9, data=None, **roles):
    """The resampling, and (rows, fits) whether each row trains and validates."""
    table, data = make_table(Y, chunk=chunk, **roles), DataConfig(**data or {})
    divided = split(table, data, CvConfig(**cv), MemorySink(), EXECUTOR)
    part, folds = parts_of(divided), divided.folds
    used = (part >= 0)[:, None]
    return folds, folds.trains[part] & used, folds.validates[part] & used


@pytest.mark.parametrize("roles", [{}, {"group": GROUP}])
def test_each_repeat_is_another_balanced_division(roles):
    folds, trains, validates = divide({"repeats": 10}, **roles)
    assert len(folds.trains) <= 100
    assert trains[:, folds.full].all()
    assert (trains != validates)[:, :50].all()
    by_repeat = validates[:, folds.validated].reshape(-1, 10, 5)
    assert (by_repeat.sum(axis=2) == 1).all()
    assert np.ptp(by_repeat.sum(axis=0)) <= (30 if roles else 1)
    if not roles:
        assert np.ptp(by_repeat[Y == "c"].sum(axis=0), axis=1).max() <= 2
    shared = validates[:, :50].T.astype(int) @ validates[:, :50] / validates[:, :50].sum(axis=0)
    assert np.triu(shared, 1).max() < 0.65
    np.testing.assert_array_equal(validates[:, :5], divide({}, **roles)[2][:, :5])


@pytest.mark.parametrize(
    ("cv", "roles"),
    [
        ({"repeats": 2, "stability": 4}, {}),
        ({"repeats": 2, "stability": 4}, {"group": GROUP}),
        ({"folds": 1}, {}),
        ({}, {"time": TIME}),
    ],
)
def test_no_inner_fit_sees_the_rows_of_its_outer_fold(cv, roles):
    cv, data = cv | {"outer": 3}, {"holdout": 0.1, "fraction": 0.8}
    folds, trains, validates = divide(cv, data=data, **roles)
    assert len(folds.searches[1:]) == 3
    for inner, fit in folds.searches[1:]:
        assert validates[:, fit].sum() > 200
        assert not (trains | validates)[validates[:, fit]][:, inner].any()
        assert not (trains & validates).any()
        assert validates[:, inner].sum(axis=0).min() > 25
        if "time" in roles:
            assert TIME[trains[:, fit]].max() < TIME[validates[:, fit]].min()
            assert all(TIME[trains[:, v]].max() < TIME[validates[:, v]].min() for v in inner)
    if "group" in roles:
        assert not any(
            {*GROUP[trains[:, v]]} & {*GROUP[validates[:, v]]} for v in range(folds.fits)
        )
    np.testing.assert_array_equal(divide(cv, 77, data, **roles)[1], trains)


def test_half_samples_are_stratified_pairs_of_complements():
    folds, trains, validates = divide({"stability": 20})
    halves = trains[:, folds.on_path :]
    assert (halves[:, ::2] != halves[:, 1::2]).all()
    assert len({half.tobytes() for half in halves.T}) == 20
    assert np.abs(halves[Y == "c"].sum(axis=0) - 53 / 2).max() <= 1
    assert not validates[:, folds.full :].any()


@pytest.mark.parametrize("roles", [{}, {"group": GROUP}, {"time": TIME}])
def test_one_split_validates_a_fifth_and_the_model_gets_all_rows(roles):
    folds, trains, validates = divide({"folds": 1}, **roles)
    assert folds.fits == 2
    assert validates[:, 0].mean() == pytest.approx(0.2, abs=0.01)
    assert (trains[:, 0] != validates[:, 0]).all()
    assert trains[:, folds.full].all()
    if "time" in roles:
        assert TIME[trains[:, 0]].max() < TIME[validates[:, 0]].min()


@pytest.mark.parametrize(
    ("cv", "roles", "message"),
    [
        ({"repeats": 2}, {"time": TIME}, "cv.repeats: .*data.time"),
        ({"stability": 2}, {"time": TIME}, "cv.stability: .*data.time"),
        ({"outer": 2}, {"fold": GROUP % 3}, "cv.outer: .*data.fold"),
        ({"outer": 5}, {"group": GROUP % 5}, "among the rows to divide"),
        ({"repeats": 100, "outer": 2}, {}, "1,503 fits"),
    ],
)
def test_refusals(cv, roles, message):
    with pytest.raises(ProxflowError, match=message):
        divide(cv, **roles)

import numpy as np
import pytest
from made_tables import make_table, parts_of, split_table

from proxflow.errors import ProxflowError
from proxflow.split import HOLDOUT, units
from proxflow.split.ranks import random_keys, ranks_within

RNG = np.random.default_rng(0)
SORTED_CLASSES = np.repeat(["a", "b", "c"], [700, 250, 53])
ROLES = {
    "classes": {},
    "group": {"group": RNG.integers(0, 90, 1003)},
    "time": {"time": RNG.integers(-50, 50, 1003)},
    "fold": {"fold": RNG.integers(1, 4, 1003)},
}


def parts(y, chunk=10**9, folds=5, seed=0, holdout=None, fraction=1.0, **roles):
    table = make_table(y, chunk=chunk, **roles)
    return parts_of(split_table(table, folds, seed, holdout=holdout, fraction=fraction))


@pytest.mark.parametrize("size", [1, 2, 16, 17, 1000, 4097])
def test_ranks_are_a_permutation(size):
    strata, none = np.zeros(size, np.int32), np.zeros(1, np.int64)
    ranks = ranks_within(strata, none, np.array([size]), random_keys(3, 1))
    assert sorted(ranks) == list(range(size))


def test_folds_show_no_pattern_in_the_row_order():
    part = parts(RNG.normal(size=20_000), folds=4)
    for lag in (1, 2, 4, 256):
        assert np.mean(part[lag:] == part[:-lag]) == pytest.approx(0.25, abs=0.015)
    assert np.ptp([np.bincount(piece) for piece in np.split(part, 10)]) < 130


def test_folds_are_balanced_and_stratified_in_a_sorted_file():
    part = parts(SORTED_CLASSES, chunk=100)
    assert np.ptp(np.bincount(part)) <= 1
    for label in "abc":
        assert np.ptp(np.bincount(part[label == SORTED_CLASSES])) <= 1


def test_rare_classes_spread_over_the_folds():
    y = np.repeat(["a", "b", "c"], [5, 4, 1])
    part = parts(y)
    assert list(np.bincount(part)) == [2] * 5
    assert len(set(part[y == "a"])) == 5
    assert len(set(part[y == "b"])) == 4


@pytest.mark.parametrize("kind", ROLES)
def test_chunks_do_not_matter(kind):
    options = {"holdout": 0.2, "fraction": 0.6, **ROLES[kind]}
    whole = parts(SORTED_CLASSES, **options)
    for chunk in (37, 500):
        np.testing.assert_array_equal(parts(SORTED_CLASSES, chunk, **options), whole)


@pytest.mark.parametrize("kind", ["classes", "group"])
def test_the_seed_matters(kind):
    first, second = (parts(SORTED_CLASSES, seed=seed, **ROLES[kind]) for seed in (0, 1))
    assert np.mean(first == second) < 0.5


@pytest.mark.parametrize("kind", ROLES)
def test_a_holdout_has_its_share_whatever_the_folds(kind):
    held = parts(SORTED_CLASSES, holdout=0.2, **ROLES[kind]) == HOLDOUT
    assert held.mean() == pytest.approx(0.2, abs=0.01)
    other = parts(SORTED_CLASSES, folds=0, holdout=0.2, fraction=0.5, **ROLES[kind])
    np.testing.assert_array_equal(other == HOLDOUT, held)


def test_a_holdout_respects_classes():
    part = parts(SORTED_CLASSES, holdout=0.2)
    for label in "abc":
        own = part[label == SORTED_CLASSES]
        assert abs(np.sum(own == HOLDOUT) - 0.2 * len(own)) <= 1
        assert np.ptp(np.bincount(own[own >= 0])) <= 1


@pytest.mark.parametrize("limit", [2**14, 32])
def test_groups_stay_whole_and_folds_balanced(limit, monkeypatch):
    monkeypatch.setattr("proxflow.split.census.MAX_GROUP_UNITS", limit)
    group = ROLES["group"]["group"]
    part = parts(SORTED_CLASSES, 64, holdout=0.2, group=group)
    assert all(len(set(part[group == g])) == 1 for g in set(group))
    assert np.ptp(np.bincount(part[part >= 0])) < (15 if limit > 90 else 50)
    np.testing.assert_array_equal(parts(SORTED_CLASSES, holdout=0.2, group=group), part)


def test_groups_of_one_class_each_are_stratified():
    group = np.arange(200) // 10
    y = np.where(group < 5, "sick", "well")
    assert sorted(set(parts(y, group=group)[y == "sick"])) == [0, 1, 2, 3, 4]


def test_no_fold_is_left_empty_by_a_huge_group():
    group = [0] * 95 + [1, 2, 3, 4, 5]
    assert set(parts(np.arange(100) % 2, holdout=0.01, group=group)) == {HOLDOUT, 0, 1, 2, 3, 4}


def test_time_folds_train_on_the_past_only():
    time = ROLES["time"]["time"]
    divided = split_table(make_table(SORTED_CLASSES, chunk=99, time=time), holdout=0.1)
    part, folds = parts_of(divided), divided.folds
    used = part >= 0
    assert time[~used].min() > time[used].max()
    assert np.ptp(np.bincount(part[used])) < 25
    for fit in range(5):
        trained, validated = (
            time[used][m[part[used], fit]] for m in (folds.trains, folds.validates)
        )
        assert trained.max() < validated.min()
        assert len(trained) == np.sum(time < validated.min())
    assert folds.trains[:, -1].all()


def test_many_times_are_cut_in_bounded_memory():
    time = 1.7e9 + RNG.random(5000)
    counted = units.Units.count(units.time_keys(time), np.zeros(5000), limit=256)
    assert 128 <= len(counted.keys) <= 256
    block = units.cut_times(counted.rows, np.ones(4))[counted.find(units.time_keys(time))]
    assert (np.diff(block[np.argsort(time)]) >= 0).all()
    assert np.ptp(np.bincount(block)) < 80


def test_the_users_folds_are_taken_in_numeric_order():
    assert list(parts([0, 1, 0, 1], chunk=2, fold=[10, 2, 10, 9])) == [2, 0, 2, 1]


def test_fractions_are_nested_and_thin_training_rows_only():
    whole = parts(SORTED_CLASSES)
    kept_before = np.zeros(len(whole), bool)
    for fraction in (0.1, 0.5, 0.9):
        divided = split_table(make_table(SORTED_CLASSES), fraction=fraction)
        part = parts_of(divided)
        kept = divided.folds.trains[part, -1]
        assert abs(kept[SORTED_CLASSES == "c"].sum() - 53 * fraction) <= 1
        assert kept[kept_before].all()
        np.testing.assert_array_equal(divided.folds.validates[part].argmax(1), whole)
        kept_before = kept


def test_no_folds_means_one_fit():
    folds = split_table(make_table([1, 2, 3]), folds=0).folds
    assert folds.trains.tolist() == [[True]]
    assert not folds.validates.any()


def test_a_row_of_weight_zero_is_as_good_as_absent():
    weight = RNG.integers(0, 3, 1003)
    part = parts(SORTED_CLASSES, 100, weight=weight)
    assert (part[weight == 0] < HOLDOUT).all()
    np.testing.assert_array_equal(part[weight > 0], parts(SORTED_CLASSES[weight > 0]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 7}, "6 rows are too few for 7 folds"),
        ({"group": list("aabbcc")}, "'group' has 3 distinct values"),
        ({"time": [1, 2, 3, 4, 5, 5]}, "5 folds need 6"),
        ({"fold": [1] * 6}, "only one value"),
        ({"group": range(6), "time": range(6)}, "cannot both"),
        ({"group": range(6), "fold": range(6)}, "data.group has no effect"),
        ({"holdout": 0.01}, "data.holdout"),
        ({"holdout": 0.99, "folds": 0}, "data.holdout"),
        ({"holdout": 0.9, "group": range(6)}, "data.holdout"),
        ({"fraction": 0.001}, "data.fraction"),
        ({"weight": [0] * 6}, "data.weight"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ProxflowError, match=message):
        parts([0, 1] * 3, **options)

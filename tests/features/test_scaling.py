import numpy as np
import pytest
from made_tables import make_table, mixed_columns, parts_of, prepare
from scipy.sparse import csr_array
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from proxflow.data.executor import Budget
from proxflow.data.threads import ThreadExecutor
from proxflow.errors import ProxflowError

RNG = np.random.default_rng(0)
WEIGHT = RNG.uniform(0.1, 3, 120)
SPARSE = RNG.normal(1, 2, (120, 12)) * (RNG.random((120, 12)) < np.linspace(0.02, 1, 12))
CASES = {
    "tfidf": (mixed_columns(), {}),
    "plain": (mixed_columns(), {"idf": "plain", "degree": 2}),
    "binary": (mixed_columns(), {"text_weighting": "binary", "bins": 3, "max_levels": 5}),
    "time": (mixed_columns() | {"time": RNG.random(120)}, {"fraction": 0.7}),
    "libsvm": ({"y": range(120), "sparse": csr_array(SPARSE)}, {}),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("weight", [None, WEIGHT], ids=["plain", "weighted"])
@pytest.mark.parametrize("scaling", ["standard", "minmax"])
def test_each_fit_is_scaled_as_scikit_learn_would(case, weight, scaling):
    columns, options = CASES[case]
    table = make_table(**columns, weight=weight, chunk=47)
    done, unscaled = (prepare(table, scaling=s, **options) for s in (scaling, "none"))
    for fit in range(4):
        train = done.trains(fit)
        w = None if weight is None else weight[parts_of(done.split) >= 0][train]
        stored = StandardScaler().fit(done.matrix(fit)[train], sample_weight=w)
        np.testing.assert_allclose(done.scaling.mean[:, fit], stored.mean_, atol=1e-14)
        np.testing.assert_allclose(done.scaling.variance[:, fit], stored.var_, atol=1e-14)

        x = unscaled.scaled(fit)
        if scaling == "standard":
            factor = 1 / StandardScaler().fit(x[train], sample_weight=w).scale_
        else:
            factor = MinMaxScaler().fit(x[train]).scale_
        np.testing.assert_allclose(done.scaled(fit), x * factor)


def test_auto_scales_numeric_terms_only():
    done = prepare(make_table(**mixed_columns()), degree=2, text_weighting="count")
    np.testing.assert_allclose(done.scaled(-1)[:, :5].std(0), 1)
    assert (done.scaling.multiplier[5:] == 1).all()


@pytest.mark.parametrize("scaling", ["standard", "minmax"])
def test_a_constant_has_no_variance_at_all(scaling):
    fold = np.arange(120) % 3
    columns = {
        "numeric": {
            "all": [0.1] * 120,
            "gaps": np.where(WEIGHT < 1, np.nan, 0.1),
            "once": np.where(fold == 0, WEIGHT * 1e9, 0.1),
        },
        "categorical": {"c": list(np.where(fold == 0, "b", "a"))},
        "text": {"t": list(np.where(fold == 0, "other", "same same same words"))},
    }
    done = prepare(
        make_table(range(120), **columns, fold=fold, weight=WEIGHT, chunk=7), scaling=scaling
    )
    constant = np.array(done.names) != "gaps (missing)"
    assert (done.scaling.variance[constant, 0] == 0).all()
    assert (done.scaling.multiplier[:3, 0] == 1).all()
    assert (done.scaling.variance[2:, 1:] > 0).all()

    sparse = csr_array(np.where(fold == 0, 0, 0.1)[:, None])
    done = prepare(make_table(range(120), sparse=sparse, fold=fold, weight=WEIGHT), scaling=scaling)
    assert (done.scaling.variance[0] == 0).tolist() == [True, False, False, False]


@pytest.mark.parametrize(("shift", "unit"), [(1e9, 1), (0, 1e-12), (-1e12, 1e3)])
def test_huge_means_and_tiny_units(shift, unit):
    x = np.arange(1000.0) % 4
    done = prepare(make_table(x, {"x": shift + unit * x}, chunk=64))
    expected = [1 / (unit * x[done.trains(fit)].std()) for fit in range(4)]
    np.testing.assert_allclose(done.scaling.multiplier[0], expected, rtol=1e-7)


def test_totals_are_by_part_and_class():
    y, fold = ["a", "b", "b", "a", "b"], [0, 0, 1, 1, 1]
    table = make_table(y, {"x": range(5)}, fold=fold, weight=[1, 2, 4, 0, 8], chunk=2)
    totals = prepare(table).scaling.totals
    assert totals.rows.tolist() == [2, 2]
    assert totals.weight.tolist() == [3, 12]
    assert totals.class_weight.tolist() == [[1, 2], [0, 12]]


def test_an_overflow_names_its_column():
    with pytest.raises(ProxflowError, match="'big' has values so large"):
        prepare(make_table(range(4), {"x": range(4), "big": [0, 1e200, 5, 1]}))


def test_too_small_a_budget_is_refused_with_the_figure():
    executor = ThreadExecutor(1)
    executor.budget = Budget(slots=1, task_bytes=10**8, driver_bytes=10**6)
    table = make_table(range(100), {f"x{j}": range(100) for j in range(1000)})
    with pytest.raises(ProxflowError, match=r"cluster\.memory.*needs 2 MB"):
        prepare(table, folds=90, executor=executor)


def test_more_numeric_columns_than_one_pass_can_hold():
    executor = ThreadExecutor(1)
    executor.budget = Budget(slots=1, task_bytes=10**8, driver_bytes=10**5)
    table = make_table(range(30), {f"x{j}": RNG.normal(j, 1 + j, 30) for j in range(200)})
    whole, slabs = prepare(table).scaling, prepare(table, executor=executor).scaling
    for name in ("mean", "variance", "multiplier"):
        np.testing.assert_allclose(getattr(slabs, name), getattr(whole, name))

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from made_frames import reviews
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from sklearn.svm import SVC

from proxflow import ProxClassifier, ProxClassifierCV, ProxflowError, ProxRegressor, ProxRegressorCV

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 120
UNSCALED = {"features.scaling": "none"}
RNG = np.random.default_rng(0)
X = RNG.normal(size=(ROWS, 6)) * (RNG.random((ROWS, 6)) < [0.3, 1, 0, 0.9, 0.5, 0])
Y = X[:, 0] - 2 * X[:, 3] + RNG.normal(size=ROWS)
WEIGHT = RNG.uniform(0.5, 2, ROWS)
EXACT = {"tol": 1e-12, "max_iter": 100_000}


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, sparse.csc_array, pd.DataFrame])
def test_coefficients_and_path_follow_the_columns(form):
    alphas = [0.5, 0.1, 0.01]
    fitted = ProxRegressorCV(alphas=alphas, settings=UNSCALED).fit(form(X), Y, WEIGHT)
    peers = [linear_model.Lasso(alpha, **EXACT).fit(X, Y, WEIGHT) for alpha in alphas]
    chosen = peers[fitted.best_index_]
    assert fitted.alpha_ == chosen.alpha
    assert fitted.coef_ == pytest.approx(chosen.coef_, abs=1e-7)
    assert fitted.intercept_ == pytest.approx(chosen.intercept_)
    assert fitted.predict(form(X)) == pytest.approx(chosen.predict(X), abs=1e-6)
    assert fitted.coef_path_.toarray() == pytest.approx(
        np.array([p.coef_ for p in peers]), abs=1e-4
    )
    assert fitted.intercept_path_ == pytest.approx([p.intercept_ for p in peers], abs=1e-4)
    assert [name[-1] for name in fitted.feature_names_] == list("012345")


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced", {10: 3.0}])
def test_classifier_agrees_with_logistic_regression(classes, class_weight):
    y = np.array([10, -1, 7])[np.digitize(Y, [0.5, 2][: classes - 1])]
    total = ROWS + 2 * (y == 10).sum() * isinstance(class_weight, dict)
    peer = linear_model.LogisticRegression(C=1 / (0.05 * total), class_weight=class_weight, **EXACT)
    ours = ProxClassifierCV(penalty="ridge", alphas=[0.05], class_weight=class_weight)
    ours.fit(sparse.csr_array(X), y), peer.fit(X, y)
    assert ours.coef_ == pytest.approx(peer.coef_, abs=2e-4)
    assert ours.coef_path_.toarray()[0] == pytest.approx(peer.coef_, abs=1e-3)
    assert ours.intercept_ == pytest.approx(peer.intercept_, abs=2e-4)
    assert ours.predict_proba(X) == pytest.approx(peer.predict_proba(X), abs=2e-4)
    assert ours.decision_function(X) == pytest.approx(peer.decision_function(X), abs=1e-3)
    assert (ours.predict(X) == peer.predict(X)).all()


def test_hinge_is_a_support_vector_machine_without_probabilities():
    ours = ProxClassifier(loss="hinge", penalty="ridge", alpha=0.1, settings=UNSCALED).fit(X, Y > 0)
    peer = SVC(kernel="linear", C=1 / (0.1 * ROWS), tol=1e-8).fit(X, Y > 0)
    assert ours.coef_ == pytest.approx(peer.coef_, abs=0.03)
    assert not hasattr(ours, "predict_proba")


@pytest.mark.parametrize(
    "labels", [["NA", "null"], ["10", "9"], [" a", "a"], [False, True], [-1.0, 1.0]]
)
def test_any_labels_come_back_as_they_went_in(labels):
    y = np.array(labels)[(X[:, 1] > 0).astype(int)]
    fitted = ProxClassifier().fit(X, y)
    assert fitted.classes_.tolist() == labels
    assert fitted.predict(X).dtype == y.dtype
    assert (fitted.predict(X) == y).mean() > 0.95
    assert fitted.coef_[0, 1] > 0


def test_threshold_moves_the_decision():
    fitted = ProxClassifier(settings={"model.threshold": 0.9}).fit(X, Y > 0)
    assert (fitted.predict(X) == (fitted.predict_proba(X)[:, 1] > 0.9)).all()


def test_exposure_as_an_array_or_a_column():
    counts = np.random.default_rng(1).poisson(WEIGHT * np.exp(X[:, 1] / 2))
    peer = linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12)
    peer.fit(X[:, :2], counts / WEIGHT, WEIGHT)
    frame = pd.DataFrame({"a": X[:, 0], "years": WEIGHT, "b": X[:, 1]})
    by_array = ProxRegressor(loss="poisson", penalty=None).fit(X[:, :2], counts, exposure=WEIGHT)
    by_name = ProxRegressor(loss="poisson", penalty=None).fit(frame, counts, exposure="years")
    rates = peer.predict(X[:, :2])
    assert by_array.predict(X[:, :2], exposure=WEIGHT) == pytest.approx(rates * WEIGHT)
    assert by_name.predict(frame) == pytest.approx(rates * WEIGHT)
    with pytest.raises(ProxflowError, match="from a column"):
        by_name.predict(frame, exposure=WEIGHT)


@pytest.mark.parametrize("name", ["offset", "exposure"])
def test_a_vector_from_fit_is_not_silently_left_out(name):
    counts = np.arange(ROWS) % 3
    fitted = ProxRegressor(loss="poisson").fit(X, counts, **{name: WEIGHT})
    for call in (lambda: fitted.predict(X), lambda: fitted.score(X, counts)):
        with pytest.raises(ProxflowError, match=f"{name}: fit was given one"):
            call()
    assert fitted.fit(X, counts).predict(X).shape == (ROWS,)


def test_a_fold_that_repeats_rows_is_refused():
    bootstrap = [(np.arange(ROWS) % 20, np.arange(20, ROWS))]
    with pytest.raises(ProxflowError, match="repeats a row"):
        ProxRegressorCV(cv=bootstrap).fit(X, X[:, 0])


@pytest.mark.parametrize("splitter", [KFold(3), GroupKFold(4), TimeSeriesSplit(3, gap=5)], ids=type)
def test_a_splitters_folds_are_used_as_they_are(splitter):
    groups = np.arange(ROWS) % 7 if isinstance(splitter, GroupKFold) else None
    weight = WEIGHT * (np.arange(ROWS) % 9 > 0)
    fitted = ProxRegressorCV(alphas=[0.1], cv=splitter, settings=UNSCALED)
    fitted.fit(X, Y, weight, groups=groups)
    expected = []
    for train, test in splitter.split(X, Y, groups):
        peer = linear_model.Lasso(0.1, **EXACT).fit(X[train], Y[train], weight[train])
        expected += [mean_squared_error(Y[test], peer.predict(X[test]), sample_weight=weight[test])]
    assert fitted.cv_scores_["mse"][0] == pytest.approx(expected, rel=1e-4)


def test_groups_keep_twins_out_of_validation():
    noise = np.random.default_rng(2).normal(size=(40, 41))
    twins, y, groups = noise[:, 1:].repeat(3, 0), noise[:, 0].repeat(3), np.arange(120) // 3
    estimator = ProxRegressorCV(penalty="ridge", alphas=[0.01])
    assert estimator.fit(twins, y).cv_results_["mean_r2"] > 0.5
    assert estimator.fit(twins, y, groups=groups).cv_results_["mean_r2"] < 0


def test_the_rule_and_metric_choose_from_the_results():
    fitted = ProxClassifierCV(alphas=12, metric="auc", rule="1se", random_state=3).fit(X, Y > 0)
    results = pd.DataFrame(fitted.cv_results_)
    best = results.loc[results.mean_auc.idxmax()]
    assert len(results) == 12
    assert results.alpha[0] == fitted.alpha_max_
    assert fitted.alpha_ == results.alpha[results.mean_auc >= best.mean_auc - best.se_auc].max()


@pytest.mark.parametrize("form", [pd.DataFrame, lambda X: X.astype({"city": "category"}), pa.table])
def test_mixed_columns_get_named_coefficients(form):
    frame, targets = reviews()
    fitted = ProxClassifier(alpha=0.003).fit(form(frame), targets.liked)
    named = pd.Series(fitted.coef_[0], fitted.feature_names_)
    assert list(fitted.column_roles_.values()) == ["categorical", "numeric", "text", "numeric"]
    assert list(named.index[:4]) == ["age", "price", "age (missing)", "city=Lima"]
    assert (named.idxmax(), named.idxmin()) == ("body:great", "body:awful")
    restored = pickle.loads(pickle.dumps(fitted))
    assert restored.score(form(frame), targets.liked) > 0.8
    assert (restored.predict_proba(form(frame)) == fitted.predict_proba(form(frame))).all()


def test_rows_of_mixed_values_are_read_like_a_frame():
    frame, targets = reviews()
    from_rows = ProxRegressor().fit(frame.to_numpy().tolist(), targets.stars)
    assert from_rows.coef_ == pytest.approx(ProxRegressor().fit(frame, targets.stars).coef_)


def test_settings_reach_the_stages():
    settings = {"model.bounds": {"x3": [-1, None]}, "model.penalty_factors": {"x0": 0, "x3": 0}}
    fitted = ProxRegressor(alpha=100, settings=settings | {"cluster.workers": 1}).fit(X, Y)
    assert np.flatnonzero(fitted.coef_).tolist() == [0, 3]
    assert fitted.coef_[3] == pytest.approx(-1)


def test_falling_short_is_a_convergence_warning():
    with pytest.warns(ConvergenceWarning, match="no optimum") as caught:
        assert not ProxClassifier(penalty=None).fit(X, X[:, 1] > 0).converged_
    assert caught[0].filename == __file__


def test_a_failed_fit_leaves_no_model():
    fitted = ProxRegressor().fit(X, Y)
    with pytest.raises(ProxflowError, match="120 rows"):
        fitted.fit(X[:, :2], Y[1:])
    with pytest.raises(NotFittedError):
        fitted.predict(X[:, :2])


@pytest.mark.parametrize(
    ("estimator", "arguments", "message"),
    [
        (ProxRegressor(penalty="laso"), {}, "^penalty: .*Did you mean lasso"),
        (ProxRegressor(alpha=-1), {}, "^alpha: "),
        (ProxRegressor(alpha=[1, 2]), {}, "^alpha: "),
        (ProxRegressor(loss="logistic"), {}, "^loss: "),
        (ProxRegressor(settings={"features.ngram": 2}), {}, "Did you mean features.ngrams"),
        (ProxRegressor(settings={"features": {"ngrams": 2}}), {}, "dotted"),
        (ProxRegressor(settings={"model.penalty": "ridge"}), {}, "use the parameter penalty"),
        (ProxRegressor(settings={"data.holdout": 0.2}), {}, "workflow only"),
        (ProxRegressor(settings={"cv.folds": 3}), {}, "cross-validated"),
        (ProxRegressor(), {"exposure": WEIGHT}, "poisson"),
        (ProxRegressor(), {"sample_weight": -WEIGHT}, "weight"),
        (ProxRegressor(), {"sample_weight": "wieght"}, "^sample_weight: X has no column"),
        (ProxRegressor(loss="poisson"), {"exposure": 0 * WEIGHT}, "above 0"),
        (ProxRegressorCV(cv=-1), {}, "^cv: "),
        (ProxRegressorCV(cv=[(range(90), range(80, 120))]), {}, "tests a training row"),
        (ProxRegressorCV(metric="auc"), {}, "^metric: "),
        (ProxClassifier(loss="squared"), {}, "regressor"),
        (ProxClassifier(loss="hinge", penalty=None), {}, "^penalty: "),
        (ProxClassifier(class_weight={0: 2}), {"y": 1 + (Y > 0)}, "^class_weight: 0 is not"),
        (ProxClassifier(), {"y": pd.Series(["a", None, "b"] * 40)}, "missing labels"),
    ],
)
def test_mistakes_name_the_parameter(estimator, arguments, message):
    with pytest.raises(ProxflowError, match=message):
        estimator.fit(X, **{"y": (Y > 0).astype(int)} | arguments)


def test_data_in_memory_needs_no_dask_zarr_or_snakemake():
    program = (
        "import sys, proxflow; proxflow.ProxRegressor().fit([[0.0], [1], [3]], [1, 2, 3]);"
        "assert not {'dask', 'distributed', 'zarr', 'snakemake'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, timeout=300)

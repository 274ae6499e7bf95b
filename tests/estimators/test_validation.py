"""Repeats, outer folds, half-samples and thresholds, against loops over scikit-learn's models."""

import numpy as np
import pytest
from sklearn.linear_model import Lasso
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from proxflow import ProxClassifierCV, ProxRegressorCV
from proxflow.errors import ProxflowError
from proxflow.estimators import stages

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 12))
Y = X[:, 0] - 0.5 * X[:, 1] + 0.15 * X[:, 2] + RNG.normal(size=400)
RARE = np.where(Y > 1.8, "yes", "no")
ALPHAS = [0.5, 0.1, 0.05, 0.02, 0.001]


def lasso(alpha, rows):
    return make_pipeline(StandardScaler(), Lasso(alpha, tol=1e-12)).fit(X[rows], Y[rows])


def error(alpha, train, test):
    return np.mean((lasso(alpha, train).predict(X[test]) - Y[test]) ** 2)


@pytest.fixture
def rows_of_fits(monkeypatch):
    """After a fit: the resampling, and (fits, rows) whether each row trains and validates."""
    made, split = [], stages.split
    monkeypatch.setattr(stages, "split", lambda *given: made.append(split(*given)) or made[-1])

    def read():
        part = np.concatenate([chunk.load()["part"] for chunk in made[-1].parts])
        folds = made[-1].folds
        return folds, folds.trains[part].T, folds.validates[part].T

    return read


@pytest.mark.parametrize(
    "cv", [RepeatedKFold(n_splits=4, n_repeats=3, random_state=0), ShuffleSplit(6, random_state=0)]
)
def test_a_splitter_may_test_a_row_more_than_once(cv):
    fitted = ProxRegressorCV(alphas=[0.05], cv=cv, settings={"cv.predictions": True}).fit(X, Y)
    lines, splits = fitted.cv_predictions_, list(cv.split(X))
    np.testing.assert_allclose(fitted.cv_scores_["mse"][0], [error(0.05, *s) for s in splits], 1e-4)
    assert (np.diff(lines["row"]) >= 0).all()
    np.testing.assert_array_equal(lines["y"], Y[lines["row"]])
    for fold, (train, test) in enumerate(splits):
        own, test = lines["fold"] == fold, np.sort(test)
        np.testing.assert_array_equal(lines["row"][own], test)
        expected = lasso(0.05, train).predict(X[test])
        np.testing.assert_allclose(lines["prediction"][own], expected, atol=1e-3)


def test_repeats_do_not_shrink_the_standard_error():
    fitted = ProxRegressorCV(alphas=[0.05], settings={"cv.repeats": 8}).fit(X, Y)
    (by_fold,) = fitted.cv_scores_["mse"]
    assert len(by_fold) == 40
    assert fitted.cv_results_["se_mse"][0] == pytest.approx(by_fold.std(ddof=1) / 5**0.5)


def test_one_split_chooses_and_all_rows_fit(caplog):
    fitted = ProxRegressorCV(alphas=ALPHAS, cv=1, rule="1se").fit(X, Y)
    expected = lasso(fitted.alpha_, slice(None)).predict(X)
    np.testing.assert_allclose(fitted.predict(X), expected, atol=1e-6)
    assert np.isnan(fitted.cv_results_["se_mse"]).all()
    assert "no standard error" in caplog.text


def test_nested_scores_are_those_of_two_loops(rows_of_fits):
    fitted = ProxRegressorCV(alphas=ALPHAS, cv=4, settings={"cv.outer": 3}).fit(X, Y)
    folds, trains, validates = rows_of_fits()
    errors = []
    for inner, fit in folds.searches[1:]:
        best = min(ALPHAS, key=lambda a: sum(error(a, trains[v], validates[v]) for v in inner))
        errors.append(error(best, trains[fit], validates[fit]))
    assert fitted.nested_scores_["mse"] == pytest.approx(np.mean(errors), rel=1e-4)
    plain = ProxRegressorCV(alphas=ALPHAS, cv=4).fit(X, Y)
    np.testing.assert_allclose(fitted.cv_scores_["mse"], plain.cv_scores_["mse"], 1e-4)
    np.testing.assert_allclose(fitted.coef_, plain.coef_, atol=1e-6)


def test_stability_counts_the_half_samples_that_select(rows_of_fits):
    fitted = ProxRegressorCV(alphas=ALPHAS, settings={"cv.stability": 30}).fit(X, Y)
    folds, trains, _ = rows_of_fits()
    selected = [lasso(fitted.alpha_, half)[-1].coef_ != 0 for half in trains[folds.on_path :]]
    np.testing.assert_allclose(fitted.stability_, np.mean(selected, axis=0), atol=0.034)
    assert fitted.stability_[0] == 1 > fitted.stability_[3:].mean()


@pytest.mark.parametrize("metric", ["loss", "f1", "accuracy"])
def test_no_threshold_beats_the_tuned_one_out_of_fold(metric):
    settings = {"model.threshold": "auto", "cv.predictions": True}
    cv = RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0)
    fitted = ProxClassifierCV(alphas=ALPHAS, cv=cv, metric=metric, settings=settings).fit(X, RARE)
    lines, name = fitted.cv_predictions_, "accuracy" if metric == "accuracy" else "f1"
    scored = accuracy_score if name == "accuracy" else f1_score
    actual, called = RARE[lines["row"]] == "yes", lines["prediction"] == "yes"
    thresholds = np.sort(lines["p_yes"])[-300:]
    assert scored(actual, called) >= max(scored(actual, lines["p_yes"] > t) for t in thresholds)
    by_fold = [scored(actual[lines["fold"] == v], called[lines["fold"] == v]) for v in range(6)]
    np.testing.assert_allclose(fitted.cv_scores_[name][fitted.best_index_], by_fold)
    above = fitted.predict_proba(X)[:, 1] > fitted.threshold_
    np.testing.assert_array_equal(fitted.predict(X) == "yes", above)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "recall", "settings": {"model.threshold": "auto"}}, "calling all rows"),
        ({"cv": 0, "alphas": [0.1], "settings": {"cv.outer": 3}}, "needs cross-validation"),
        ({"cv": ShuffleSplit(), "settings": {"cv.repeats": 2}}, "must be a number of folds"),
        ({"settings": {"cv.outer": 1}}, "from 2 to 20"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ProxflowError, match=message):
        ProxClassifierCV(**options).fit(X, RARE)


def test_a_splitter_that_makes_too_many_parts_is_refused():
    many = RNG.normal(size=(12_000, 2))
    with pytest.raises(ProxflowError, match=r"the limit is 10,000.*cv.repeats"):
        ProxRegressorCV(cv=RepeatedKFold(random_state=0)).fit(many, many[:, 0])


@pytest.mark.slow
def test_nested_auc_on_noise_is_that_of_a_guess():
    """One set's AUC has a deviation of 0.1, so a mean of only 20 would often miss by chance."""
    tuned, nested = [], []
    for seed in range(60):
        noise = np.random.default_rng(seed).normal(size=(60, 300))
        fitted = ProxClassifierCV(metric="auc", settings={"cv.outer": 5})
        fitted.fit(noise, np.arange(60) % 2)
        tuned.append(fitted.cv_results_["mean_auc"][fitted.best_index_])
        nested.append(fitted.nested_scores_["auc"])
    print(f"AUC on noise: tuned {np.mean(tuned):.3f}, nested {np.mean(nested):.3f}")
    assert np.mean(nested) == pytest.approx(0.5, abs=0.04)
    assert np.mean(tuned) > np.mean(nested)

"""scikit-learn's own checks, and its meta-estimators."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn.datasets import load_diabetes, load_wine
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from proxflow import ProxClassifier, ProxClassifierCV, ProxRegressor, ProxRegressorCV

FEW = {"alphas": [0.1, 0.01], "cv": 3}
ESTIMATORS = [ProxClassifier(), ProxRegressor(), ProxClassifierCV(**FEW), ProxRegressorCV(**FEW)]


@parametrize_with_checks(ESTIMATORS)
def test_scikit_learns_checks(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:
        # It compares predictions to 1e-7, which is finer than the default tolerance promises.
        estimator = sklearn.clone(estimator).set_params(settings={"solver.tolerance": 1e-18})
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks([ProxClassifierCV(), ProxRegressorCV(), ProxRegressor(penalty="ridge")])
def test_scikit_learns_checks_on_whole_paths(estimator, check):
    test_scikit_learns_checks(estimator, check)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=type)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_a_grid_search_over_a_pipeline_finds_what_the_path_finds():
    X, y = load_diabetes(return_X_y=True)
    alphas, folds = [10, 1, 0.1], KFold(4, shuffle=True, random_state=0)
    pipeline = make_pipeline(StandardScaler(), ProxRegressor(settings={"features.scaling": "none"}))
    search = GridSearchCV(
        pipeline, {"proxregressor__alpha": alphas}, cv=folds, scoring="neg_mean_squared_error"
    ).fit(X, y)
    path = ProxRegressorCV(alphas=alphas, cv=folds).fit(X, y)
    assert -search.cv_results_["mean_test_score"] == pytest.approx(
        path.cv_results_["mean_mse"], 1e-5
    )
    assert search.best_params_["proxregressor__alpha"] == path.alpha_
    assert search.predict(X) == pytest.approx(path.predict(X))


def test_a_grid_search_over_penalties_and_settings():
    X, y = load_wine(return_X_y=True, as_frame=True)
    grid = {"penalty": ["lasso", "ridge"], "settings": [None, {"features.bins": 3}]}
    search = GridSearchCV(ProxClassifier(), grid, cv=2, scoring="neg_log_loss", error_score="raise")
    scores = search.fit(X, y).cv_results_["mean_test_score"]
    assert len(set(scores)) == 4
    assert pickle.loads(pickle.dumps(search)).score(X, y) == search.score(X, y) > -0.2


def test_it_selects_features_for_a_pipeline():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    selector = SelectFromModel(ProxRegressor(alpha=30), threshold=1e-9).fit(X, y)
    assert selector.get_feature_names_out().tolist() == ["bmi", "s5"]


def test_offsets_are_routed_as_metadata():
    X, y = load_diabetes(return_X_y=True)
    offset = np.arange(len(y), dtype=float)
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = ProxRegressor().set_fit_request(offset=True)
        routed = make_pipeline(estimator).fit(X, y + offset, offset=offset)
    assert routed[-1].coef_ == pytest.approx(ProxRegressor().fit(X, y).coef_)

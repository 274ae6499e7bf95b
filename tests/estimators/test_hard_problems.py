"""Problems on which a solver can stop early and still look converged."""

import logging

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import GammaRegressor, LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from proxflow import ProxClassifier, ProxClassifierCV, ProxRegressor, ProxRegressorCV

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def best(model, metric):
    return model.cv_results_[f"mean_{metric}"][model.best_index_]


@pytest.mark.parametrize(("penalty", "columns"), [("lasso", 10), (None, 10), ("ridge", 3000)])
def test_one_extreme_cell_changes_nothing(penalty, columns):
    """Its row ends far on the right side. 3,000 columns are too many for Newton's method."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30_000, 10))
    y = rng.random(len(x)) < expit(2 * x[:, 0] + x[:, 1] - x[:, 2])
    rare = sparse.random_array((len(x), columns - 10), density=0.002, rng=rng)
    clean = ProxClassifier(penalty=penalty, alpha=1e-3).fit(sparse.hstack([x, rare], "csr"), y)
    x[y.argmax(), 0] = 999_999_999
    model = ProxClassifier(penalty=penalty, alpha=1e-3).fit(sparse.hstack([x, rare], "csr"), y)
    assert model.converged_
    assert model.gap_ <= 1e-5
    assert model.coef_[0, :10] == pytest.approx(clean.coef_[0, :10], abs=2e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("degree", [4, 5])
def test_powers_of_a_year_fit_as_well_as_by_a_qr_solver(degree, seed):
    rng = np.random.default_rng(seed)
    year = rng.integers(1990, 2024, 5000).astype(float)
    u = (year - 2007) / 10
    y = u**3 - u + u**4 / 2 + 0.3 * rng.normal(size=len(u))
    model = ProxRegressor(penalty=None, settings={"features.degree": degree}).fit(year[:, None], y)
    least = np.mean((y - np.polyval(np.polyfit(u, y, degree), u)) ** 2) / 2
    assert model.objective_ == pytest.approx(least, rel=1e-5)


@pytest.mark.parametrize("noise_columns", [2, 60])
@pytest.mark.parametrize("seed", range(4))
def test_the_automatic_path_finds_a_signal_in_a_difference(seed, noise_columns):
    """With many noise columns, the validation curve even rises before it falls."""
    rng = np.random.default_rng(seed)
    before, change = rng.normal(1e4, 1000, 2000), rng.normal(size=2000) / 10
    others = rng.normal(size=(2000, 1 + noise_columns))
    y = 20 * change + others[:, 0] + 0.5 * rng.normal(size=2000)
    assert best(ProxRegressorCV().fit(np.c_[before, before + change, others], y), "r2") > 0.94


def test_an_unpenalized_category_gets_its_first_level_as_the_reference():
    rng = np.random.default_rng(0)
    genes = rng.normal(size=(72, 500)) + rng.normal(size=(72, 1))
    y = genes[:, :5] @ [1, -1, 1, -1, 1] + rng.normal(size=72) > 0
    x = pd.DataFrame(genes).add_prefix("g").assign(site=rng.choice(list("ABC"), 72))
    settings = {"model.penalty_factors": {"site": 0}}
    model = ProxClassifierCV(alphas={"count": 6, "min_ratio": 0.05}, settings=settings).fit(x, y)
    assert model.aliased_.tolist() == ["site=A"]
    assert model.converged_
    assert abs(model.intercept_[0]) < 5


def test_a_column_that_earlier_ones_add_up_to_is_dropped_by_name():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"])
    y = x["a"] - 2 * x["b"] + rng.normal(size=200)
    model = ProxRegressor(penalty=None).fit(x.assign(total=x["a"] + x["b"]), y)
    assert model.aliased_.tolist() == ["total"]
    assert model.coef_ == pytest.approx([*np.linalg.lstsq(np.c_[x, np.ones(200)], y)[0][:2], 0])


def test_thousands_of_unpenalized_levels_are_proven_without_their_hessian():
    rng = np.random.default_rng(0)
    level = rng.integers(0, 2500, 20_000)
    y = pd.Series(rng.normal(size=2500)[level] + rng.normal(size=len(level)))
    model = ProxRegressor(penalty=None).fit(pd.DataFrame({"shop": pd.Categorical(level)}), y)
    assert model.gap_ <= 1e-5
    assert model.objective_ == pytest.approx(
        (y - y.groupby(level).transform("mean")).var(ddof=0) / 2
    )


@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
def test_the_default_alpha_follows_the_data(penalty):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 1000)
    words = np.c_[
        rng.integers(0, 2000, (1000, 30)), 2000 + 100 * y[:, None] + rng.integers(0, 100, (1000, 3))
    ]
    x = pd.DataFrame({"body": [" ".join(f"w{word}" for word in row) for row in words]})
    model = ProxClassifier(penalty=penalty).fit(x, y)
    assert model.score(x, y) > 0.98
    assert 0 < model.alpha_ < model.alpha_max_


def test_leave_one_out_is_scored_on_the_pooled_predictions():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 5))
    y = 2 * x[:, 0] + rng.logistic(size=60) > 1
    model = ProxClassifierCV(penalty=None, cv=LeaveOneOut()).fit(x, y)
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)
    margins = cross_val_predict(peer, x, y, cv=LeaveOneOut(), method="decision_function")
    assert best(model, "f1") == pytest.approx(f1_score(y, margins > 0))
    assert best(model, "auc") == pytest.approx(roc_auc_score(y, margins))


def test_one_fit_that_falls_short_makes_the_whole_fit_unconverged():
    x, y = np.linspace(-1, 1, 60)[:, None], np.repeat([0, 1], 30)
    y[3] = 1
    with pytest.warns(Warning, match="For 1 of 4 fits, no optimum"):
        model = ProxClassifierCV(penalty=None, cv=3).fit(x, y)
    assert not model.converged_
    assert model.gap_ <= 1e-5


def test_the_chosen_model_is_the_same_on_the_path():
    rng = np.random.default_rng(0)
    x = sparse.random_array((3000, 4000), density=0.02, rng=rng, format="csr")
    y = x @ rng.normal(size=4000) + rng.logistic(size=3000) > 0
    model = ProxClassifierCV(alphas=[1e-3, 3e-4], cv=2).fit(x, y)
    assert model.cv_results_["nonzeros"][model.best_index_] == np.count_nonzero(model.coef_)
    assert np.array_equal(model.coef_path_.toarray()[model.best_index_], model.coef_)


def test_an_empty_model_and_an_outlying_fold_are_said_with_their_cause(caplog):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 3))
    y = x[:, 0] + rng.normal(size=500)
    with caplog.at_level(logging.WARNING, "proxflow"):
        ProxRegressorCV().fit(x, y)
        assert not caplog.text
        ProxRegressor(alpha=50).fit(x, y)
        assert "no coefficient" in caplog.text
        assert "only below lambda" in caplog.text
        x[0, 0] = 99_999
        ProxRegressorCV().fit(x, y)
    assert "an extreme value in one of its rows" in caplog.text


def test_gamma_regression_predicts_amounts_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 3))
    y = rng.gamma(2, 1000 * np.exp(x[:, 0] / 2))
    peer = GammaRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(x, y)
    model = ProxRegressor(loss="gamma", penalty=None).fit(x, y)
    assert model.predict(x) == pytest.approx(peer.predict(x), rel=1e-7)

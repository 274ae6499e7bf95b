"""The losses that have a parameter, and the adaptive lasso, against other tools and the truth."""

import numpy as np
import pytest
from sklearn.linear_model import Lasso, QuantileRegressor, Ridge, TweedieRegressor
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance

from proxflow import ProxRegressor, ProxRegressorCV, load

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(4000, 4))
MARGIN = 1 + X[:, 0] - 0.5 * X[:, 1]


def test_tweedie_agrees_with_scikit_learn_and_keeps_its_power(tmp_path):
    y = np.random.default_rng(1).gamma(np.random.default_rng(2).poisson(np.exp(MARGIN)), 50)
    model = ProxRegressorCV(loss="tweedie", penalty=None, settings={"model.power": 1.3}).fit(X, y)
    peer = TweedieRegressor(power=1.3, alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert model.predict(X) == pytest.approx(peer.predict(X), rel=1e-6)
    deviance = mean_tweedie_deviance(y, peer.predict(X), power=1.3)
    assert model.cv_results_["mean_deviance"][0] == pytest.approx(deviance, rel=0.01)
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").task.parameters == {"power": 1.3}


@pytest.mark.parametrize("unit", [1e-4, 1e6])
def test_quantile_agrees_with_a_linear_program_in_any_unit(unit):
    x, y = X[:400], MARGIN[:400] + np.random.default_rng(1).exponential(size=400)
    settings = {"model.quantile": 0.9}
    model = ProxRegressor(loss="quantile", penalty=None, settings=settings).fit(x, unit * y)
    least = mean_pinball_loss(
        y, QuantileRegressor(quantile=0.9, alpha=0).fit(x, y).predict(x), alpha=0.9
    )
    found = mean_pinball_loss(y, model.predict(x) / unit, alpha=0.9)
    assert 0 <= 1 - least / found <= model.gap_ + 1e-9 <= 1e-3


@pytest.mark.parametrize("dispersion", [0.1, 2.0])
def test_the_dispersion_is_estimated(dispersion):
    rng = np.random.default_rng(1)
    y = rng.poisson(rng.gamma(1 / dispersion, dispersion * np.exp(MARGIN)))
    model = ProxRegressorCV(loss="negative_binomial", alphas=4).fit(X, y)
    assert model.loss_parameters_["dispersion"] == pytest.approx(dispersion, rel=0.15)


def test_delta_follows_the_clean_residuals_and_outliers_do_no_harm():
    y = 1000 * MARGIN + 10 * np.random.default_rng(1).normal(size=len(X))
    y[:80] = 1e9
    model = ProxRegressor(loss="huber", penalty=None).fit(X, y)
    assert model.coef_ == pytest.approx([1000, -500, 0, 0], abs=1)
    assert 12 < model.loss_parameters_["delta"] < 20


@pytest.mark.parametrize(("loss", "penalty"), [("huber", "lasso"), ("squared", "adaptive_lasso")])
def test_what_a_fold_estimates_does_not_see_its_validation_rows(loss, penalty):
    y = MARGIN + np.random.default_rng(1).normal(size=len(X))
    folds = [
        (np.arange(2000), np.arange(2000, 3000)),
        (np.arange(1000, 3000), np.arange(3000, 4000)),
    ]

    def first_folds_error(y):
        model = ProxRegressorCV(loss=loss, penalty=penalty, alphas=[0.02], cv=folds).fit(X, y)
        return model.cv_scores_["mse"][0, 0]

    changed = np.where(np.arange(len(y)) >= 3000, 50 * X[:, 3], y)
    assert first_folds_error(changed) == pytest.approx(first_folds_error(y), rel=1e-5)


def test_the_adaptive_lasso_is_a_lasso_weighted_by_a_light_ridge():
    x = (X - X.mean(axis=0)) / X.std(axis=0)
    y = MARGIN + np.random.default_rng(1).normal(size=len(X))
    strength = ProxRegressor(penalty="ridge").fit(x, y).alpha_
    sizes = np.abs(Ridge(alpha=len(x) * strength).fit(x, y).coef_)
    expected = Lasso(alpha=0.01, tol=1e-12).fit(x * sizes, y).coef_ * sizes
    model = ProxRegressor(penalty="adaptive_lasso", alpha=0.01).fit(x, y)
    assert model.coef_ == pytest.approx(expected, abs=1e-6)
    assert np.flatnonzero(model.coef_).tolist() == [0, 1]

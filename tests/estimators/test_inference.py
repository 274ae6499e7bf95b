"""Standard errors, against SciPy's regression and the textbook formulas in NumPy."""

import numpy as np
import pytest
from scipy.stats import linregress

from proxflow import ProxClassifier, ProxRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(500, 3)) * [1, 100, 0.01] + [0, 2000, 0]
MARGIN = 0.5 + 0.5 * X[:, 0]
WITH_ONES = np.column_stack([np.ones(len(X)), X])


def test_a_line_has_the_errors_and_p_value_of_linregress():
    y = 0.1 * X[:, 1] + 100 * np.random.default_rng(1).normal(size=len(X))
    found, line = ProxRegressor(penalty=None).fit(X[:, [1]], y).inference_, linregress(X[:, 1], y)
    assert found["feature"] == ["(intercept)", "x0"]
    assert found["coefficient"] == pytest.approx([line.intercept, line.slope], rel=1e-5)
    assert found["std_error"] == pytest.approx([line.intercept_stderr, line.stderr], rel=1e-5)
    assert found["p_value"][1] == pytest.approx(line.pvalue, rel=1e-4)


@pytest.mark.parametrize("errors", ["classic", "robust"])
def test_weighted_poisson_errors(errors):
    rng = np.random.default_rng(1)
    y, weight = rng.poisson(rng.gamma(2, np.exp(MARGIN) / 2)), rng.integers(1, 5, len(X))
    model = ProxRegressor(loss="poisson", penalty=None, settings={"model.errors": errors})
    mean = model.fit(X, y, sample_weight=weight).predict(X)
    covariance = np.linalg.inv(WITH_ONES.T * (weight * mean) @ WITH_ONES)
    if errors == "robust":
        meat = WITH_ONES.T * (weight * (y - mean)) ** 2 @ WITH_ONES
        covariance = covariance @ meat @ covariance
    assert model.inference_["std_error"] == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-4)


def test_logistic_errors_and_none_after_selection():
    y = np.random.default_rng(1).logistic(size=len(X)) < MARGIN
    model = ProxClassifier(penalty=None).fit(X, y)
    information = WITH_ONES.T * model.predict_proba(X).prod(axis=1) @ WITH_ONES
    error = np.sqrt(np.linalg.inv(information).diagonal())
    found = model.inference_
    assert found["high"] - found["coefficient"] == pytest.approx(1.959964 * error, rel=1e-4)
    assert ProxClassifier(penalty="lasso").fit(X, y).inference_ == {}

"""Where a path starts, how far `lambdas: auto` follows it, and which lambda is chosen."""

import numpy as np
import pytest
from fitting import cross_validate, draw_target, make_problem, sample
from paths import fit, gaussians, numeric

from proxflow.selection.choice import Curve, choose, summarize

LOSSES = ["squared", "logistic", "multinomial", "hinge", "squared_hinge", "poisson"]


@pytest.mark.parametrize("kind", ["dense", "sparse"])
@pytest.mark.parametrize("penalty", ["lasso", "elastic_net", "group_lasso"])
@pytest.mark.parametrize("loss", LOSSES)
def test_lambda_max_is_where_the_first_feature_enters(loss, penalty, kind):
    prepared = sample(loss, kind, weighted=True, folds=0)

    def at(strength):
        posed = make_problem(prepared, loss=loss, penalty=penalty, lambdas=strength)
        return cross_validate(posed, folds=0)[1]

    lambda_max = at(1e3).lambda_max
    assert not at(1.01 * lambda_max).final.weights.any()
    assert loss == "hinge" or at(0.9 * lambda_max).final.weights.any()


@pytest.mark.parametrize("loss", LOSSES)
def test_ridge_starts_practically_null(loss):
    y, x = gaussians(loss)
    found = fit(y, numeric(x), loss=loss, penalty="ridge", lambdas={"count": 2, "min_ratio": 1e-4})
    assert 0 < np.abs(found.weights(0, -1)).max() < 0.02 * np.abs(found.weights(1, -1)).max()


@pytest.mark.parametrize("penalty", ["lasso", "ridge", "elastic_net", "group_lasso"])
@pytest.mark.parametrize("loss", ["squared", "logistic", "multinomial", "poisson"])
def test_auto_goes_past_the_best_point_and_not_to_the_floor(loss, penalty):
    y, x = gaussians(loss, rows=150, columns=20)
    model = {"loss": loss, "penalty": penalty}
    auto = fit(y, numeric(x), **model)
    ratio = 1e-7 if penalty == "ridge" else 1e-3
    whole = fit(y, numeric(x), lambdas={"count": 30, "min_ratio": ratio}, **model)
    assert 0 < auto.outcome.chosen < len(auto.curve) - 3
    assert len(auto.curve) <= 40
    assert auto.curve.min() <= whole.curve.min() + 0.005 * np.ptp(whole.curve)


@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_auto_stops_early_on_pure_noise(loss, penalty):
    rng = np.random.default_rng(0)
    y, x = draw_target(rng, loss, np.zeros(300)), rng.normal(size=(30, 300))
    found = fit(y, numeric(x), loss=loss, penalty=penalty)
    assert len(found.curve) <= 24
    assert np.abs(found.outcome.final.weights).max() < 0.1


@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
@pytest.mark.parametrize("loud", [1, 3, 20])
@pytest.mark.parametrize("seed", range(3))
def test_auto_waits_for_columns_in_small_units(seed, loud, penalty):
    """Noise in large units enters first, and raises the validation loss."""
    rng = np.random.default_rng(seed)
    signal, noise = rng.normal(size=(5, 200)), 1000 * rng.normal(size=(loud, 200))
    y = signal.sum(axis=0) + rng.normal(size=200)
    found = fit(y, numeric([*signal, *noise]), {"scaling": "none"}, penalty=penalty)
    assert found.outcome.cv["r2"] > 0.7


def test_auto_goes_down_to_a_tiny_lambda_where_there_is_no_noise():
    _, x = gaussians("squared")
    found = fit(2 * x[0] - x[1], numeric(x))
    assert found.outcome.cv["r2"] > 1 - 1e-5


def test_a_constant_target_gives_a_model_without_features():
    _, x = gaussians("squared")
    found = fit(np.full(200, 3.5), numeric(x), loss="squared")
    assert found.coefficients == {}
    assert found.outcome.final.intercept == pytest.approx([3.5])


def test_a_count_is_fitted_whole_and_a_list_is_sorted():
    y, x = gaussians("squared")
    counted = fit(y, numeric(x), lambdas={"count": 50, "min_ratio": 1e-6})
    expected = counted.outcome.lambda_max * np.geomspace(1, 1e-6, 50)
    assert counted.scores.lambdas == pytest.approx(expected)
    assert fit(y, numeric(x), lambdas=[0.1, 0, 5, 0.1]).scores.lambdas.tolist() == [5, 0.1, 0]


@pytest.mark.parametrize("higher_is_better", [False, True])
def test_one_standard_error_leans_to_the_larger_lambda(higher_is_better):
    loss = np.array([0.50, 0.32, 0.30, 0.31])
    curve = Curve(1 - loss if higher_is_better else loss, np.full(4, 0.03))
    chosen = [choose(curve, higher_is_better, rule, np.ones(4, bool)) for rule in ("best", "1se")]
    assert chosen == [2, 1]


def test_folds_where_a_metric_is_undefined_are_left_out():
    curve = summarize(np.array([[1, 3, np.nan], [np.nan] * 3, [4, 5, 6]]))
    assert curve.mean == pytest.approx([2, np.nan, 5], nan_ok=True)
    assert curve.error[[0, 2]] == pytest.approx([1, 3**-0.5])
    assert choose(curve, True, "best", np.ones(3, bool)) == 2


@pytest.mark.parametrize(("metric", "sign"), [("loss", -1), ("auc", 1)])
def test_the_rule_and_the_metric_reach_the_choice(metric, sign):
    y, x = gaussians("logistic", columns=20)
    best, simple = (fit(y, numeric(x), cv={"metric": metric, "rule": r}) for r in ("best", "1se"))
    gain = sign * best.scores.metrics[metric]
    mean, top = gain.mean(axis=1), best.outcome.chosen
    assert top == mean.argmax()
    near = mean >= mean[top] - gain[top].std(ddof=1) / np.sqrt(gain.shape[1])
    assert simple.outcome.chosen == near.argmax() < top

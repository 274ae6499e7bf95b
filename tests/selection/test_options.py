"""Settings that shape a fit, each checked against what it should amount to."""

import numpy as np
import pytest
from fitting import cross_validate, make_problem
from made_tables import make_table, prepare
from paths import fit, gaussians, losses, numeric
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

from proxflow.errors import ConfigError

EXACT = {"solver": "newton-cholesky", "tol": 1e-12}
UNPENALIZED = {
    "squared": LinearRegression(),
    "logistic": LogisticRegression(C=np.inf, **EXACT),
    "poisson": PoissonRegressor(alpha=0, **EXACT),
}


@pytest.mark.parametrize("most", [1, 2, 5])
@pytest.mark.parametrize("loss", ["squared", "logistic", "multinomial"])
def test_max_features_takes_the_best_of_the_small_models(loss, most):
    y, x = gaussians(loss, columns=20)
    found = fit(y, numeric(x), loss=loss, max_features=most)
    small = found.scores.nonzeros[:, -1] <= most
    assert not small.all()
    assert found.curve[found.outcome.chosen] == found.curve[small].min()
    assert np.count_nonzero(found.outcome.final.weights) <= most


def test_max_features_that_no_lambda_meets_is_refused():
    y, x = gaussians("squared")
    with pytest.raises(ConfigError, match="max_features"):
        fit(y, numeric(x), lambdas=[0.01, 0.001], max_features=1)


@pytest.mark.parametrize("penalty", ["lasso", "elastic_net", "group_lasso"])
@pytest.mark.parametrize("loss", UNPENALIZED)
def test_relax_refits_each_folds_own_support(loss, penalty):
    y, x = gaussians(loss)
    fold = np.arange(len(y)) % 3
    posed = y, numeric(x) | {"fold": fold}
    model = {"loss": loss, "penalty": penalty, "lambdas": [0.3 if loss == "poisson" else 0.1]}
    shrunk, relaxed = fit(*posed, **model), fit(*posed, relax=True, **model)
    for part in range(4):
        used, trains = shrunk.weights(0, part)[:, 0] != 0, fold != part
        assert 0 < used.sum() < len(x)
        refit = UNPENALIZED[loss].fit(x[used].T[trains], y[trains])
        expected = np.zeros(len(x))
        expected[used] = refit.coef_.ravel()
        assert relaxed.weights(0, part)[:, 0] == pytest.approx(expected, abs=1e-4)
        if part < 3:
            held_out = losses(loss, y, (expected @ x + refit.intercept_)[:, None])[~trains].mean()
            assert relaxed.scores.metrics["loss"][0, part] == pytest.approx(held_out, abs=1e-4)
    assert relaxed.outcome.final.weights[:, 0] == pytest.approx(expected, rel=1e-6)


def test_named_groups_meet_their_optimality_conditions():
    y, x = gaussians("squared", columns=6)
    groups = {"mixed": ["x0", "x5"], "idle": ["x3", "x4"]}
    found = fit(y, numeric(x), penalty="group_lasso", groups=groups, lambdas=[0.08])
    weights, intercept = found.outcome.final.weights[:, 0], found.outcome.final.intercept
    assert set(found.coefficients) == {"x0", "x5", "x1", "x2"}
    pull, theta = (
        x @ (y - weights @ x - intercept) / len(y) / x.std(axis=1),
        weights * x.std(axis=1),
    )
    for group in ([0, 5], [1], [2]):
        direction = theta[group] / np.linalg.norm(theta[group])
        assert pull[group] == pytest.approx(0.08 * len(group) ** 0.5 * direction, abs=1e-7)
    assert np.linalg.norm(pull[[3, 4]]) <= 0.08 * 2**0.5


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"groups": {"a": ["x0", "x1"], "b": ["x1"]}}, "another group"),
        ({"groups": {"a": ["x00"]}}, "Did you mean 'x0'"),
        ({"groups": {"a": ["x0", "x1"]}, "penalty_factors": {"x0": 2}}, "same factor"),
        ({"bounds": {"x0": (1, 2)}}, "must allow 0"),
    ],
)
def test_groups_that_make_no_sense_are_refused(model, words):
    y, x = gaussians("squared")
    with pytest.raises(ConfigError, match=words):
        fit(y, numeric(x), penalty="group_lasso", **model)


@pytest.mark.parametrize("class_weight", ["balanced", {"0": 5, "1": 0.5}], ids=str)
@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
def test_class_weights_shape_the_fit_and_not_the_metrics(loss, class_weight):
    y, x = gaussians(loss, rows=300)
    keep = (y != 0) | (np.arange(300) % 3 == 0)
    y, x = y[keep], x[:, keep]
    fold = np.random.default_rng(0).integers(0, 3, len(y))
    model = {"loss": loss, "penalty": "ridge", "lambdas": [0.05], "class_weight": class_weight}
    found = fit(y, numeric(x) | {"fold": fold}, {"scaling": "none"}, **model)
    for part in range(3):
        trains = fold != part
        by_class = (
            1 / np.bincount(y[trains]) if class_weight == "balanced" else np.array([5, 0.5, 1])
        )
        weight = by_class[y[trains]]
        oracle = LogisticRegression(C=1 / 0.05, tol=1e-12, solver="newton-cg")
        oracle.fit(x.T[trains], y[trains], weight / weight.sum())
        assert found.weights(0, part) == pytest.approx(oracle.coef_.T, abs=1e-4)
        margins = oracle.decision_function(x.T).reshape(len(y), -1)
        held_out = losses(loss, y, margins)[~trains].mean()
        assert found.scores.metrics["loss"][0, part] == pytest.approx(held_out, abs=1e-4)


def test_time_folds_fit_the_past_and_score_what_follows():
    y, x = gaussians("squared", rows=200, columns=3)
    time = np.random.default_rng(1).permutation(200)
    found = fit(y + time / 50, numeric(x) | {"time": time}, penalty="none")
    y = y + time / 50
    for part, end in enumerate([50, 100, 150]):
        oracle = LinearRegression().fit(x.T[time < end], y[time < end])
        assert found.weights(0, part)[:, 0] == pytest.approx(oracle.coef_, abs=1e-6)
        errors = (y - oracle.predict(x.T))[(end <= time) & (time < end + 50)]
        assert found.scores.metrics["mse"][0, part] == pytest.approx(np.mean(errors**2))
    assert found.weights(0, -1)[:, 0] == pytest.approx(LinearRegression().fit(x.T, y).coef_)


def test_a_fraction_thins_the_training_rows_and_not_the_scored_ones():
    y, x = gaussians("squared", rows=400, columns=3)
    fold = np.arange(400) % 2
    table = make_table(y, **numeric(x), fold=fold, offset=np.arange(400) * 1e-200)
    prepared = prepare(table, fraction=0.25)
    _, outcome = cross_validate(make_problem(prepared, penalty="none"))
    sampled = prepared.trains(-1)
    assert sampled.sum() == pytest.approx(100, abs=2)
    oracle = LinearRegression().fit(x.T[sampled], y[sampled])
    assert outcome.final.weights[:, 0] == pytest.approx(oracle.coef_)
    for part in range(2):
        oracle.fit(x.T[sampled & (fold != part)], y[sampled & (fold != part)])
        errors = (y - oracle.predict(x.T))[fold == part]
        assert outcome.scores.metrics["mse"][0, part] == pytest.approx(np.mean(errors**2))

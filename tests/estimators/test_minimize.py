import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from fitting import draw_target
from operators import FEATURES, TWINS, solve_twin
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from proxflow import ProxflowError, minimize, prox
from proxflow.families import Family
from proxflow.kernels.elementary import maximum, minimum

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 80
LOSSES = ["squared", "logistic", "squared_hinge", "poisson", "multinomial"]


def sample(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, FEATURES)).cumsum(axis=1) / 2 + 0.5
    return X, draw_target(rng, loss, 2 * X[:, 0] - X[:, 3])


def losses(loss, y, z):
    signed = cp.multiply(2 * y - 1, z[:, 0])
    return {
        "squared": lambda: cp.square(y - z[:, 0]) / 2,
        "huber": lambda: cp.huber(y - z[:, 0]) / 2,
        "logistic": lambda: cp.logistic(-signed),
        "squared_hinge": lambda: cp.square(cp.pos(1 - signed)),
        "poisson": lambda: cp.exp(z[:, 0]) - cp.multiply(y, z[:, 0]),
        "multinomial": lambda: cp.log_sum_exp(z, axis=1) - z[np.arange(len(y)), y],
    }[loss]()


def optimum(loss, twin, X, y, intercept=True, weight=None, offset=None):
    outputs = 3 if loss == "multinomial" else 1
    b = cp.Variable((1, outputs))
    weight = np.ones(ROWS) if weight is None else weight
    shift = np.ones((ROWS, 1)) @ b * intercept + (0 if offset is None else offset[:, None])
    coef, least = solve_twin(
        lambda u: weight @ losses(loss, y, X @ u + shift) / weight.sum(), twin, (FEATURES, outputs)
    )
    return coef.squeeze(), b.value.squeeze(), least


def assert_optimal(found, expected):
    coef, intercept, least = expected
    assert found.converged
    assert not found.gap < (found.objective - least) / abs(least) - 1e-7
    assert found.objective == pytest.approx(least, rel=2e-7)
    assert found.coef == pytest.approx(coef, abs=3e-3)
    if found.coef.ndim == 1:
        assert found.intercept == pytest.approx(intercept, abs=3e-3)


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_every_operator_reaches_the_optimum(loss, name):
    (operator, twin), (X, y) = TWINS[name], sample(loss)
    assert_optimal(found := minimize(loss, operator, X, y), optimum(loss, twin, X, y))
    assert found.gap <= 1e-5


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("method", "name"), [("fista", "elastic net"), ("ista", "block"), ("gd", "shrinkage")]
)
def test_every_loss_method_and_step_reaches_the_optimum(loss, method, name):
    (operator, twin), (X, y) = TWINS[name], sample(loss)
    weight = np.linspace(0, 2, ROWS)
    offset = None if loss == "multinomial" else np.linspace(-1, 1, ROWS)
    expected = optimum(loss, twin, X, y, weight=weight, offset=offset)
    for step in ["backtracking"] + ["fixed"] * (loss != "poisson"):
        options = {"method": method, "step": step, "sample_weight": weight, "offset": offset}
        assert_optimal(minimize(loss, operator, X, y, **options), expected)


@pytest.mark.parametrize("form", [np.asarray, csr_array, pd.DataFrame])
def test_constant_and_empty_columns_keep_their_place(form):
    X, y = sample("squared")
    X[X < 0.4], X[:, 1], X[:, 2] = 0, 0, 3
    centre = np.array([1.0, -2.0, 0.5, 0.0, 0.3])
    pull = prox.Quadratic(np.eye(FEATURES), -centre)
    expected = optimum("squared", lambda u: cp.sum_squares(u) / 2 - cp.sum(centre @ u), X, y)
    assert_optimal(minimize("squared", pull, form(X), y), expected)


class Simplex:
    """Written as a user would: two methods, no base class, and its argument overwritten."""

    def value(self, x):
        return 0.0 if x.min() >= 0 and abs(x.sum() - 1) < 1e-9 else np.inf

    def prox(self, x, step):
        x -= ((np.sort(x)[::-1].cumsum() - 1) / np.arange(1, len(x) + 1)).max()
        return np.maximum(x, 0, out=x)


class Huber(Family):
    kind = "regression"
    curvature_bound = 1.0

    @staticmethod
    def terms(y, z, shape, smoothing):
        slope = maximum(minimum(z - y, 1.0), -1.0)
        return slope * (z - y - 0.5 * slope), slope, 1.0


def test_a_users_own_operator():
    X, y = sample("squared")
    expected = optimum("squared", lambda u: [u >= 0, cp.sum(u) == 1], X, y)
    assert_optimal(minimize("squared", Simplex(), X, y), expected)


def test_a_users_own_loss():
    (operator, twin), (X, y) = TWINS["soft"], sample("squared")
    assert_optimal(minimize(Huber(), operator, X, y - 5), optimum("huber", twin, X, y - 5))


def printed(X, y, strength, L, steps, accelerated, backtracking):
    """The logistic lasso, by the algorithm as Beck and Teboulle print it."""

    def f(theta):
        return np.logaddexp(0, -y * (X @ theta)).mean()

    theta = z = np.zeros(X.shape[1])
    t, history = 1.0, [f(theta)]
    for _ in range(steps):
        gradient = -X.T @ (y * expit(-y * (X @ z))) / len(y)
        new = np.sign(z - gradient / L) * np.maximum(abs(z - gradient / L) - strength / L, 0)
        if backtracking and f(new) > f(z) + gradient @ (new - z) + L / 2 * (new - z) @ (new - z):
            L *= 2
        else:
            t, earlier = (1 + np.sqrt(1 + 4 * t**2)) / 2, t
            theta, z = new, new + accelerated * (earlier - 1) / t * (new - theta)
            L *= 0.9 if backtracking else 1
        history.append(f(theta) + strength * abs(theta).sum())
    return theta, history


@pytest.mark.parametrize(("step", "L"), [("fixed", 1.5), ("backtracking", 0.01)])
@pytest.mark.parametrize(("method", "strength"), [("gd", 0), ("ista", 0.02), ("fista", 0.02)])
def test_iterates_are_those_of_the_printed_algorithm(method, strength, step, L):
    X, y = sample("logistic")
    penalty = prox.SoftThreshold(strength) if strength else prox.Zero()
    options = {"method": method, "step": step, "lipschitz": L, "fit_intercept": False}
    with pytest.warns(ConvergenceWarning):
        found = minimize("logistic", penalty, X, y, max_passes=25, **options)
    theta, history = printed(X, 2 * y - 1, strength, L, 25, method == "fista", step != "fixed")
    assert found.coef == pytest.approx(theta, abs=1e-11)
    assert found.history == pytest.approx(history, abs=1e-12)
    assert found.intercept == 0
    assert found.passes == 26 or not strength  # With no penalty, the gap takes passes of its own.


@pytest.mark.parametrize(("loss", "curvature"), [("squared", 1), ("logistic", 0.25)])
def test_ista_descends_and_both_methods_keep_their_bounds(loss, curvature):
    (operator, twin), (X, y), start = TWINS["soft"], sample(loss), np.array([-2, 3, -1, 2, -2.0])
    best, _, least = optimum(loss, twin, X, y, intercept=False)
    L, distance = curvature * np.linalg.norm(X, 2) ** 2 / ROWS, ((start - best) ** 2).sum()
    ista, fista = (
        minimize(loss, operator, X, y, method=m, step="fixed", fit_intercept=False, start=start)
        for m in ("ista", "fista")
    )
    assert L <= ista.lipschitz <= 1.011 * L
    assert (np.diff(ista.history) <= 1e-15).all()
    k = np.arange(1, len(ista.history))
    assert (ista.history[1:] - least <= ista.lipschitz * distance / (2 * k)).all()
    k = np.arange(1, len(fista.history))
    assert (fista.history[1:] - least <= 2 * fista.lipschitz * distance / (k + 1) ** 2).all()
    assert np.argmax(fista.history < least + 1e-4) < np.argmax(ista.history < least + 1e-4) / 2


def test_backtracking_recovers_from_overflow():
    (operator, twin), (X, y) = TWINS["soft"], sample("poisson")
    found = minimize("poisson", operator, X, y, lipschitz=1e-9)
    assert_optimal(found, optimum("poisson", twin, X, y))


def test_labels_may_be_text():
    X, y = sample("logistic")
    named = minimize("logistic", prox.Ball(), X, np.array(["no", "yes"])[y])
    assert named.classes.tolist() == ["no", "yes"]
    assert named.coef == pytest.approx(minimize("logistic", prox.Ball(), X, y).coef)


def test_falling_short_is_said_aloud():
    X, y = sample("logistic")
    with pytest.warns(ConvergenceWarning, match="max_passes"):
        assert not minimize("logistic", prox.Zero(), X, y, max_passes=3).converged
    with pytest.warns(ConvergenceWarning, match="no optimum"):
        assert not minimize("logistic", prox.Zero(), X, X[:, 0] > 0.5).converged


class Truncating(Simplex):
    def prox(self, x, step):
        return x[1:]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"loss": "hinge"}, "smooth loss"),
        ({"loss": "sqared"}, "loss: .*Did you mean squared"),
        ({"loss": "poisson", "step": "fixed"}, "step: .*backtracking"),
        ({"loss": "poisson", "y": -np.ones(ROWS)}, "counts"),
        ({"loss": "logistic", "y": np.arange(ROWS) % 3}, "multinomial"),
        ({"loss": "logistic", "y": np.ones(ROWS)}, "two or more classes"),
        ({"method": "gd"}, "smooth penalty"),
        ({"method": "auto"}, "fista, ista or gd"),
        ({"penalty": "lasso"}, "value.x. and prox"),
        ({"penalty": prox.Zero}, "value.x. and prox"),
        ({"penalty": Truncating()}, r"must return the shape \(5,\)"),
        ({"start": np.zeros(3)}, "start: "),
        ({"tolerance": -1}, "tolerance: "),
        ({"step": "fixed", "lipschitz": 1e-3}, "large enough L"),
        ({"X": pd.DataFrame({"city": ["a", "b"] * 40})}, "column 'city'"),
        ({"X": pd.DataFrame({"age": [1, np.nan] * 40})}, "column 'age'"),
    ],
)
def test_mistakes_are_named(changes, message):
    X, y = sample("squared")
    with pytest.raises(ProxflowError, match=message):
        minimize(
            **{"loss": "squared", "penalty": prox.SoftThreshold(0.1), "X": X, "y": y} | changes
        )

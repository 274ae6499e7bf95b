"""Every loss with every penalty, against an interior-point solver."""

import zlib

import numpy as np
import pytest
from fitting import cross_validate, make_problem, optimum, sample
from hostile import PRECONDITIONERS, WITH_A_CORNER, force
from made_tables import make_table, prepare
from paths import fit as fit_columns
from paths import numeric
from scipy.interpolate import make_interp_spline
from sklearn.datasets import load_digits
from sklearn.linear_model import lars_path

from proxflow.config.effects import LOSSES, REGRESSION_LOSSES

PENALTIES = ["lasso", "ridge", "elastic_net", "group_lasso", "none"]
GRID = {"count": 4, "min_ratio": 0.02}


@pytest.fixture(params=["small", "large"])
def route(request, monkeypatch):
    """`large` sends small data the way of large, under one of its preconditioners."""
    if request.param == "large":
        force(monkeypatch, PRECONDITIONERS[2 + zlib.crc32(request.node.name.encode()) % 4])
    return request.param


def assert_optimal(prepared, **model):
    posed = make_problem(prepared, **model)
    _, outcome = cross_validate(posed)
    scores, hinge = outcome.scores, model["loss"] in WITH_A_CORNER
    assert scores.converged.all()
    assert outcome.final.converged
    for step, fit in {(len(scores.lambdas) // 2, 0), (-1, 1)}:
        best = optimum(prepared, posed.model, fit, scores.lambdas[step])
        assert scores.objective[step, fit] == pytest.approx(best, rel=1e-3 if hinge else 1e-5)
        assert 1 - best / scores.objective[step, fit] <= scores.gap[step, fit] + 1e-7 or best < 0
    best = optimum(prepared, posed.model, -1, scores.lambdas[outcome.chosen])
    assert outcome.final.objective == pytest.approx(best, rel=1e-3 if hinge else 1e-7)
    return outcome


@pytest.mark.parametrize("kind", ["dense", "sparse"])
@pytest.mark.parametrize(
    ("loss", "penalty"), [(a, b) for a in LOSSES for b in PENALTIES if (a, b) != ("hinge", "none")]
)
def test_objectives_are_optimal(loss, penalty, kind, route):
    grid = {"count": 4, "min_ratio": 1e-5} if penalty == "ridge" else GRID
    prepared = sample(loss, kind, rows=600 if (penalty, kind) == ("none", "sparse") else 150)
    assert_optimal(prepared, loss=loss, penalty=penalty, lambdas=grid)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", ["elastic_net", "group_lasso"])
def test_weights_offsets_factors_and_bounds(loss, penalty, route):
    options = {
        "penalty_factors": {"x1": 0, "x2": 3},
        "bounds": {"x0": (None, 20.0), "x3": (0, None), "x4": (-1e-4, 1e-4)},
        "class_weight": "none" if loss in REGRESSION_LOSSES else "balanced",
    }
    prepared = sample(loss, "dense", weighted=True, offset=True)
    outcome = assert_optimal(prepared, loss=loss, penalty=penalty, lambdas=GRID, **options)
    weights = outcome.final.weights
    assert weights[0].max() <= 20 + 1e-5
    assert weights[3].min() >= 0
    assert np.abs(weights[4]).max() <= 1.000001e-4


@pytest.mark.parametrize("loss", ["squared", "logistic", "hinge"])
def test_bounds_on_groups_of_dummies(loss, route):
    bounds = {"city": (-0.1, 0.2), "shop": (0, None)}
    assert_optimal(
        sample(loss, "sparse"), loss=loss, penalty="group_lasso", lambdas=GRID, bounds=bounds
    )


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_bounds_that_exclude_zero(loss, route):
    assert_optimal(sample(loss, "dense"), loss=loss, lambdas=GRID, bounds={"x2": (0.3, 0.4)})


@pytest.mark.parametrize("kind", ["dense", "sparse"])
@pytest.mark.parametrize("loss", LOSSES)
def test_no_intercept(loss, kind, route):
    outcome = assert_optimal(sample(loss, kind), loss=loss, lambdas=[0.1, 0.01], intercept=False)
    assert not outcome.final.intercept.any()


@pytest.mark.parametrize("loss", ["squared", "logistic", "multinomial", "squared_hinge"])
@pytest.mark.parametrize("step", ["fixed", "backtracking"])
@pytest.mark.parametrize(
    ("method", "penalty"), [("fista", "lasso"), ("ista", "group_lasso"), ("gd", "ridge")]
)
def test_textbook_methods(loss, step, method, penalty):
    solver = {"method": method, "step": step}
    assert_optimal(
        sample(loss, "dense"), loss=loss, penalty=penalty, lambdas=[0.1, 0.03], solver=solver
    )


def test_newton_steps_recover_from_a_confident_mistake():
    """A row far on the wrong side has a slope and no curvature, so only the ridge holds a step."""
    x, y = load_digits(return_X_y=True)
    x, y = x[y < 7], y[y < 7]
    table = make_table(y, **numeric(x.T[x.std(axis=0) > 0]), offset=np.zeros(len(y)))
    model = {"loss": "multinomial", "penalty": "ridge", "lambdas": [1e-2, 1e-4, 1e-5]}
    _, outcome = cross_validate(make_problem(prepare(table), {"max_passes": 200}, **model))
    assert outcome.scores.converged.all()


def test_near_copies_among_many_more_columns_than_rows():
    """Coordinate descent crawls here, and a small gradient can hide a large gain."""
    rng = np.random.default_rng(2)
    x = rng.normal(size=(100, 80)).repeat(20, axis=0) + 0.14 * rng.normal(size=(2000, 80))
    y = x[::200].sum(axis=0) + rng.normal(size=80)
    fitted = fit_columns(y, numeric(x), lambdas={"count": 32, "min_ratio": 1e-3})
    scaled = (x.T - x.mean(axis=1)) / x.std(axis=1)
    knots, _, exact = lars_path(scaled, y - y.mean(), method="lasso", max_iter=5000)
    for step in fitted.path.steps:
        weights = make_interp_spline(knots[::-1], exact.T[::-1], k=1)(step.strength)
        least = np.var(y - scaled @ weights) / 2 + step.strength * np.abs(weights).sum()
        assert step.fits[-1].objective == pytest.approx(least, rel=1e-5)

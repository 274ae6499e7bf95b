"""Where a path starts: the models that an infinite lambda gives, and lambda_max."""

from dataclasses import dataclass, replace

import numpy as np

from proxflow.arrays import Floats
from proxflow.errors import ConfigError
from proxflow.optim.losses import Hinge, Poisson
from proxflow.selection.descent import Batch, Goal, spectral_norms
from proxflow.selection.fits import Fit
from proxflow.selection.problem import CHECK_ARRAYS, Problem
from proxflow.selection.solving import path_tolerance, reach

_NULL_TOLERANCE = 1e-16
_RIDGE_NULL = 100
_SLOWEST_INPUTS = 0.1


@dataclass(frozen=True)
class Start:
    fits: tuple[Fit, ...]
    lambda_max: float
    """Of the full data."""
    null_above: Floats
    """(fits,) from this lambda up, `fits` are the answer."""
    awake_below: float
    """By this lambda, most input columns have had their chance to enter."""


def find_start(problem: Problem) -> Start:
    if isinstance(problem.loss, Poisson):
        _check_counts(problem)
    regularizer, count = problem.regularizer, problem.design.folds.fits
    fits = _without_features(problem)
    if not regularizer.factors.any():
        return Start(fits, 0.0, np.full(count, np.inf), np.inf)
    tolerance = path_tolerance(problem) / 10 if isinstance(problem.loss, Hinge) else _NULL_TOLERANCE
    fits = tuple(reach(problem, [Goal(0.0, tolerance, fit, confined=fit) for fit in fits], "auto"))
    if regularizer.l1_share:
        entries = _entry_lambdas(problem, fits)
        null_above = entries.max(axis=0)
        lambda_max, entry = float(null_above[-1]), entries[:, -1]
        if (regularizer.forced & (regularizer.factors > 0)).any():
            null_above = np.full(count, np.inf)  # the objective still depends on lambda
    else:
        null_above = np.full(count, np.inf)
        lambda_max, entry = _ridge_scales(problem, fits[-1])
    by_input = np.zeros(len(problem.design.inputs) + 1)
    np.maximum.at(by_input, problem.design.source, entry[1:])
    awake = (
        np.quantile(by_input[by_input > 0], _SLOWEST_INPUTS, method="lower")
        if by_input.any()
        else np.inf
    )
    return Start(fits, lambda_max, null_above, float(awake) / 3)


def _without_features(problem: Problem) -> tuple[Fit, ...]:
    """Penalized coefficients are as near to zero as their bounds allow."""
    regularizer, training = problem.regularizer, problem.training
    rows = np.flatnonzero(regularizer.forced & (regularizer.factors > 0))
    fits = []
    for fit, intercept in enumerate(training.first_intercepts() + training.response.centre):
        theta = np.zeros((1 + len(rows), problem.outputs))
        box = regularizer.box(np.append(0, rows), np.array([fit]), np.float64)
        fits.append(Fit(fit, rows, (box.clip(theta) if box else theta)[1:], intercept, np.empty(0)))
    return tuple(fits)


def _entry_lambdas(problem: Problem, fits: tuple[Fit, ...]) -> Floats:
    """(rows, fits) the lambda under which each penalized coefficient leaves its place."""
    frame, penalized = problem.frame(problem.all_rows), problem.regularizer.factors[:, None] > 0
    entries = []
    for goals in problem.batches(
        [Goal(1.0, 0.0, fit) for fit in fits], len(frame.rows), 8, CHECK_ARRAYS
    ):
        batch = Batch(problem, frame, goals, np.float64)
        theta, penalty = batch.theta(), batch.penalty()
        gradient = problem.objective(frame, batch.fits, batch.smoothing).evaluate(theta).gradient
        pressure = penalty.pressure(penalty.box.block(gradient, theta) if penalty.box else gradient)
        entries.append(
            np.where(penalized, pressure, 0).reshape(len(theta), len(goals), -1).max(axis=2)
        )
    return np.hstack(entries)


def _ridge_scales(problem: Problem, null: Fit) -> tuple[float, Floats]:
    """A lambda at which the model is practically null, and each row's own curvature."""
    factors, fits = problem.regularizer.factors, np.array([null.fit])
    frame = problem.frame(problem.all_rows)
    reachable = np.divide(1, np.sqrt(factors), np.zeros_like(factors), where=factors > 0)
    frame = replace(frame, multiplier=frame.multiplier * reachable[:, None])
    bend = _null_curvature(problem)
    if problem.model.penalty == "elastic_net" and problem.task.loss == "squared":
        bend *= problem.training.deviation[-1]
    if problem.gram is not None:
        largest = (
            bend * np.linalg.eigvalsh(problem.gram.hessian[-1] * np.outer(reachable, reachable))[-1]
        )
    else:
        largest = bend * spectral_norms(problem.data_loss(frame, fits), 0.05)[0]
    # Two digits, so that the grid does not depend on how the iteration was rounded.
    return float(f"{_RIDGE_NULL * largest:.1e}"), bend * (frame.multiplier**2 * frame.variance)[
        :, -1
    ] / 10


def _null_curvature(problem: Problem) -> float:
    training = problem.training
    if isinstance(problem.loss, Poisson):
        return float(training.spread[-1])
    if not problem.loss.can_diverge:
        return min(problem.loss.curvature_bound, 2.0)
    shares = training.class_totals[:, -1] / training.total[-1]
    if problem.outputs == 1:
        return float(shares.prod())
    return float(np.linalg.eigvalsh(np.diag(shares) - np.outer(shares, shares))[-1])


def _check_counts(problem: Problem) -> None:
    training = problem.training
    if training.sums.least_y < 0:
        raise ConfigError(
            "model.loss", f"poisson needs counts, but the target holds {training.sums.least_y:g}."
        )
    if not training.spread.all():
        raise ConfigError(
            "model.loss", "poisson needs a count above 0 among each fold's training rows."
        )

"""Where a path starts: the models that an infinite lambda gives, and lambda_max."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from proxflow.arrays import Floats
from proxflow.batch import max_by_model
from proxflow.design.objective import Objective
from proxflow.errors import ConfigError
from proxflow.selection.accuracy import null_accuracy, path_accuracy
from proxflow.solvers import Fit, Problem, Subproblem, solve
from proxflow.solvers.memory import CHECK_ARRAYS
from proxflow.solvers.newton import newton
from proxflow.solvers.power import spectral_norms
from proxflow.solvers.subproblem import Batch, Options, stopping_for

_RIDGE_NULL = 100
"""Times the null model's largest curvature: a lambda at which ridge is practically null."""
_SLOWEST_INPUTS = 0.1


@dataclass(frozen=True)
class Start:
    fits: tuple[Fit, ...]
    lambda_max: float
    """Of the full data."""
    null_above: Floats
    """(fits,) from this lambda up, `fits` are the answer, and their gaps hold."""
    least_depth: float
    """By this lambda, nine tenths of the input columns have had their chance to enter."""


def check_target(problem: Problem) -> None:
    if objection := problem.family.objection(problem.training.target):
        raise ConfigError("model.loss", f"{problem.task.loss} {objection}")


def find_start(problem: Problem) -> Start:
    check_target(problem)
    regularizer, full = problem.regularizer, problem.design.folds.full
    fits, never = _without_features(problem), np.full(problem.design.folds.fits, np.inf)
    if not regularizer.factors.any():
        return Start(tuple(fits), 0.0, never, np.inf)
    accuracy = null_accuracy(problem)
    solved = solve(problem, [Subproblem(0.0, accuracy, fit, confined=fit) for fit in fits])
    fits = [replace(fit, strength=np.inf) for fit in solved]
    if regularizer.kind.l1_share:
        entries, fits = _entry_lambdas(problem, fits)
        null_above = np.where([fit.converged for fit in fits], entries.max(axis=0), np.inf)
        lambda_max, entry = float(entries[:, full].max()), entries[:, full]
    else:
        null_above, (lambda_max, entry) = never, _ridge_scales(problem)
    return Start(tuple(fits), lambda_max, null_above, _least_depth(problem, entry))


def _without_features(problem: Problem) -> list[Fit]:
    """Penalized coefficients are as near to zero as their bounds allow."""
    regularizer, training = problem.regularizer, problem.training
    bounded = np.flatnonzero(regularizer.forced & (regularizer.factors > 0))
    view, fits = problem.view(np.append(0, bounded)), []
    for fold, intercept in enumerate(training.null_intercepts() + training.response.centre):
        theta: Floats = np.zeros((view.size, problem.outputs))
        folds = np.array([fold])
        if box := regularizer.box(view.coordinates, folds, np.float64):
            theta = box.clip(theta)
            intercept = intercept - view.mean_margins(theta, folds.repeat(problem.outputs))
        fits.append(Fit(fold, np.inf, bounded, theta[1:], intercept, np.empty(0)))
    return fits


def _entry_lambdas(problem: Problem, fits: Sequence[Fit]) -> tuple[Floats, list[Fit]]:
    """(coordinates, fits) the lambda under which each penalized coefficient leaves its place.

    The fits come back with their gaps at the first such lambda, which hold at any larger one.
    """
    view, accuracy = problem.view(problem.coordinates), path_accuracy(problem)
    penalized, entries, proven = problem.regularizer.factors[:, None] > 0, [], []
    at_one = [Subproblem(1.0, accuracy, fit) for fit in fits]
    for some in problem.memory.batches(at_one, view.size, 8, CHECK_ARRAYS):
        batch = Batch(problem, view, some, np.float64)
        theta, penalty = batch.theta(), batch.penalty
        objective: Objective = batch.objective
        if problem.has_gram:
            objective = problem.gram(problem.suits_single).take(batch.folds)
        point = objective.evaluate(theta)
        gradient = penalty.box.block(point.gradient, theta) if penalty.box else point.gradient
        ratios = np.where(penalized, penalty.kkt_ratio(gradient), 0)
        entries.append(ratios.reshape(view.size, len(some), -1).max(axis=2))
        first = np.maximum(max_by_model(ratios.max(axis=0), problem.outputs), 1e-300).tolist()
        entered = [replace(each, strength=at) for each, at in zip(some, first, strict=True)]
        certificate = replace(batch, subproblems=entered).certifier()(point)
        gaps = certificate.gap / stopping_for(problem, entered, 0).size(point.loss)
        proven += _with_gaps(problem, entered, gaps, certificate.is_proof)
    return np.hstack(entries), proven


def _with_gaps(
    problem: Problem, entered: Sequence[Subproblem], gaps: Floats, is_proof: bool
) -> list[Fit]:
    regularizer = problem.regularizer
    # With a corner, or with penalized coefficients kept from zero, each lambda needs its own fit.
    if not problem.family.is_smooth or (regularizer.forced & (regularizer.factors > 0)).any():
        gaps = np.full(len(entered), np.inf)
    elif not is_proof:
        free = np.flatnonzero(regularizer.forced)
        gaps = np.array([fit.gap for fit in newton(problem, entered, free, Options(0))])
    return [
        replace(each.fit, gap=gap, converged=gap <= each.accuracy.proven and not each.fit.unbounded)
        for each, gap in zip(entered, gaps.tolist(), strict=True)
    ]


def _ridge_scales(problem: Problem) -> tuple[float, Floats]:
    """A lambda at which the model is practically null, and one at which each coordinate is not."""
    regularizer, training, full = problem.regularizer, problem.training, problem.design.folds.full
    factors, view = regularizer.factors, problem.view(problem.coordinates)
    reachable = np.divide(1, np.sqrt(factors), np.zeros_like(factors), where=factors > 0)
    view = replace(view, multiplier=view.multiplier * reachable[:, None])
    shares = regularizer.kind.ridge_share(regularizer.target_unit)
    curvature = (problem.family.null_curvature(training.target) / shares)[full]
    if problem.has_gram:
        hessian = problem.gram(problem.suits_single).hessian[full]
        largest = np.linalg.eigvalsh(hessian * np.outer(reachable, reachable))[-1]
    else:
        largest = spectral_norms(training, view, np.array([full]), 0.05)[0]
    # Two digits, so that the grid does not depend on how the iteration was rounded.
    lambda_max = float(f"{_RIDGE_NULL * curvature * largest:.1e}")
    return lambda_max, curvature * (view.multiplier**2 * view.variance)[:, full] / 10


def _least_depth(problem: Problem, entry: Floats) -> float:
    by_input = np.zeros(len(problem.design.inputs) + 1)
    np.maximum.at(by_input, problem.design.source, entry[1:])
    if not by_input.any():
        return np.inf
    return float(np.quantile(by_input[by_input > 0], _SLOWEST_INPUTS, method="lower")) / 3

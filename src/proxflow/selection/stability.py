"""Stability selection: how often the chosen lambda keeps each feature, on halves of the rows."""

from collections.abc import Sequence

import numpy as np

from proxflow.arrays import Floats
from proxflow.selection.accuracy import path_accuracy
from proxflow.solvers import Fit, Problem, Subproblem, solve


def fit_half_samples(problem: Problem, strength: float, final: Fit) -> list[Fit]:
    folds, accuracy = problem.design.folds, path_accuracy(problem)
    halves = range(folds.on_path, folds.fits)
    posed = [Subproblem(strength, accuracy, _start(problem, final, half)) for half in halves]
    return list(solve(problem, posed, problem.solver.method)) if posed else []


def frequencies(fits: Sequence[Fit], features: int) -> Floats:
    """(features,) the share of `fits` in which each has a non-zero."""
    selected = np.concatenate([fit.coordinates[fit.theta.any(axis=1)] for fit in fits])
    return np.bincount(selected - 1, minlength=features) / len(fits)


def _start(problem: Problem, final: Fit, half: int) -> Fit:
    """The final model in a half-sample's scaling, less the features that are constant there."""
    scaling, features = problem.scaling, final.coordinates - 1
    kept = scaling.variance[features, half] * scaling.multiplier[features, half] != 0
    multiplier = scaling.multiplier[features[kept]]
    theta = final.theta[kept] * (multiplier[:, final.fold] / multiplier[:, half])[:, None]
    return Fit(half, final.strength, final.coordinates[kept], theta, final.intercept, np.empty(0))

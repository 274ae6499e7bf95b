"""Losses with a corner: round it less and less, until the gap of the exact problem is small.

The rounded loss has the conjugate loss*(v) + smoothing v^2 / 2. So a dual point of the rounded
problem serves the exact one too, with a dual objective that is smoothing mean(v^2) / 2 higher.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from proxflow.arrays import Floats
from proxflow.families.base import NO_SMOOTHING
from proxflow.solvers.fit import Fit
from proxflow.solvers.ladder import exact_values, solve_smooth
from proxflow.solvers.problem import Problem
from proxflow.solvers.subproblem import Accuracy, Options, Subproblem, stopping_for

_ROUNDED_SHARE, _CORNER_SHARE = 0.5, 0.4
"""Of the gap that is allowed: for solving the rounded problem, and for having rounded it."""
_MOST_ROUNDS = 60
_ROUNDING = 1e-15
"""At a corner the derivative stays large however small the loss, and so does its rounding."""


def solve_by_smoothing(
    problem: Problem, subproblems: Sequence[Subproblem], options: Options
) -> list[Fit]:
    rounded = [_first_round(each, problem.training.null_excess) for each in subproblems]
    found, pending = [each.fit for each in rounded], list(range(len(rounded)))
    for _ in range(_MOST_ROUNDS):
        fits = solve_smooth(problem, [rounded[at] for at in pending], options)
        exact = _exact(
            problem, [subproblems[at].at(fit) for at, fit in zip(pending, fits, strict=True)]
        )
        for at, fit, certified in zip(pending, fits, exact, strict=True):
            corner = (certified.gap - fit.gap) / subproblems[at].accuracy.proven
            found[at], rounded[at] = certified, rounded[at].at(_sharpened(fit, corner))
        pending = [
            at
            for at, fit in zip(pending, fits, strict=True)
            if fit.converged and not found[at].converged and fit.steps < options.max_passes
        ]
        if not pending:
            break
    return found


def _first_round(subproblem: Subproblem, widths: Floats) -> Subproblem:
    """A model keeps its neighbour's smoothing, unless that neighbour had no features."""
    fit, accuracy = subproblem.fit, Accuracy(_ROUNDED_SHARE * subproblem.accuracy.proven, np.inf)
    fit = fit if len(fit.coordinates) else replace(fit, smoothing=float(widths[fit.fold]) or 1.0)
    return replace(subproblem, accuracy=accuracy, fit=fit)


def _sharpened(fit: Fit, corner: float) -> Fit:
    """`corner` is the rounding's share of the allowed gap. It falls faster than the width."""
    factor = np.clip((_CORNER_SHARE / max(corner, 1e-9)) ** 0.7, 0.25, 0.8)
    return replace(fit, smoothing=fit.smoothing * float(factor), converged=False)


def _exact(problem: Problem, solved: Sequence[Subproblem]) -> list[Fit]:
    """Each fit of a rounded problem, with the objective and the gap of the exact one."""
    fits, stopping = [each.fit for each in solved], stopping_for(problem, solved, 0)
    rounded, gap, squares, smoothing = np.array(
        [(f.objective, f.gap, f.dual_squares, f.smoothing) for f in fits]
    ).T
    sharp = [each.at(replace(each.fit, smoothing=NO_SMOOTHING)) for each in solved]
    exact_loss, total = exact_values(problem, sharp)
    dual = rounded - gap * stopping.size(rounded) + smoothing * squares / 2
    noise = _ROUNDING * (stopping.null_excess + total)
    gaps = (np.maximum(total - np.maximum(dual, stopping.floor), 0) + noise) / stopping.size(total)
    return [
        replace(
            fit, objective=value, train_loss=own, gap=gap, optimality=gap, converged=gap <= proven
        )
        for fit, value, own, gap, proven in zip(
            fits, *(a.tolist() for a in (total, exact_loss, gaps, stopping.proven)), strict=True
        )
    ]

"""The exact hinge: round its corner less and less, until a duality gap shows the accuracy.

The slopes a of the rounded hinge give a plane T + g.(x - theta) under the exact loss, and so
does any multiple c <= 1 of them. The least of c * plane + penalty is a bound on the optimum.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from proxflow.arrays import Floats
from proxflow.optim.batch import Point, inner
from proxflow.optim.losses import NO_SMOOTHING, HingeTangent
from proxflow.optim.penalties import Penalty
from proxflow.selection.descent import Batch, Effort, Goal
from proxflow.selection.fits import Fit
from proxflow.selection.problem import SOLVER_ARRAYS, Problem
from proxflow.selection.working_set import candidate_rows, fit_goals

_SPARSE_TOLERANCE, _RIDGE_TOLERANCE = 0.02, 0.3
"""For the rounded problem at first, as shares of the gap. A ridge makes its own gap the test."""
_EASING = 2
"""How much rounder a sparse model sets out than its neighbour ended. Ridge gains nothing by it."""
_MOST_ROUNDS = 40
_NEARLY_FLAT = 1e-7


def fit_hinges(problem: Problem, goals: Sequence[Goal], effort: Effort) -> list[Fit]:
    """Each goal's tolerance is the relative gap to reach."""
    wanted = [goal.tolerance for goal in goals]
    share = _SPARSE_TOLERANCE if problem.regularizer.l1_share == 1 else _RIDGE_TOLERANCE
    easing = _EASING if problem.regularizer.l1_share else 1
    goals = [_eased(goal, share, easing) for goal in goals]
    found, pending = [goal.state for goal in goals], list(range(len(goals)))
    for _ in range(_MOST_ROUNDS):
        fits = fit_goals(problem, [goals[at] for at in pending], effort)
        solved = [goals[at].at(fit) for at, fit in zip(pending, fits, strict=True)]
        certified = certify(problem, solved, effort.dtype)
        for at, goal, (fit, corner) in zip(pending, solved, certified, strict=True):
            found[at] = replace(fit, converged=fit.optimality <= wanted[at])
            goals[at] = _sharpened(
                goal, corner / wanted[at], (fit.optimality - corner) / wanted[at]
            )
        pending = [
            at
            for at in pending
            if not found[at].converged and len(found[at].history) <= effort.max_passes
        ]
        if not pending:
            break
    return found


def certify(problem: Problem, goals: Sequence[Goal], dtype: type) -> list[tuple[Fit, float]]:
    """Each fit with its exact objective and its gap as optimality, and the corner's part of it."""
    frame = problem.frame(candidate_rows(problem, goals))
    # With no ridge, the bound turns on the last digits of the gradient.
    dtype = np.float64 if problem.regularizer.l1_share == 1 else dtype
    batches = problem.batches(goals, len(frame.rows), 8, SOLVER_ARRAYS)
    return [pair for some in batches for pair in _certify(Batch(problem, frame, some, dtype))]


def _certify(batch: Batch) -> list[tuple[Fit, float]]:
    problem, theta, penalty = batch.problem, batch.theta(), batch.penalty()
    sharp = np.full(len(batch.goals), NO_SMOOTHING)
    exact = problem.data_loss(batch.frame, batch.fits, sharp).value(theta)
    tangent = problem.data_loss(batch.frame, batch.fits, batch.smoothing, HingeTangent())
    plane, total = tangent.evaluate(theta), exact + penalty.value(theta)

    bound = _lower_bound(batch, plane, penalty, total)
    gaps, corners = np.maximum(1 - bound / total, 0), (exact - plane.loss) / total
    return [
        (
            replace(
                goal.state, objective=float(value), train_loss=float(loss), optimality=float(gap)
            ),
            corner,
        )
        for goal, value, loss, gap, corner in zip(
            batch.goals, total, exact, gaps, corners, strict=True
        )
    ]


def _lower_bound(batch: Batch, plane: Point, penalty: Penalty, total: Floats) -> Floats:
    regularizer, theta, gradient = batch.problem.regularizer, plane.theta, plane.gradient
    free = regularizer.factors[batch.frame.rows] == 0
    multiple = np.ones(len(total), theta.dtype)
    if regularizer.l1_share == 1:
        endless = ~free[:, None]
        if penalty.box:
            endless = endless & np.isinf(np.where(gradient > 0, penalty.box.low, penalty.box.high))
        multiple /= np.where(endless, penalty.pressure(gradient * endless), 0).max(
            axis=0, initial=1
        )
    slope = multiple * gradient
    slope[free] = 0
    lambdas = np.array([goal.penalty for goal in batch.goals])
    stiffness = np.empty_like(theta)
    stiffness[:] = _NEARLY_FLAT * np.maximum(lambdas, 1e-12) ** 2 / total
    lowest = penalty.prox(theta - slope / stiffness, stiffness)
    bound = multiple * plane.loss + inner(slope, lowest - theta, 1) + penalty.value(lowest)
    # Rows without a penalty would send the bound to minus infinity; they count to first order.
    moving = (penalty.box.block(gradient, theta) if penalty.box else gradient)[free]
    return np.asarray(bound - np.abs(moving * np.maximum(np.abs(theta[free]), 1)).sum(axis=0))


def _eased(goal: Goal, share: float, easing: float) -> Goal:
    """A sharp corner is only worth its cost near the optimum."""
    smoothing = min(easing * goal.state.smoothing, 1.0) if len(goal.state.rows) else 1.0
    state = replace(goal.state, smoothing=smoothing)
    return replace(goal, tolerance=goal.tolerance * share, state=state)


def _sharpened(goal: Goal, corner: float, rest: float) -> Goal:
    """`corner` and `rest` are the two parts of the gap, over what is allowed."""
    smoothing = goal.state.smoothing
    if corner > 0.55:
        smoothing *= float(np.clip((0.4 / corner) ** 0.7, 0.25, 0.8))
    tolerance = goal.tolerance
    if rest > 0.45 and (corner < 3 or rest > 3 * corner):
        tolerance *= float(np.clip((0.3 / rest) ** 2, 1e-2, 0.3))
    return replace(goal, tolerance=tolerance, state=replace(goal.state, smoothing=smoothing))

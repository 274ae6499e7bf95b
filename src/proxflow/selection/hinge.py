"""The exact hinge: round its corner less and less, until a duality gap shows the accuracy.

The slopes a of the rounded hinge give a plane T + g.(x - theta) under the exact loss, and so
does any multiple c <= 1 of them. The least of c * plane + penalty is a bound on the optimum.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from proxflow.optim.batch import inner
from proxflow.optim.losses import NO_SMOOTHING, HingeTangent
from proxflow.selection.descent import Batch, Effort, Goal
from proxflow.selection.fits import Fit
from proxflow.selection.problem import SOLVER_ARRAYS, Problem
from proxflow.selection.working_set import candidate_rows, fit_goals

_FIRST_TOLERANCE = 0.02
"""For the rounded problem, as a share of the gap that is asked for."""
_MOST_ROUNDS = 40
_NEARLY_FLAT = 1e-7


def fit_hinges(problem: Problem, goals: Sequence[Goal], effort: Effort) -> list[Fit]:
    """Each goal's tolerance is the relative gap to reach."""
    wanted = [goal.tolerance for goal in goals]
    goals = [_eased(goal) for goal in goals]
    found, pending = [goal.state for goal in goals], list(range(len(goals)))
    for _ in range(_MOST_ROUNDS):
        fits = fit_goals(problem, [goals[at] for at in pending], effort)
        solved = [goals[at].at(fit) for at, fit in zip(pending, fits, strict=True)]
        for at, goal, (fit, corner) in zip(pending, solved, certify(problem, solved), strict=True):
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


def certify(problem: Problem, goals: Sequence[Goal]) -> list[tuple[Fit, float]]:
    """Each fit with its exact objective and its gap as optimality, and the corner's part of it."""
    frame = problem.frame(candidate_rows(problem, goals))
    batches = problem.batches(goals, len(frame.rows), 8, SOLVER_ARRAYS)
    return [pair for some in batches for pair in _certify(Batch(problem, frame, some, np.float64))]


def _certify(batch: Batch) -> list[tuple[Fit, float]]:
    problem, theta, penalty = batch.problem, batch.theta(), batch.penalty()
    sharp = np.full(len(batch.goals), NO_SMOOTHING)
    exact = problem.data_loss(batch.frame, batch.fits, sharp).evaluate(theta).loss
    plane = problem.data_loss(batch.frame, batch.fits, batch.smoothing, HingeTangent()).evaluate(
        theta
    )
    total = exact + penalty.value(theta)

    # Rows without a penalty would send the bound to minus infinity; they count to first order.
    lambdas = np.array([goal.penalty for goal in batch.goals])
    free = (problem.regularizer.factors[batch.frame.rows, None] * lambdas) == 0
    endless = ~free & (problem.regularizer.l1_share == 1)
    if penalty.box:
        endless = endless & np.isinf(
            np.where(plane.gradient > 0, penalty.box.low, penalty.box.high)
        )
    pressure = penalty.pressure(plane.gradient * endless)
    multiple = 1 / np.maximum(np.where(endless, pressure, 0).max(axis=0), 1)
    slope = np.where(free, 0, multiple * plane.gradient)
    stiffness = np.broadcast_to(
        _NEARLY_FLAT * np.maximum(lambdas, 1e-12) ** 2 / total, theta.shape
    ).copy()
    lowest = penalty.prox(theta - slope / stiffness, stiffness)
    bound = multiple * plane.loss + inner(slope, lowest - theta, 1) + penalty.value(lowest)
    moving = penalty.box.block(plane.gradient, theta) if penalty.box else plane.gradient
    bound -= np.abs(free * moving * np.maximum(np.abs(theta), 1)).sum(axis=0)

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


def _eased(goal: Goal) -> Goal:
    """A sharp corner is only worth its cost near the optimum."""
    smoothing = min(8 * goal.state.smoothing, 1.0) if len(goal.state.rows) else 1.0
    state = replace(goal.state, smoothing=smoothing)
    return replace(goal, tolerance=goal.tolerance * _FIRST_TOLERANCE, state=state)


def _sharpened(goal: Goal, corner: float, rest: float) -> Goal:
    """`corner` and `rest` are the two parts of the gap, over what is allowed."""
    smoothing = goal.state.smoothing
    if corner > 0.55:
        smoothing *= float(np.clip((0.4 / corner) ** 0.7, 0.25, 0.8))
    tolerance = goal.tolerance
    if rest > 0.45 and (corner < 3 or rest > 3 * corner):
        tolerance *= float(np.clip((0.3 / rest) ** 2, 1e-2, 0.3))
    return replace(goal, tolerance=tolerance, state=replace(goal.state, smoothing=smoothing))

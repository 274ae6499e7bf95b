"""Iterate on the features near their threshold, then check optimality on all the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.engine.frame import make_frame
from proxflow.optim.batch import inner
from proxflow.selection.descent import Batch, Effort, Goal, descend
from proxflow.selection.fits import Fit, support
from proxflow.selection.problem import CHECK_ARRAYS, Problem

_NEAR = 0.85
"""Features under this share of their threshold are not expected to enter."""
_TOO_FEW_TO_SIFT = 256
_MOST_OF_THEM = 0.6
_PER_ROW = 3
_SINGLE_PRECISION_PASSES = 400
"""A fit that takes longer may be stalled by rounding, and goes on in float64."""
_OUTSIDE_SHARE = 0.25
"""Of the tolerance, for features outside the working set."""
_LEAST_UNEXPLAINED = 0.01
_NEAR_COPY = 0.05
"""What is new in a column, where dense columns are so many that it may have a near copy."""


@dataclass(frozen=True)
class Check:
    waiting: Ints
    """The candidates outside the working set."""
    pressure: Floats
    """The most that any model puts on each."""
    outside: Floats
    """(models,) the relative decrement on the features outside the working set."""


def fit_goals(problem: Problem, goals: Sequence[Goal], effort: Effort) -> list[Fit]:
    goals = list(goals)
    candidates = candidate_rows(problem, goals)
    rows = _first_rows(problem, goals, candidates, effort)
    pending = list(range(len(goals)))
    while pending:
        spent = max(max(len(goals[at].state.history) for at in pending) - 1, 0)
        left = max(effort.max_passes - spent, 0)
        if spent >= _SINGLE_PRECISION_PASSES:
            effort = replace(effort, dtype=np.float64)
        allowed = left if effort.dtype == np.float64 else min(left, _SINGLE_PRECISION_PASSES)
        fits = descend(
            problem, [goals[at] for at in pending], rows, replace(effort, max_passes=allowed)
        )
        solved = [goals[at].at(fit) for at, fit in zip(pending, fits, strict=True)]
        if len(rows) < len(candidates):
            check = check_outside(problem, solved, candidates, rows, effort.dtype)
            solved = [_with_outside(*pair) for pair in zip(solved, check.outside, strict=True)]
            rows = _grown(problem, rows, candidates, check)
        for at, goal in zip(pending, solved, strict=True):
            goals[at] = goal
        pending = [at for at in pending if _can_go_on(goals[at].state, effort) and left]
    return [goal.state for goal in goals]


def candidate_rows(problem: Problem, goals: Sequence[Goal]) -> Ints:
    """All rows but those that provably stay zero, which most rare words and levels do."""
    regularizer, design = problem.regularizer, problem.design
    confined = [goal.confined for goal in goals if goal.confined]
    if confined and problem.gram is None:
        return np.union1d(support(confined, design.features), np.flatnonzero(regularizer.forced))
    threshold = min(goal.penalty for goal in goals) * regularizer.l1_share
    if not threshold or regularizer.grouped or np.isinf(problem.loss.slope_bound):
        return problem.all_rows
    kept = regularizer.forced.copy()
    kept[: 1 + design.dense] = True
    kept[1 + design.dense :] |= (
        problem.training.gradient_bound > 0.9 * threshold * regularizer.factors[1 + design.dense :]
    )
    kept[support([goal.state for goal in goals], design.features)] = True
    return np.flatnonzero(kept)


def check_outside(
    problem: Problem, goals: Sequence[Goal], candidates: Ints, rows: Ints, dtype: type
) -> Check:
    """`rows` hold the models' non-zeros."""
    inside, outputs = problem.frame_holding(rows), problem.outputs
    waiting = candidates[~np.isin(candidates, rows, kind="table")]
    frame = make_frame(problem.training, np.append(0, waiting))
    pressure, outside = np.zeros(len(frame.rows)), []
    for some in problem.batches(goals, len(candidates), np.dtype(dtype).itemsize, CHECK_ARRAYS):
        batch = Batch(problem, inside, some, dtype)
        loss = problem.data_loss(inside, batch.fits, batch.smoothing)
        gradient = loss.gradient_on(frame, batch.theta())
        penalty = Batch(problem, frame, some, dtype).penalty()
        if penalty.box:
            gradient = penalty.box.block(gradient, np.zeros_like(gradient))
        pressed = penalty.pressure(gradient)
        pressed[0] = 0
        most = pressed.max(axis=1)
        pressure, late = np.maximum(pressure, most), np.flatnonzero(most > 1)
        excess = gradient[late] * (1 - 1 / np.maximum(pressed[late], 1))
        variance = (frame.multiplier[late] ** 2 * frame.variance[late])[:, loss.fit_of_lane]
        states = [goal.state for goal in some]
        size = np.array(
            [_curvature_times_objective(problem, s) * _unexplained(problem, s) for s in states]
        )
        outside.append(inner(excess, excess / np.where(variance > 0, variance, 1), outputs) / size)
    return Check(waiting, pressure[1:], np.concatenate(outside))


def _curvature_times_objective(problem: Problem, fit: Fit) -> float:
    """A low guess: losses for classes and counts curve less as they get smaller."""
    excess = fit.objective - problem.training.floor[fit.fit]
    bend = min(fit.train_loss, 0.5) / 8 if problem.task.classes else 1.0
    if problem.task.loss == "poisson":
        bend = problem.training.spread[fit.fit] / 4
    return max(bend * min(abs(fit.objective), excess), 1e-300)


def _unexplained(problem: Problem, fit: Fit) -> float:
    """The share of a new feature's variance that is left once the model's own have adjusted."""
    rows = problem.scaling.totals.training_rows(problem.design.folds)[fit.fit]
    share = max(1 - len(fit.rows) / float(rows), _LEAST_UNEXPLAINED)
    return share * _NEAR_COPY if problem.design.dense > _TOO_FEW_TO_SIFT else share


def _first_rows(problem: Problem, goals: Sequence[Goal], candidates: Ints, effort: Effort) -> Ints:
    smooth = not min(goal.penalty for goal in goals) * problem.regularizer.l1_share
    if smooth or len(candidates) <= _TOO_FEW_TO_SIFT or effort.method != "auto" or problem.gram:
        return candidates
    used = support([goal.state for goal in goals], problem.design.features)
    rows = problem.regularizer.whole_groups(
        np.union1d(used, np.flatnonzero(problem.regularizer.forced))
    )
    if len(rows) > _MOST_OF_THEM * len(candidates):
        return candidates
    furthest = {id(goal.state): goal for goal in sorted(goals, key=lambda goal: -goal.penalty)}
    check = check_outside(problem, list(furthest.values()), candidates, rows, effort.dtype)
    return _grown(problem, rows, candidates, check)


def _grown(problem: Problem, rows: Ints, candidates: Ints, check: Check) -> Ints:
    """No model needs more features than there are rows of data, which bounds how many join."""
    most, pressure = max(_PER_ROW * problem.sweep.rows, _TOO_FEW_TO_SIFT), check.pressure
    least = max(_NEAR, np.partition(pressure, -most)[-most]) if most < len(pressure) else _NEAR
    rows = np.union1d(rows, check.waiting[pressure >= least])
    return candidates if len(rows) > _MOST_OF_THEM * len(candidates) else rows


def _with_outside(goal: Goal, outside: float) -> Goal:
    fit = goal.state
    converged = fit.converged and outside <= _OUTSIDE_SHARE * goal.tolerance
    return goal.at(
        replace(
            fit, converged=bool(converged), optimality=float(np.hypot(fit.optimality, outside**0.5))
        )
    )


def _can_go_on(fit: Fit, effort: Effort) -> bool:
    return not (fit.converged or fit.unbounded) and len(fit.history) <= effort.max_passes

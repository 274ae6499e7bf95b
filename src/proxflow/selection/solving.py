"""Bring goals to their accuracy, by the route that their loss and penalty call for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from proxflow.kernels.slabs import driver_threads
from proxflow.optim.losses import Hinge
from proxflow.selection.descent import Batch, Effort, Goal
from proxflow.selection.fits import Fit, support
from proxflow.selection.hinge import fit_hinges
from proxflow.selection.problem import SOLVER_ARRAYS, Problem
from proxflow.selection.working_set import candidate_rows, fit_goals

_PATH_TOLERANCE, _CHEAP_TOLERANCE, _HINGE_GAP = 1e-5, 1e-9, 1e-3
_POLISH_TOLERANCE, _DIGITS_TOLERANCE = 1e-8, 1e-19
_SINGLE_TOLERANCE = 1e-7
"""The least that float32 is trusted with."""
_NEWTON_FEATURES = 400
_PROBE_PASSES = 60
_PROBE_TOLERANCE = 1e-3


def path_tolerance(problem: Problem) -> float:
    if problem.solver.tolerance != "auto":
        return problem.solver.tolerance
    if isinstance(problem.loss, Hinge):
        return _HINGE_GAP
    narrow = problem.design.features * problem.outputs < _NEWTON_FEATURES
    cheap = narrow and (problem.is_small or problem.gram)
    return _CHEAP_TOLERANCE if cheap and problem.solver.method == "auto" else _PATH_TOLERANCE


def reach(problem: Problem, goals: Sequence[Goal], method: str | None = None) -> list[Fit]:
    exact = min(goal.tolerance for goal in goals) < _SINGLE_TOLERANCE
    unpenalized = not any(goal.penalty for goal in goals)
    dtype = np.float64 if exact or unpenalized else problem.dtype
    effort = Effort(dtype, problem.solver.max_passes, method or problem.solver.method)
    route = fit_goals
    if isinstance(problem.loss, Hinge):
        route = fit_hinges
    elif unpenalized and problem.loss.can_diverge:
        route = _fit_or_diverge
    with driver_threads(problem.sweep.driver_threads):
        return route(problem, goals, effort)


def polish(problem: Problem, goal: Goal) -> Fit:
    """In float64, from the rows themselves. Without a penalty, to the last digits."""
    if goal.state.unbounded or isinstance(problem.loss, Hinge):
        return goal.state
    narrow = len(goal.state.rows) < _NEWTON_FEATURES and problem.outputs == 1
    to_digits = narrow and (problem.is_small or not goal.penalty)
    tolerance = min(goal.tolerance, _DIGITS_TOLERANCE if to_digits else _POLISH_TOLERANCE)
    effort = Effort(np.float64, problem.solver.max_passes, polishing=True)
    return fit_goals(
        problem, [replace(goal, tolerance=tolerance, state=goal.state.restarted())], effort
    )[0]


def _fit_or_diverge(problem: Problem, goals: Sequence[Goal], effort: Effort) -> list[Fit]:
    """With no optimum the gradient vanishes all the same, but the margins never settle.

    So fits stop at a moderate tolerance, are pushed a thousand times further, and are watched.
    """
    candidates = len(candidate_rows(problem, goals))
    if candidates == 1:
        return fit_goals(problem, goals, effort)
    if problem.task.classes and problem.regularizer.bounds is None:
        # No row can be on the wrong side at so small a loss.
        effort = replace(effort, hopeless=0.01 * problem.training.lightest_row)
    newton = candidates <= _NEWTON_FEATURES and effort.method == "auto"
    first = [_POLISH_TOLERANCE if newton else max(g.tolerance, _POLISH_TOLERANCE) for g in goals]
    watched = [replace(goal, tolerance=value) for goal, value in zip(goals, first, strict=True)]
    fits = _flag_unbounded(problem, watched, fit_goals(problem, watched, effort), effort)
    short = [at for at, fit in enumerate(fits) if fit.converged and goals[at].tolerance < first[at]]
    if short:
        finished = fit_goals(problem, [goals[at].at(fits[at]) for at in short], effort)
        for at, fit in zip(short, finished, strict=True):
            fits[at] = fit
    return fits


def _flag_unbounded(
    problem: Problem, goals: Sequence[Goal], fits: list[Fit], effort: Effort
) -> list[Fit]:
    settled = [at for at, fit in enumerate(fits) if fit.converged and len(fit.rows)]
    if not settled:
        return fits
    further = [
        replace(
            goals[at], tolerance=goals[at].tolerance * _PROBE_TOLERANCE, state=fits[at].restarted()
        )
        for at in settled
    ]
    probing = replace(effort, max_passes=_PROBE_PASSES, method="auto", head_start=_PROBE_PASSES)
    probes = fit_goals(problem, further, probing)
    for at, probe, moved in zip(settled, probes, _moves(problem, further, probes), strict=True):
        if moved > 1 or probe.unbounded:
            fits[at] = replace(fits[at], converged=False, unbounded=True)
    return fits


def _moves(problem: Problem, goals: Sequence[Goal], ends: Sequence[Fit]) -> list[float]:
    """How far the margin of any training row has moved."""
    frame = problem.frame(
        support([*(goal.state for goal in goals), *ends], problem.design.features)
    )
    moves: list[float] = []
    for pairs in problem.batches(
        list(zip(goals, ends, strict=True)), len(frame.rows), 8, SOLVER_ARRAYS
    ):
        batch = Batch(problem, frame, [goal for goal, _ in pairs], np.float64)
        change = batch.theta([end for _, end in pairs]) - batch.theta()
        moves += problem.data_loss(frame, batch.fits).largest_margins(change).tolist()
    return moves

"""Smooth losses: the cheapest method first, and a stronger one for each fit that it leaves short.

1. Preconditioned steps on a working set, in float32.
2. The same in float64.
3. Newton's method on the uncentred columns, with exact Hessians and then their QR factors.
4. For working sets too large for that, diagonal steps on the uncentred columns.

Steps 2 to 4 are repeated for as long as they gain anything.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.solvers.fit import Fit, support
from proxflow.solvers.memory import CHECK_ARRAYS
from proxflow.solvers.newton import newton
from proxflow.solvers.problem import Problem
from proxflow.solvers.subproblem import (
    Accuracy,
    Batch,
    Options,
    Solver,
    Subproblem,
    continued,
    fits_of,
    stopping_for,
)
from proxflow.solvers.working_set import (
    candidate_coordinates,
    first_working_set,
    solve_on_working_sets,
)

_TIGHTENINGS = (3e-2, 1e-3)
"""Shares of the gap that a descent goes on to, where its prediction of the gap proved too low."""


def solve_smooth(
    problem: Problem, subproblems: Sequence[Subproblem], options: Options
) -> list[Fit]:
    starts, now = subproblems, list(subproblems)

    def climb(solver: Solver, options: Options) -> list[Subproblem]:
        def can_go_on(fit: Fit) -> bool:
            return not fit.is_done and (fit.steps < options.max_passes or not len(fit.history))

        return _no_worse(problem, continued(solver, problem, now, options, can_go_on), starts)

    now = climb(_first_order, options)
    if options.single and not all(each.fit.is_done for each in now):
        problem.single_has_failed |= 2 * sum(each.fit.is_done for each in now) < len(now)
        now = climb(_first_order, replace(options, single=False))
    double = replace(options, single=False, method="auto")
    while not all(each.fit.is_done or each.fit.steps >= options.max_passes for each in now):
        before = fits_of(now)
        now = climb(_second_order, double)
        if all(each.fit.converged or each.fit.unbounded for each in now):
            break
        now = climb(_first_order, replace(double, uncentred=True))
        now = climb(_first_order, replace(double, from_rows=True))
        if not any(map(_has_gained, before, fits_of(now))):
            break
    return fits_of(now)


def exact_values(problem: Problem, subproblems: Sequence[Subproblem]) -> tuple[Floats, Floats]:
    """Each fit's loss and objective, from one pass in float64 on the uncentred columns."""
    used = support(fits_of(subproblems), problem.design.features)
    view, values = problem.view_holding(problem.regularizer.whole_groups(used)).uncentred(), []
    for some in problem.memory.batches(subproblems, view.size, 8, CHECK_ARRAYS):
        batch = Batch(problem, view, some, np.float64)
        loss = batch.objective.value(theta := batch.theta())
        values.append([loss, loss + batch.penalty.value(theta)])
    losses, totals = np.hstack(values)
    return losses, totals


def _first_order(
    problem: Problem, subproblems: Sequence[Subproblem], options: Options
) -> list[Fit]:
    """Descend, and where a gap was predicted too low, go on to a smaller one."""

    def was_mispredicted(fit: Fit) -> bool:
        return fit.settled and not (fit.is_done or fit.is_proof) and fit.steps < options.max_passes

    now = continued(partial(_descend, 1.0), problem, subproblems, options, lambda fit: True)
    for share in _TIGHTENINGS if subproblems[0].strength else ():
        now = continued(partial(_descend, share), problem, now, options, was_mispredicted)
    return fits_of(now)


def _descend(
    share: float, problem: Problem, subproblems: Sequence[Subproblem], options: Options
) -> list[Fit]:
    """To this share of the gap. Where its own gap is no proof, a Newton step gives one."""

    def needs_proof(fit: Fit) -> bool:
        return not fit.unbounded and (options.uncentred or not fit.is_proof)

    aims = [replace(each, accuracy=_aim(each.accuracy, share, options)) for each in subproblems]
    fits = solve_on_working_sets(problem, aims, options)
    solved = [each.at(fit) for each, fit in zip(subproblems, fits, strict=True)]
    return fits_of(continued(_prove_free, problem, solved, options, needs_proof))


def _aim(accuracy: Accuracy, share: float, options: Options) -> Accuracy:
    if not options.uncentred:
        return Accuracy(accuracy.proven * share, accuracy.estimated)
    # An extreme cell makes the descent's own gap useless, so the estimate alone must stop it.
    return Accuracy(np.inf, min(accuracy.estimated, accuracy.proven**2) * share**2)


def _prove_free(problem: Problem, subproblems: Sequence[Subproblem], options: Options) -> list[Fit]:
    candidates = candidate_coordinates(problem, subproblems)
    free = candidates[problem.regularizer.factors[candidates] * subproblems[0].strength == 0]
    fits = newton(problem, subproblems, free, options)
    if not subproblems[0].strength:
        return fits
    # That Newton step knows nothing of how far the penalized coordinates have to go.
    pairs = zip(fits, subproblems, strict=True)
    return [replace(fit, settled=each.fit.settled, is_proof=fit.converged) for fit, each in pairs]


def _second_order(
    problem: Problem, subproblems: Sequence[Subproblem], options: Options
) -> list[Fit]:
    """Newton's method on a working set, which grows until it holds the answer."""
    now, pending = list(subproblems), list(range(len(subproblems)))
    tried: Ints = np.empty(0, np.int64)
    while some := [now[at] for at in pending]:
        candidates = candidate_coordinates(problem, some)
        working = first_working_set(problem, some, candidates, replace(options, uncentred=True))
        if np.isin(working, tried).all() or not problem.memory.holds_hessian(len(working)):
            break
        tried = np.union1d(tried, working)
        for at, fit in zip(pending, newton(problem, some, working, options), strict=True):
            now[at] = now[at].at(fit)
        pending = [at for at in pending if not now[at].fit.is_done]
    return fits_of(now)


def _no_worse(
    problem: Problem, now: list[Subproblem], starts: Sequence[Subproblem]
) -> list[Subproblem]:
    """Rounding can pass a worse point off as a better one. An unproven fit is therefore measured
    again, and goes back to its start if that was lower."""
    doubted = [at for at, each in enumerate(now) if not (each.fit.converged or each.fit.unbounded)]
    if not doubted:
        return now
    rivals = [now[at] for at in doubted] + [starts[at] for at in doubted]
    with np.errstate(all="ignore"):
        losses, totals = (a.reshape(2, -1) for a in exact_values(problem, rivals))
    stopping = stopping_for(problem, rivals[: len(doubted)], 0)
    back = ~(totals[0] <= totals[1])
    loss, total = (np.where(back, a[1], a[0]) for a in (losses, totals))
    trivial = (total - stopping.floor) / stopping.size(total)
    for place, at in enumerate(doubted):
        fit = now[at].fit
        if back[place]:
            start = starts[at].fit
            fit = replace(start, strength=fit.strength, history=fit.history, gap=np.inf)
            fit = replace(fit, converged=False, settled=False, dual_squares=0.0)
        gap = float(np.fmin(fit.gap, trivial[place]))
        fit = replace(fit, objective=float(total[place]), train_loss=float(loss[place]), gap=gap)
        now[at] = now[at].at(fit)
    return now


def _has_gained(before: Fit, after: Fit) -> bool:
    lower = after.objective < before.objective - 1e-9 * abs(before.objective)
    return not after.is_done and (lower or after.gap < before.gap / 2)

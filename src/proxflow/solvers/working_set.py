"""Iterate on the features near their threshold, then extend the proof to all the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.batch import max_by_model
from proxflow.design.view import make_view
from proxflow.penalties import Uncertainty
from proxflow.solvers.descent import descend, distinct_starts, uses_gram
from proxflow.solvers.fit import Fit, support
from proxflow.solvers.memory import CHECK_ARRAYS
from proxflow.solvers.problem import Problem
from proxflow.solvers.subproblem import Batch, Options, Subproblem, fits_of, stopping_for

_NEAR = 0.7
"""Features under this KKT ratio are not expected to enter."""
_TOO_FEW_TO_SIFT = 256
_MOST_OF_THEM = 0.6
"""Of the candidates. A larger working set saves less than checking the rest costs."""
_PER_ROW = 3
"""No model needs more features than there are rows, which bounds how many join at once."""
_OUTSIDE_SHARE = 10
"""Times the estimated accuracy: a rise in the gap, from features left out, that is too small to
go on for. The gap is linear in their excess, and the true loss quadratic."""


@dataclass(frozen=True)
class Check:
    """KKT ratios on the candidates outside a working set."""

    outside: Ints
    by_coordinate: Floats
    """The largest in any model."""
    by_model: Floats
    """The largest of any coordinate."""


def solve_on_working_sets(
    problem: Problem, subproblems: Sequence[Subproblem], options: Options
) -> list[Fit]:
    subproblems, candidates = list(subproblems), candidate_coordinates(problem, subproblems)
    candidates = problem.coordinates if uses_gram(problem, options) else candidates
    sifts = options.method == "auto" and not uses_gram(problem, options)
    working = first_working_set(problem, subproblems, candidates, options) if sifts else candidates
    pending = list(range(len(subproblems)))
    while pending:
        fits = descend(problem, [subproblems[at] for at in pending], working, options)
        solved = [subproblems[at].at(fit) for at, fit in zip(pending, fits, strict=True)]
        violated, size = np.zeros(len(solved), np.bool_), len(working)
        if len(working) < len(candidates):
            check = check_outside(problem, solved, candidates, working, options)
            solved = _extended(problem, solved, check.by_model)
            working, violated = _grown(problem, working, candidates, check), check.by_model > 1
        for at, each in zip(pending, solved, strict=True):
            subproblems[at] = each
        pending = [
            at
            for at, again, each in zip(pending, violated, solved, strict=True)
            if again
            and len(working) > size
            and not each.fit.is_done
            and each.fit.steps < options.max_passes
        ]
    return fits_of(subproblems)


def candidate_coordinates(problem: Problem, subproblems: Sequence[Subproblem]) -> Ints:
    """All but those whose KKT ratio is under 1 at every dual point: most rare words and levels."""
    regularizer, design = problem.regularizer, problem.design
    confined = [each.confined for each in subproblems if each.confined]
    if confined:
        return np.union1d(support(confined, design.features), np.flatnonzero(regularizer.forced))
    threshold = min(each.strength for each in subproblems) * regularizer.kind.l1_share
    bounded = regularizer.kind.is_separable and np.isfinite(problem.family.derivative_bound)
    if not (threshold and bounded):
        return problem.coordinates
    kept, sparse = regularizer.forced.copy(), slice(1 + design.dense, None)
    kept[: sparse.start] = True
    kept[sparse] |= problem.training.gradient_bound > 0.9 * threshold * regularizer.factors[sparse]
    kept[support(fits_of(subproblems), design.features)] = True
    return np.flatnonzero(kept)


def first_working_set(
    problem: Problem, subproblems: Sequence[Subproblem], candidates: Ints, options: Options
) -> Ints:
    """What the starts use, and what is near its threshold there at the smallest lambda."""
    regularizer = problem.regularizer
    selects = min(each.strength for each in subproblems) * regularizer.kind.l1_share
    if not selects or len(candidates) <= _TOO_FEW_TO_SIFT:
        return candidates
    used = support(fits_of(subproblems), problem.design.features)
    working = regularizer.whole_groups(np.union1d(used, np.flatnonzero(regularizer.forced)))
    if len(working) > _MOST_OF_THEM * len(candidates):
        return candidates
    ascending = sorted(subproblems, key=lambda each: each.strength)
    furthest = [ascending[at] for at in distinct_starts(ascending)[0]]
    furthest = [each.at(replace(each.fit, drift=0.0)) for each in furthest]
    check = check_outside(problem, furthest, candidates, working, options)
    return _grown(problem, working, candidates, check)


def check_outside(
    problem: Problem,
    subproblems: Sequence[Subproblem],
    candidates: Ints,
    working: Ints,
    options: Options,
) -> Check:
    """One pass. `working` holds the models' non-zeros. Each fit's drift counts against it."""
    outside, outputs, dtype = (
        candidates[~np.isin(candidates, working, kind="table")],
        problem.outputs,
        options.dtype,
    )
    inside, view = problem.view_holding(working), make_view(problem.training, np.append(0, outside))
    if options.uncentred:
        inside, view = inside.uncentred(), view.uncentred()
    by_coordinate, by_model = np.zeros(view.size), []
    itemsize = np.dtype(dtype).itemsize
    for some in problem.memory.batches(subproblems, len(candidates), itemsize, CHECK_ARRAYS):
        batch, penalty = (
            Batch(problem, inside, some, dtype),
            Batch(problem, view, some, dtype).penalty,
        )
        gradient = batch.objective.gradient_on(view, batch.theta())
        if penalty.box:
            gradient = penalty.box.block(gradient, np.zeros_like(gradient))
        drift = np.repeat([each.fit.drift for each in some], outputs)
        ratios = penalty.kkt_ratio(Uncertainty(view.deviation, drift).largest(gradient))
        ratios[0] = 0
        by_coordinate = np.maximum(by_coordinate, ratios.max(axis=1))
        by_model.append(max_by_model(ratios.max(axis=0), outputs))
    # A ratio that overflowed shows nothing, so its feature must join.
    largest = by_coordinate[1:], np.concatenate(by_model)
    return Check(outside, *(np.nan_to_num(each, nan=np.inf) for each in largest))


def _extended(problem: Problem, solved: Sequence[Subproblem], ratios: Floats) -> list[Subproblem]:
    """Shrink each dual point until it is feasible outside the working set too.

    That mixes it with 0, whose gap is the objective above the floor, and gaps are convex.
    """
    stopping = stopping_for(problem, solved, 0)
    totals = np.array([each.fit.objective for each in solved])
    trivial, extended = (totals - stopping.floor) / stopping.size(totals), list(solved)
    for at in np.flatnonzero(ratios > 1).tolist():
        fit, accuracy, shrink = solved[at].fit, solved[at].accuracy, 1 / float(ratios[at])
        gap = float(shrink * fit.gap + (1 - shrink) * trivial[at])
        fit = replace(
            fit,
            gap=gap,
            converged=fit.converged and gap <= accuracy.proven,
            settled=fit.settled and gap - fit.gap <= _OUTSIDE_SHARE * accuracy.estimated,
            dual_squares=shrink**2 * fit.dual_squares,
        )
        extended[at] = solved[at].at(fit)
    return extended


def _grown(problem: Problem, working: Ints, candidates: Ints, check: Check) -> Ints:
    most, ratios = max(_PER_ROW * problem.sweep.rows, _TOO_FEW_TO_SIFT), check.by_coordinate
    least = max(_NEAR, np.partition(ratios, -most)[-most]) if most < len(ratios) else _NEAR
    working = np.union1d(working, check.outside[ratios >= least])
    return candidates if len(working) > _MOST_OF_THEM * len(candidates) else working

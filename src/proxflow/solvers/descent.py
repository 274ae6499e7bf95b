"""Run a first-order method on a fixed set of coordinates."""

from collections.abc import Sequence

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.batch import take_models
from proxflow.design.objective import Objective
from proxflow.design.point import Point
from proxflow.solvers.driver import Method, iterate
from proxflow.solvers.fista import Fista, Recipe
from proxflow.solvers.fit import Fit
from proxflow.solvers.memory import SOLVER_ARRAYS
from proxflow.solvers.power import lipschitz_constants
from proxflow.solvers.preconditioners import GramCurvature, Preconditioner, RowCurvature
from proxflow.solvers.problem import Problem
from proxflow.solvers.prox_newton import Curvature, ProxNewton
from proxflow.solvers.subproblem import Batch, Options, Subproblem, stopping_for

_BEFORE_NEWTON = 100
"""Steps, after which exact Hessians are the cheaper way on, wherever they fit."""


def descend(
    problem: Problem, subproblems: Sequence[Subproblem], coordinates: Ints, options: Options
) -> list[Fit]:
    view, by_gram = problem.cached_view(coordinates), uses_gram(problem, options)
    view = view.uncentred() if options.uncentred else view
    dtype = np.float64 if by_gram else options.dtype
    batches = problem.memory.batches(
        subproblems, view.size, np.dtype(dtype).itemsize, SOLVER_ARRAYS
    )
    # A step may overflow. Its objective then shows that, and it is rejected.
    with np.errstate(all="ignore"):
        return [
            fit for some in batches for fit in _solve(Batch(problem, view, some, dtype), options)
        ]


def uses_gram(problem: Problem, options: Options) -> bool:
    return problem.has_gram and not (options.from_rows or options.uncentred)


def _solve(batch: Batch, options: Options) -> list[Fit]:
    problem, penalty = batch.problem, batch.penalty
    objective: Objective = batch.objective
    separable = problem.regularizer.kind.is_separable
    curvature: Curvature = RowCurvature(batch.objective, separable, not options.uncentred)
    if uses_gram(problem, options):
        objective = gram = problem.gram(options.single).take(batch.folds)
        curvature = GramCurvature.of(gram)
    theta = penalty.box.clip(batch.theta()) if penalty.box else batch.theta()
    start, preconditioner = _survey(batch, objective, curvature, theta)
    spent = max(each.fit.steps for each in batch.subproblems)
    left = max(options.max_passes - spent, 0)
    if options.method == "auto" and problem.memory.holds_hessian(batch.view.size):
        left = min(left, _BEFORE_NEWTON)
    stopping = stopping_for(problem, batch.subproblems, left)
    method: Method
    if options.method == "auto":
        method = ProxNewton(start, penalty, curvature, preconditioner, stopping)
    else:
        recipe, diagonal = (
            Recipe.named(options.method, problem.solver.step),
            preconditioner.diagonal,
        )
        method = Fista(start, penalty, diagonal, recipe, _lipschitz(batch, recipe, diagonal))
    solution = iterate(method, objective, batch.certifier(), stopping)
    return batch.fits(solution.theta, solution.histories, **solution.figures)


def distinct_starts(subproblems: Sequence[Subproblem]) -> tuple[Ints, Ints]:
    """The lambdas of a batch set out from the same few fits, which need evaluating only once.

    Returns the first subproblem at each distinct point, and each one's index among those.
    """
    seen: dict[object, int] = {}
    copies = [
        seen.setdefault(at if len(fit.history) else (fit.fold, fit.strength), len(seen))
        for at, fit in enumerate(each.fit for each in subproblems)
    ]
    return np.unique(copies, return_index=True)[1], np.array(copies)


def _survey(
    batch: Batch, objective: Objective, curvature: Curvature, theta: Floats
) -> tuple[Point, Preconditioner]:
    distinct, copies = distinct_starts(batch.subproblems)
    outputs = batch.problem.outputs
    points = take_models(theta, distinct, outputs)
    preconditioner = curvature.take(distinct).measure(points, 0).take(copies, outputs)
    return objective.take(distinct).evaluate(points).take(copies), preconditioner


def _lipschitz(batch: Batch, recipe: Recipe, diagonal: Floats) -> Floats:
    """Backtracking sets out from the mean curvature, which is below L and costs no pass."""
    if recipe.backtracking:
        return np.asarray(diagonal.reshape(len(diagonal), len(batch.folds), -1).mean(axis=(0, 2)))
    ridge = batch.penalty.norm_terms(np.arange(batch.view.size)).ridge.max(axis=1)
    return np.asarray(lipschitz_constants(batch.objective) + ridge * recipe.smooth_penalty)

"""Estimate a family's parameter, in each fit from the residuals of its own training rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from proxflow.arrays import Floats
from proxflow.config import ModelConfig, SolverConfig
from proxflow.data.design import Design, Scaling
from proxflow.data.executor import Executor
from proxflow.design.blocks import Span
from proxflow.design.passes import Models
from proxflow.metrics import Task
from proxflow.selection.accuracy import path_accuracy
from proxflow.selection.path_solver import PathSolver
from proxflow.selection.start import check_target
from proxflow.solvers import Fit, Problem, Subproblem
from proxflow.solvers.fit import support
from proxflow.solvers.subproblem import Batch

_SHARES = (0.3, 0.1, 0.03, 0.01)
"""Of lambda_max: the lassos that a pilot tries."""
_ROWS_PER_COEFFICIENT = 10
"""With fewer, a pilot's residuals would be much smaller than new rows' errors."""
_MOST_PILOTS, _SETTLED = 4, 1.5
"""A pilot is repeated under its own estimate until that changes by less than this factor."""


def pose(
    design: Design,
    scaling: Scaling,
    task: Task,
    model: ModelConfig,
    solver: SolverConfig,
    executor: Executor,
) -> Problem:
    """The problem that a config describes. It reads no data, unless something must be estimated."""
    problem = Problem(design, scaling, task, model, solver, executor)
    if task.family.parameter is None or task.shape is not None:
        return problem
    check_target(problem)
    shapes, passes = task.family.first_shape(problem.training.target), problem.sweep.passes
    lasso = model.model_copy(update={"penalty": "lasso", "relax": False, "lambdas": "auto"})

    def under(shapes: Floats, model: ModelConfig, solver: SolverConfig) -> Problem:
        known = replace(task, shape=float(shapes[design.folds.full]))
        return Problem(design, scaling, known, model, solver, executor, shapes)

    for _ in range(_MOST_PILOTS):
        pilot, before = under(shapes, lasso, SolverConfig()), shapes
        shapes = _estimates(pilot, _pilot_fits(pilot))
        passes += pilot.sweep.passes
        if np.abs(np.log(shapes / before)).max() < np.log(_SETTLED):
            break
    # Three digits, so that stored fits do not depend on how a pilot was rounded.
    problem = under(np.array([float(f"{shape:.2e}") for shape in shapes]), model, solver)
    problem.sweep.passes = passes
    return problem


def _pilot_fits(pilot: Problem) -> list[Fit]:
    """For each fit, the last lasso that is still small beside its rows."""
    solver, rows = PathSolver(pilot, None), pilot.scaling.totals.training_rows(pilot.design.folds)
    fits = list(solver.start.fits)
    for share in _SHARES if solver.start.lambda_max else ():
        (step,) = solver.steps([share * solver.start.lambda_max], validated=False)
        small = [fit for fit in step.fits if fit.nonzeros * _ROWS_PER_COEFFICIENT <= rows[fit.fold]]
        for fit in small:
            fits[fit.fold] = fit
        if not small:
            break
    return fits


def _estimates(pilot: Problem, fits: Sequence[Fit]) -> Floats:
    view = pilot.view(support(fits, pilot.design.features)).uncentred()
    posed = [Subproblem(0.0, path_accuracy(pilot), fit) for fit in fits]
    batch = Batch(pilot, view, posed, np.float64)
    work = partial(_residual_sums, batch.objective.models(batch.theta()))
    sums = pilot.sweep.run("residuals", work, 4 * batch.objective.nanoseconds)
    pairs = zip(pilot.training.shapes, sums, strict=True)
    return np.array([replace(pilot.family, shape=shape).estimate(own) for shape, own in pairs])


def _residual_sums(models: Models, spans: Iterable[Span]) -> Floats:
    """(models, sums)"""
    total: Floats = np.zeros((models.count, 1))
    for block, margins in models.margins(spans):
        rows, weights = models.family_rows(block, margins)
        sums = []
        for model, weight in enumerate(weights.T):
            family, own = replace(models.response.family, shape=rows.shape[model, 0]), weight > 0
            sums.append(family.residual_sums(rows.y[own, 0, 0], rows.z[own, model, 0], weight[own]))
        total = total + np.array(sums)
    return total

"""What a problem needs estimated first. Each fit makes its own, from its own training rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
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
from proxflow.selection.cache import FitCache
from proxflow.selection.lambdas import default_lambda
from proxflow.selection.path_solver import PathSolver
from proxflow.selection.start import check_target
from proxflow.solvers import Fit, Problem, Subproblem
from proxflow.solvers.fit import support
from proxflow.solvers.subproblem import Batch

_SHARES = (0.3, 0.1, 0.03, 0.01)
"""Of lambda_max: the lassos that a pilot tries."""
_ROWS_PER_COEFFICIENT = 10
"""With fewer, a pilot's residuals would be much smaller than new rows' errors."""
_MOST_PILOTS, _SETTLED = 8, 1.5
"""A pilot is repeated under its own estimate until that changes by less than this factor."""


@dataclass(frozen=True)
class Pilot:
    """It is stored with the fits, which mean nothing under any other."""

    shapes: Floats | None = None
    """(fits,) of the family's parameter."""
    sizes: Floats | None = None
    """(features, fits) of the first estimates of an adaptive penalty, scaled."""


def pose(
    design: Design,
    scaling: Scaling,
    task: Task,
    model: ModelConfig,
    solver: SolverConfig,
    executor: Executor,
    cache: FitCache | None = None,
) -> Problem:
    """The problem that a config describes. It reads no data, unless something must be estimated."""

    made: list[Problem] = []

    def under(pilot: Pilot, model: ModelConfig = model) -> Problem:
        shapes, sizes = pilot.shapes, pilot.sizes
        known = task if shapes is None else replace(task, shape=float(shapes[design.folds.full]))
        # Dividing a feature's term by a size is the same as multiplying the feature by it.
        scaled = (
            scaling if sizes is None else replace(scaling, multiplier=scaling.multiplier * sizes)
        )
        made.append(Problem(design, scaled, known, model, solver, executor, shapes))
        return made[-1]

    def as_pilot(penalty: str) -> ModelConfig:
        return model.model_copy(update={"penalty": penalty, "relax": False, "lambdas": "auto"})

    plain, pilot = under(Pilot()), Pilot()
    lacks_shape = task.family.parameter is not None and task.shape is None
    if not (lacks_shape or plain.regularizer.kind.is_adaptive):
        return plain
    if cache and (stored := cache.get("pilot", Pilot)):
        return under(stored)
    if lacks_shape:
        pilot = Pilot(_shapes(plain, lambda shapes: under(Pilot(shapes), as_pilot("lasso"))))
    if plain.regularizer.kind.is_adaptive:
        pilot = replace(pilot, sizes=_sizes(under(pilot, as_pilot("ridge"))))
    problem = under(cache.put("pilot", pilot) if cache else pilot)
    problem.sweep.passes = sum(each.sweep.passes for each in made)
    return problem


def _shapes(plain: Problem, under: Callable[[Floats], Problem]) -> Floats:
    check_target(plain)
    shapes = plain.family.first_shape(plain.training.target)
    for _ in range(_MOST_PILOTS):
        pilot, before = under(shapes), shapes
        shapes = _estimates(pilot, _pilot_fits(pilot))
        if np.abs(np.log(shapes / before)).max() < np.log(_SETTLED):
            break
    return np.array([float(f"{shape:.2e}") for shape in shapes])  # Further digits mean nothing.


def _sizes(ridge: Problem) -> Floats:
    """From a light ridge. A feature of several outputs has one size, and an unpenalized one 1."""
    solver, sizes = PathSolver(ridge, None), np.zeros(ridge.scaling.multiplier.shape)
    (step,) = solver.steps([default_lambda(ridge, solver.start.lambda_max)], validated=False)
    for fit in step.fits:
        sizes[fit.coordinates - 1, fit.fold] = np.linalg.norm(fit.theta, axis=1)
    sizes[ridge.regularizer.forced[1:]] = 1
    return sizes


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

"""Measure the curvature of the loss, as the metric in which FISTA steps."""

import numpy as np

from proxflow.arrays import Floats
from proxflow.engine.metric_plan import (
    Plan,
    block_size,
    hessian_nanoseconds,
    plan_partial,
    plan_whole,
)
from proxflow.engine.objective import DataLoss
from proxflow.engine.passes import Curvatures, CurvatureSums
from proxflow.engine.wide import factored_metric, is_wide
from proxflow.kernels.hessians import centre_diagonal
from proxflow.optim.batch import lanes_of, take_models
from proxflow.optim.curvature import Metric
from proxflow.optim.subproblems import DenseBlock, as_correlation

# Curvature may not fall below these shares of the average, lest a step be wild.
_FLOOR_EXACT, _FLOOR_SHARED, _FLOOR_DIAGONAL, _FLOOR_SAMPLED = 1e-12, 1e-3, 0.05, 0.2
_SPARSE_DAMPING = 0.02


def measure_metric(objective: DataLoss, theta: Floats, spent: int, whole_only: bool) -> Metric:
    """The more passes are `spent`, the more it is worth. `whole_only` forbids a partial block."""
    size, outputs = block_size(objective, spent, whole_only), objective.outputs
    if size == len(theta):
        return _measure(objective, theta, plan_whole(objective, spent))
    if not whole_only and is_wide(objective):
        return factored_metric(objective, theta)

    # Curvature differs more between folds than between the lambdas of a wave.
    fits, owner = np.unique(objective.fits, return_inverse=True)
    by_fit = [np.flatnonzero(objective.fits == fit) for fit in fits]
    measured = np.array([models[2 * len(models) // 3] for models in by_fit])
    few = objective.take(measured)
    metric = _measure(few, take_models(theta, measured, outputs), plan_partial(few, size))
    return metric.take(owner, outputs)


def _measure(objective: DataLoss, theta: Floats, plan: Plan) -> Metric:
    frame, rows, whole = objective.frame, objective.training.sweep.rows, plan.size == len(theta)
    sums, read, sampled = _sweep(objective, theta, plan)
    total = sums.total[: theta.shape[1]]
    bend = np.where(total > 0, total * rows / read, 1e-2 * rows)
    diagonal, block = np.empty_like(theta), None
    if not whole:
        least, lanes = _FLOOR_DIAGONAL * frame.variance, objective.fit_of_lane
        centre_diagonal(sums.first, sums.second, bend, frame.mean, least, lanes, diagonal)
    if plan.size:
        halves = np.multiply(sums.halves, rows / sampled, out=sums.halves)
        diagonal[: plan.size], block = _block(objective, plan, halves, bend, sampled)
    is_exact = plan.exact or (whole and not frame.has_sparse)
    return Metric(_in_scaled_units(objective, diagonal, bend), block, plan.lifetime, is_exact)


def _sweep(objective: DataLoss, theta: Floats, plan: Plan) -> tuple[CurvatureSums, int, float]:
    """With the number of rows that were read, and that went into the Hessians."""
    sweep, outputs = objective.training.sweep, objective.outputs
    # Runs of rows are cheaper to read, but in a sorted file they miss most levels of a category.
    in_runs = plan.size == len(theta) and not objective.frame.has_sparse
    spans = sweep.sample(plan.share * sweep.rows) if in_runs else sweep.spans
    stride, read = 1 if in_runs else int(1 / plan.share), sum(span.rows for span in spans)
    lanes, coupled = lanes_of(plan.measured, outputs), plan.exact and outputs > 1
    work = Curvatures(objective.models(theta), plan.size, lanes, coupled, stride)
    hessians = len(plan.measured) * hessian_nanoseconds(objective, plan.size) / stride
    return (
        sweep.run("curvature", work, objective.nanoseconds + hessians, spans),
        read,
        read / stride,
    )


def _block(
    objective: DataLoss, plan: Plan, halves: Floats, bend: Floats, rows: float
) -> tuple[Floats, DenseBlock]:
    """The block's diagonal, as sums in stored units, and its correlations."""
    frame, outputs, size = objective.frame, objective.outputs, plan.size
    lanes, fits = lanes_of(plan.measured, outputs), objective.fits[plan.measured]
    alive = frame.multiplier[:size] != 0
    grams = frame.centred(halves, fits.repeat(len(halves) // len(fits)), alive)
    grams = grams.reshape(len(fits), -1, size, size)
    grams = _join_classes(grams, outputs) if plan.exact and outputs > 1 else grams
    floor, damping = _guards(objective, plan, rows)
    widest = frame.variance[:size].max(axis=1, keepdims=True)
    least = np.where(alive, floor * frame.variance[:size], np.where(widest > 0, widest, 1))
    least = bend[lanes, None] * least.T[fits.repeat(outputs)]
    correlations, diagonals = as_correlation(grams, least.reshape(grams.shape[:3]), damping)

    # Keeping a shared Hessian's own diagonal keeps the directions in which it is nearly flat.
    shapes = diagonals.reshape(-1, size) / bend[lanes, None]
    by_lane = shapes[lanes_of(plan.owner, outputs)].T * bend
    accuracy = 1e-6 if plan.exact else 1e-3 if size == len(frame.rows) else 1e-2
    return by_lane, DenseBlock(size, correlations, plan.owner, accuracy)


def _guards(objective: DataLoss, plan: Plan, rows: float) -> tuple[float, float]:
    """The floor under a block's diagonal, and what is added to it, for what it cannot know."""
    if plan.exact:
        # The multinomial is exactly flat along a shift of all classes.
        return _FLOOR_EXACT, 1e-9 * (objective.outputs > 1)
    sampled, frame = rows < objective.training.sweep.rows, objective.frame
    shared = len(plan.measured) < len(plan.owner)
    floor = _FLOOR_SAMPLED if sampled else _FLOOR_SHARED if shared else _FLOOR_EXACT
    damping = min(plan.size / rows, 0.3) if rows < 20 * plan.size else 0.0
    if plan.size < len(frame.rows) or (sampled and frame.has_sparse):
        return max(floor, _FLOOR_DIAGONAL), max(damping, _SPARSE_DAMPING)
    return floor, damping


def _join_classes(pairs: Floats, classes: int) -> Floats:
    """From (models, pairs k <= l, size, size) to one matrix for each model."""
    first, second = np.triu_indices(classes)
    models, _, size, _ = pairs.shape
    whole = np.empty((models, classes, classes, size, size))
    signed = pairs * np.where(first == second, 1, -1)[:, None, None]
    whole[:, first, second] = whole[:, second, first] = signed
    return whole.swapaxes(2, 3).reshape(models, 1, classes * size, classes * size)


def _in_scaled_units(objective: DataLoss, sums: Floats, bend: Floats) -> Floats:
    """Rows that a fit cannot learn have no gradient, and any positive number will do for them."""
    total, lanes = objective.training.total, objective.fit_of_lane
    sums *= (objective.frame.multiplier**2 / total).astype(sums.dtype).take(lanes, axis=1)
    np.copyto(sums, (bend / total[lanes]).astype(sums.dtype), where=sums <= 0)
    return sums

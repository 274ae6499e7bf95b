"""Measure the curvature of the loss, spending about as much on it as on a pass or two.

Small problems get each model's exact Hessian, so FISTA's step is Newton's. Larger ones share a
few Hessians, from a sample of rows, over the most frequent features; the other features get
their own diagonal entry.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.machine import this_machine
from proxflow.engine.blocks import Span
from proxflow.engine.objective import DataLoss
from proxflow.engine.passes import Hessians
from proxflow.optim.batch import lanes_of, take_models
from proxflow.optim.curvature import DenseBlock, Metric
from proxflow.optim.losses import Squared

_ALWAYS_DENSE = 400
_LARGEST_BLOCK = 2048
_SMALLEST_BLOCK = 64
_LEAST_PASS = 5e6
_LIFETIME = 6
_SPARSE_DAMPING = 0.02
_ROWS_PER_FEATURE, _ROWS_PER_BUSY_FEATURE = 100, 50
_STEP_NANOSECONDS = 1.5
"""For each lane and entry of a dense block."""

# Curvature may not fall below these shares of the average, lest a step be wild.
_FLOOR_EXACT, _FLOOR_SHARED, _FLOOR_DIAGONAL, _FLOOR_SAMPLED = 1e-12, 1e-3, 0.05, 0.2


@dataclass(frozen=True)
class _Plan:
    size: int
    measured: Ints
    """The models whose Hessians are taken."""
    owner: Ints
    exact: bool
    spans: Sequence[Span]
    passes: float
    """What it costs."""


def measure_metric(objective: DataLoss, theta: Floats, spent: int, whole_only: bool) -> Metric:
    """The more passes are `spent`, the more it is worth. `whole_only` forbids a partial block."""
    size, outputs = _block_size(objective, whole_only), objective.outputs
    constant = isinstance(objective.loss, Squared)
    if size == len(theta):
        plan = _plan(objective, size, spent)
        diagonal, block = _block(objective, theta, plan)
        lifetime = 1 if plan.exact else 2 + 2 * plan.passes
        is_exact = plan.exact or not len(objective.frame.selection.addresses)
        forever = constant and plan.exact
        return Metric(
            diagonal.astype(theta.dtype), block, np.inf if forever else lifetime, is_exact
        )

    # Curvature differs more between folds than between the lambdas of a wave.
    fits, owner = np.unique(objective.fits, return_inverse=True)
    own = [np.flatnonzero(objective.fits == fit) for fit in fits]
    measured = np.array([models[2 * len(models) // 3] for models in own])
    few, points = objective.take(measured), take_models(theta, measured, outputs)
    metric = Metric(_diagonal(few, points), None, np.inf if constant else _LIFETIME)
    if size:
        metric.diagonal[:size], block = _block(few, points, _shared(few, size, 1, 0))
        metric = replace(metric, block=block)
    return metric.take(owner, outputs)


def as_correlation(gram: Floats, least: Floats, damping: float) -> tuple[Floats, Floats]:
    """Scale (..., n, n) in place to a unit diagonal; also returns the diagonal, at least `least`."""
    measured = np.diagonal(gram, axis1=-2, axis2=-1)
    diagonal = np.maximum(measured * (1 + damping), least)
    inverse = 1 / np.sqrt(diagonal)
    gram *= inverse[..., :, None]
    gram *= inverse[..., None, :]
    np.einsum("...ii->...i", gram)[...] = 1
    return gram, diagonal


def _block_size(objective: DataLoss, whole_only: bool) -> int:
    rows = len(objective.frame.rows)
    budget = objective.training.sweep.executor.budget
    room = min(budget.task_bytes, budget.driver_bytes) / (64 * objective.outputs)
    most = int(min(_LARGEST_BLOCK, room**0.5))
    worthwhile = int((objective.lane_nanoseconds / (2 * _STEP_NANOSECONDS)) ** 0.5)
    all_dense = not len(objective.frame.selection.addresses)
    if rows <= min(max(_ALWAYS_DENSE, worthwhile, 3 * worthwhile * all_dense), most):
        return rows
    size = min(worthwhile, most)
    covers_dense = size > max(len(objective.frame.selection.dense), _SMALLEST_BLOCK)
    return size if covers_dense and not whole_only else 0


def _hessian_nanoseconds(objective: DataLoss, size: int) -> float:
    """For one model, over all rows."""
    rows, dense = objective.training.sweep.rows, 1 + len(objective.frame.selection.dense)
    sparse = objective.frame.counts[dense:size].sum() / rows
    per_row = 10 + 0.035 * dense**2 + 0.6 * sparse**2 + (2 + 0.4 * sparse) * dense
    return float(per_row * rows + 10 * size**2 + 2e4) * objective.outputs


def _plan(objective: DataLoss, size: int, spent: int) -> _Plan:
    sweep, fits, outputs = objective.training.sweep, objective.fits, objective.outputs
    step = len(objective.fit_of_lane) * _STEP_NANOSECONDS * size**2
    one_pass = max(objective.nanoseconds + step, _LEAST_PASS)
    budget, each = one_pass * max(spent, 1), _hessian_nanoseconds(objective, size)
    memory = sweep.executor.budget.task_bytes / (32 * outputs * size**2)
    measured, owner = np.arange(len(fits)), np.arange(len(fits))
    if isinstance(objective.loss, Squared):
        _, measured, owner = np.unique(fits, return_index=True, return_inverse=True)
    exact = len(measured) * each * (outputs + 1) / 2
    affordable = exact <= max(3 * budget * (sweep.rows < _ROWS_PER_FEATURE * size), budget)
    if affordable and len(measured) * outputs <= memory:
        return _Plan(size, measured, owner, True, sweep.spans, exact / one_pass)
    least = each * min(_ROWS_PER_FEATURE * size / sweep.rows, 1)
    count = int(np.clip(min(budget / (2 * least), memory), 1, min(len(fits), 8)))
    plan = _shared(objective, size, count, budget / (2 * count * each))
    return replace(plan, passes=max(count * least, budget / 2) / one_pass)


def _shared(objective: DataLoss, size: int, count: int, share: float) -> _Plan:
    """`count` Hessians for runs of neighbouring models, from at least `share` of the rows."""
    sweep, models = objective.training.sweep, len(objective.fits)
    owner = np.arange(models) * count // models
    measured = ((np.arange(count) + 0.5) * models / count).astype(np.int64)
    enough = size * (
        _ROWS_PER_FEATURE if size == len(objective.frame.rows) else _ROWS_PER_BUSY_FEATURE
    )
    return _Plan(size, measured, owner, False, sweep.sample(max(share * sweep.rows, enough)), 0)


def _block(objective: DataLoss, theta: Floats, plan: _Plan) -> tuple[Floats, DenseBlock]:
    sweep, frame, outputs, size = (
        objective.training.sweep,
        objective.frame,
        objective.outputs,
        plan.size,
    )
    rows, coupled = sum(span.rows for span in plan.spans), plan.exact and outputs > 1
    lanes, fits = lanes_of(plan.measured, outputs), objective.fits[plan.measured]
    cost = objective.nanoseconds + len(fits) * _hessian_nanoseconds(objective, size)
    work = Hessians(objective.models(theta), size, lanes, coupled)
    sums = sweep.run("curvature", work, cost, plan.spans)
    bend = _at_least_some(sums.by_stratum[: theta.shape[1]], rows)

    alive = frame.multiplier[:size] != 0
    grams = frame.centred(sums.by_feature, fits.repeat(len(sums.by_feature) // len(fits)), alive)
    grams = grams.reshape(len(fits), -1, size, size)
    grams = _join_classes(grams, outputs) if coupled else grams
    floor, damping = _guards(objective, plan, rows)
    widest = frame.variance[:size].max(axis=1, keepdims=True)
    least = np.where(alive, floor * frame.variance[:size], np.where(widest > 0, widest, 1))
    least = bend[lanes, None] * least.T[fits.repeat(outputs)]
    correlations, diagonals = as_correlation(grams, least.reshape(grams.shape[:3]), damping)

    # Keeping a shared Hessian's own diagonal keeps the directions in which it is nearly flat.
    shapes = diagonals.reshape(-1, size) / bend[lanes, None]
    by_lane = shapes[lanes_of(plan.owner, outputs)].T * bend * (sweep.rows / rows)
    accuracy = 1e-6 if plan.exact else 1e-3 if size == len(theta) else 1e-2
    threads = min(sweep.executor.budget.slots, this_machine().cores)
    block = DenseBlock(size, correlations, plan.owner, accuracy, threads)
    return _in_scaled_units(objective, by_lane), block


def _guards(objective: DataLoss, plan: _Plan, rows: int) -> tuple[float, float]:
    """The floor under a block's diagonal, and what is added to it, for what it cannot know."""
    if plan.exact:
        # The multinomial is exactly flat along a shift of all classes.
        return _FLOOR_EXACT, 1e-9 * (objective.outputs > 1)
    sampled, frame = rows < objective.training.sweep.rows, objective.frame
    floor = _FLOOR_SAMPLED if sampled else _FLOOR_SHARED
    damping = min(plan.size / rows, 0.3) if rows < 20 * plan.size else 0.0
    if plan.size < len(frame.rows) or (sampled and len(frame.selection.addresses)):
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


def _diagonal(objective: DataLoss, theta: Floats) -> Floats:
    frame, sweep, lanes = objective.frame, objective.training.sweep, objective.fit_of_lane
    sums = sweep.run("curvature", objective.models(theta).diagonal, 2 * objective.nanoseconds)
    first, second = sums.by_feature[:, :, : len(lanes)]
    bend = _at_least_some(first[0], sweep.rows)
    mean, variance = (
        matrix.astype(theta.dtype).take(lanes, axis=1) for matrix in (frame.mean, frame.variance)
    )
    centred = second - mean * (2 * first - mean * bend)
    return _in_scaled_units(objective, np.maximum(centred, _FLOOR_DIAGONAL * bend * variance))


def _at_least_some(bend: Floats, rows: int) -> Floats:
    """Each lane's summed curvature; a hinge can have none at all."""
    return np.where(bend > 0, bend, rows * 1e-2).astype(bend.dtype)


def _in_scaled_units(objective: DataLoss, sums: Floats) -> Floats:
    """Rows that a fit cannot learn have no gradient, and any positive number will do for them."""
    scale = objective.frame.multiplier[: len(sums)] ** 2 / objective.training.total
    diagonal = sums * scale.astype(sums.dtype).take(objective.fit_of_lane, axis=1)
    idle = sums[0] / objective.training.total[objective.fit_of_lane]
    return np.ascontiguousarray(np.where(diagonal > 0, diagonal, idle.astype(sums.dtype)))

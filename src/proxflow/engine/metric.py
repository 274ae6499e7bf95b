"""Measure the curvature of the loss, spending about as much on it as on a pass or two.

Small problems get each model's exact Hessian, so FISTA's step is Newton's. Larger ones share a
few Hessians, from a sample of rows, over the most frequent features; the other features get
their own diagonal entry.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.machine import this_machine
from proxflow.engine.blocks import Span
from proxflow.engine.objective import DataLoss
from proxflow.engine.passes import Hessians
from proxflow.optim.batch import lanes_of
from proxflow.optim.curvature import DenseBlock, Metric
from proxflow.optim.losses import Squared

_ALWAYS_DENSE = 400
_LARGEST_BLOCK = 2048
_SMALLEST_BLOCK = 64
_LEAST_BUDGET = 2e7
_ROWS_PER_FEATURE = 100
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
    coupled: bool
    exact: bool
    spans: Sequence[Span]
    nanoseconds: float


def measure_metric(objective: DataLoss, theta: Floats, whole_only: bool) -> Metric:
    """With `whole_only`, a dense block covers every row or there is none."""
    size = _block_size(objective, whole_only)
    constant = isinstance(objective.loss, Squared)
    diagonal = None if size == len(theta) else _diagonal(objective, theta)
    if diagonal is not None and not size:
        return Metric(diagonal, None, np.inf if constant else 6)
    plan = _plan(objective, size)
    block_diagonal, block = _block(objective, theta, plan)
    if diagonal is None:
        diagonal, cost = block_diagonal.astype(theta.dtype), 0.0
    else:
        diagonal[:size], cost = block_diagonal, 2.0
    cost += plan.nanoseconds / max(objective.nanoseconds, _LEAST_BUDGET)
    lifetime = 1 if plan.exact and cost < 1.5 else 2 + 2 * cost
    return Metric(diagonal, block, np.inf if constant else lifetime)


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
    rows, lanes = len(objective.frame.rows), len(objective.fit_of_lane)
    budget = objective.training.sweep.executor.budget
    room = min(budget.task_bytes, budget.driver_bytes) / (64 * objective.outputs)
    most = int(min(_LARGEST_BLOCK, room**0.5))
    worthwhile = int((objective.nanoseconds / (2 * lanes * _STEP_NANOSECONDS)) ** 0.5)
    if rows <= min(max(_ALWAYS_DENSE, 3 * worthwhile), most):
        return rows
    size = min(worthwhile, most)
    covers_dense = size > max(len(objective.frame.selection.dense), _SMALLEST_BLOCK)
    return size if covers_dense and not whole_only else 0


def _plan(objective: DataLoss, size: int) -> _Plan:
    sweep, fits, outputs = objective.training.sweep, objective.fits, objective.outputs
    dense = 1 + len(objective.frame.selection.dense)
    sparse = objective.frame.counts[dense:size].sum() / sweep.rows
    per_row = 10 + 0.035 * dense**2 + 1.2 * sparse**2 + (2 + 0.4 * sparse) * dense
    each = (per_row * sweep.rows + 10 * size**2 + 2e4) * outputs
    budget = max(objective.nanoseconds * 1.5, _LEAST_BUDGET)
    memory = sweep.executor.budget.task_bytes / (32 * outputs * size**2)
    measured, owner = np.arange(len(fits)), np.arange(len(fits))
    if isinstance(objective.loss, Squared):
        _, measured, owner = np.unique(fits, return_index=True, return_inverse=True)
        budget *= 10
    all_coupled = len(measured) * each * (outputs + 1) / 2
    if all_coupled <= budget * (1 + 3 * (outputs > 1)) and len(measured) * outputs <= memory:
        return _Plan(size, measured, owner, outputs > 1, True, sweep.spans, all_coupled)
    share = min(max(_ROWS_PER_FEATURE * size / sweep.rows, budget / each / 4), 1)
    count = int(np.clip(min(budget / (each * share), memory), 1, min(len(fits), 4)))
    owner = np.arange(len(fits)) * count // len(fits)
    measured = ((np.arange(count) + 0.5) * len(fits) / count).astype(np.int64)
    spans = sweep.sample(share * sweep.rows)
    return _Plan(size, measured, owner, False, False, spans, count * each * share)


def _block(objective: DataLoss, theta: Floats, plan: _Plan) -> tuple[Floats, DenseBlock]:
    training, frame, outputs, size = (
        objective.training,
        objective.frame,
        objective.outputs,
        plan.size,
    )
    rows = sum(span.rows for span in plan.spans)
    share = rows / training.sweep.rows
    lanes = lanes_of(plan.measured, outputs)
    work = Hessians(objective.models(theta), size, lanes, plan.coupled)
    sums = training.sweep.run("curvature", work, plan.nanoseconds / share, plan.spans)
    fit_of_lane = objective.fit_of_lane
    bend = _at_least_some(sums.by_stratum[: len(fit_of_lane)], rows)

    floor = _FLOOR_EXACT if plan.exact else _FLOOR_SHARED if share == 1 else _FLOOR_SAMPLED
    damping = 0.0
    if not plan.exact and rows < 20 * size:
        damping = min(size / rows, 0.3)
    if size < len(theta) or (share < 1 and len(frame.selection.addresses)):
        floor, damping = max(floor, _FLOOR_DIAGONAL), max(damping, 0.02)
    grams = sums.by_feature.reshape(len(plan.measured), outputs, -1, size, size)
    matrices, diagonals = [], []
    for gram, model in zip(grams, plan.measured, strict=True):
        fit, own = objective.fits[model], bend[model * outputs : (model + 1) * outputs, None]
        alive = frame.multiplier[:size, fit] != 0
        gram = frame.centred(gram, fit) * np.outer(alive, alive)
        least = (
            own
            * floor
            * np.where(alive, frame.variance[:size, fit], _widest(frame.variance[:size]) / floor)
        )
        gram = _join_classes(gram) if plan.coupled else gram[:, 0]
        matrix, diagonal = as_correlation(
            gram, least.reshape(gram.shape[:2]), damping + 1e-9 * plan.coupled
        )
        matrices.append(matrix)
        diagonals.append(diagonal.reshape(outputs, size) / own)

    # Keeping a shared Hessian's own diagonal keeps the directions in which it is nearly flat.
    shape = np.vstack(diagonals)[lanes_of(plan.owner, outputs)].T
    diagonal = _in_scaled_units(objective, shape * bend / share)
    accuracy = 1e-6 if plan.exact else 1e-3 if size == len(theta) else 1e-2
    slots = min(training.sweep.executor.budget.slots, this_machine().cores)
    return diagonal, DenseBlock(size, np.stack(matrices), plan.owner, accuracy, slots)


def _widest(variance: Floats) -> Floats:
    widest = variance.max(axis=1)
    return np.where(widest > 0, widest, 1.0)


def _join_classes(gram: Floats) -> Floats:
    """From the upper blocks (k, l, size, size), the off-diagonal ones negated, to one matrix."""
    classes = np.arange(len(gram))
    own = gram[classes, classes]
    whole = -(gram + gram.swapaxes(0, 1))
    whole[classes, classes] = own
    width = len(gram) * gram.shape[-1]
    return whole.swapaxes(1, 2).reshape(1, width, width)


def _diagonal(objective: DataLoss, theta: Floats) -> Floats:
    frame, sweep, lanes = objective.frame, objective.training.sweep, objective.fit_of_lane
    sums = sweep.run("curvature", objective.models(theta).diagonal, 2 * objective.nanoseconds)
    first, second = sums.by_feature[:, :, : len(lanes)]
    bend = _at_least_some(first[0], sweep.rows)
    mean, variance = (
        matrix.astype(theta.dtype)[:, lanes] for matrix in (frame.mean, frame.variance)
    )
    centred = second - mean * (2 * first - mean * bend)
    return _in_scaled_units(objective, np.maximum(centred, _FLOOR_DIAGONAL * bend * variance))


def _at_least_some(bend: Floats, rows: int) -> Floats:
    """Each lane's summed curvature; a hinge can have none at all."""
    return np.where(bend > 0, bend, rows * 1e-2).astype(bend.dtype)


def _in_scaled_units(objective: DataLoss, sums: Floats) -> Floats:
    """Rows that a fit cannot learn have no gradient, and any positive number will do for them."""
    scale = objective.frame.multiplier[: len(sums)] ** 2 / objective.training.total
    diagonal = sums * scale.astype(sums.dtype)[:, objective.fit_of_lane]
    idle = sums[0] / objective.training.total[objective.fit_of_lane]
    return np.ascontiguousarray(np.where(diagonal > 0, diagonal, idle.astype(sums.dtype)))

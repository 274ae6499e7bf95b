"""Measure the curvature of the loss, spending about as much on it as on a pass or two.

Small problems get each model's exact Hessian, so FISTA's step is Newton's. Larger ones share a
few Hessians, from a sample of rows, over the most frequent features; the other features get
their own diagonal entry.
"""

from dataclasses import dataclass, replace

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.machine import this_machine
from proxflow.engine.objective import DataLoss
from proxflow.engine.passes import Curvatures
from proxflow.engine.wide import factored_metric, is_wide
from proxflow.kernels.hessians import centre_diagonal
from proxflow.optim.batch import lanes_of, take_models
from proxflow.optim.curvature import DenseBlock, Metric
from proxflow.optim.losses import Squared

_ALWAYS_DENSE = 400
_LARGEST_BLOCK = 2048
_SMALLEST_BLOCK = 64
_LEAST_PASS = 5e6
_LIFETIME = 6
_SHARE_OF_A_PASS, _OVERDRAFT = 0.15, 25
"""What a partial block may cost, and how many times that if it needs the rows."""
_SPARSE_DAMPING = 0.02
_ROWS_PER_FEATURE, _ROWS_PER_BUSY_FEATURE = 100, 30
_STEP_NANOSECONDS = 1.5
"""For each lane and entry of a dense block."""

# Curvature may not fall below these shares of the average, lest a step be wild.
_FLOOR_EXACT, _FLOOR_SHARED, _FLOOR_DIAGONAL, _FLOOR_SAMPLED = 1e-12, 1e-3, 0.05, 0.2


@dataclass(frozen=True)
class _Plan:
    """Hessians over the first `size` rows for the `measured` models, from a `share` of the data."""

    size: int
    measured: Ints
    owner: Ints
    exact: bool
    share: float
    passes: float = 0.0
    """What it costs."""


def measure_metric(objective: DataLoss, theta: Floats, spent: int, whole_only: bool) -> Metric:
    """The more passes are `spent`, the more it is worth. `whole_only` forbids a partial block."""
    size, outputs = _block_size(objective, spent, whole_only), objective.outputs
    constant = isinstance(objective.loss, Squared)
    if size < len(theta) and not whole_only and is_wide(objective):
        return factored_metric(objective, theta)
    if size == len(theta):
        plan = _plan(objective, size, spent)
        lifetime = (np.inf if constant else 1) if plan.exact else 2 + 2 * plan.passes
        is_exact = plan.exact or not len(objective.frame.selection.addresses)
        return replace(_measure(objective, theta, plan), lifetime=lifetime, is_exact=is_exact)

    # Curvature differs more between folds than between the lambdas of a wave.
    fits, owner = np.unique(objective.fits, return_inverse=True)
    own = [np.flatnonzero(objective.fits == fit) for fit in fits]
    measured = np.array([models[2 * len(models) // 3] for models in own])
    few = objective.take(measured)
    budget = _SHARE_OF_A_PASS * objective.lane_nanoseconds * max(48, len(fits) * outputs)
    while True:
        least = min(_ROWS_PER_BUSY_FEATURE * size / objective.training.sweep.rows, 1)
        share = min(budget / _hessian_nanoseconds(few, size), 1)
        if share * _OVERDRAFT >= least or not size:
            break
        size = (
            size * 3 // 4
            if size * 3 // 4 > max(len(few.frame.selection.dense), _SMALLEST_BLOCK)
            else 0
        )
    share = max(share, least)
    plan = _Plan(size, np.array([len(fits) - 1]), np.zeros(len(fits), np.int64), False, share)
    metric = _measure(few, take_models(theta, measured, outputs), plan)
    return replace(metric.take(owner, outputs), lifetime=np.inf if constant else _LIFETIME)


def _measure(objective: DataLoss, theta: Floats, plan: _Plan) -> Metric:
    sweep, outputs, size = objective.training.sweep, objective.outputs, plan.size
    # Runs of rows are cheaper to read, but in a sorted file they miss most levels of a category.
    in_runs = size == len(theta) and not len(objective.frame.selection.addresses)
    spans = sweep.sample(plan.share * sweep.rows) if in_runs else sweep.spans
    stride = 1 if in_runs else int(1 / plan.share)
    read = sum(span.rows for span in spans)
    work = Curvatures(
        objective.models(theta),
        size,
        lanes_of(plan.measured, outputs),
        plan.exact and outputs > 1,
        stride,
    )
    cost = (
        objective.nanoseconds + len(plan.measured) * _hessian_nanoseconds(objective, size) / stride
    )
    sums = sweep.run("curvature", work, cost, spans)
    total = sums.total[: theta.shape[1]]
    bend = np.where(total > 0, total, 1e-2 * read) * (sweep.rows / read)

    diagonal, block = np.empty_like(theta), None
    if size < len(theta):
        frame = objective.frame
        least = _FLOOR_DIAGONAL * frame.variance
        centre_diagonal(
            sums.first, sums.second, bend, frame.mean, least, objective.fit_of_lane, diagonal
        )
    if size:
        rows = read / stride
        diagonal[:size], block = _block(
            objective, plan, sums.halves * (sweep.rows / rows), bend, rows
        )
    return Metric(_in_scaled_units(objective, diagonal, bend), block)


def as_correlation(gram: Floats, least: Floats, damping: float) -> tuple[Floats, Floats]:
    """Scale (..., n, n) in place to a unit diagonal. Also gives the old one, at least `least`."""
    measured = np.diagonal(gram, axis1=-2, axis2=-1)
    diagonal = np.maximum(measured * (1 + damping), least)
    inverse = 1 / np.sqrt(diagonal)
    gram *= inverse[..., :, None]
    gram *= inverse[..., None, :]
    np.einsum("...ii->...i", gram)[...] = 1
    return gram, diagonal


def _block_size(objective: DataLoss, spent: int, whole_only: bool) -> int:
    rows = len(objective.frame.rows)
    budget = objective.training.sweep.executor.budget
    room = min(budget.task_bytes, budget.driver_bytes) / (64 * objective.outputs)
    most = int(min(_LARGEST_BLOCK, room**0.5))
    worthwhile = int((objective.lane_nanoseconds / (2 * _STEP_NANOSECONDS)) ** 0.5)
    all_dense = not len(objective.frame.selection.addresses)
    patience = (1 + max(spent / _LIFETIME - 2, 0)) ** 0.5
    if rows <= min(max(_ALWAYS_DENSE, worthwhile * (3 if all_dense else 1)) * patience, most):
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
        return _Plan(size, measured, owner, True, 1.0)

    # A few Hessians, each for a run of neighbouring lambdas.
    least = min(_ROWS_PER_FEATURE * size / sweep.rows, 1)
    count = int(np.clip(min(budget / (2 * least * each), memory), 1, min(len(fits), 8)))
    share = min(max(least, budget / (4 * count * each)), 1)
    measured = ((np.arange(count) + 0.5) * len(fits) / count).astype(np.int64)
    owner = np.arange(len(fits)) * count // len(fits)
    return _Plan(size, measured, owner, False, share, count * share * each / one_pass)


def _block(
    objective: DataLoss, plan: _Plan, halves: Floats, bend: Floats, rows: float
) -> tuple[Floats, DenseBlock]:
    """The block's diagonal, as sums in stored units, and its correlations."""
    sweep, frame, outputs, size = (
        objective.training.sweep,
        objective.frame,
        objective.outputs,
        plan.size,
    )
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
    threads = min(sweep.executor.budget.slots, this_machine().cores)
    block = DenseBlock(size, correlations, plan.owner, accuracy, threads)
    return by_lane, block


def _guards(objective: DataLoss, plan: _Plan, rows: float) -> tuple[float, float]:
    """The floor under a block's diagonal, and what is added to it, for what it cannot know."""
    if plan.exact:
        # The multinomial is exactly flat along a shift of all classes.
        return _FLOOR_EXACT, 1e-9 * (objective.outputs > 1)
    sampled, frame = rows < objective.training.sweep.rows, objective.frame
    shared = len(plan.measured) < len(plan.owner)
    floor = _FLOOR_SAMPLED if sampled else _FLOOR_SHARED if shared else _FLOOR_EXACT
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


def _in_scaled_units(objective: DataLoss, sums: Floats, bend: Floats) -> Floats:
    """Rows that a fit cannot learn have no gradient, and any positive number will do for them."""
    total, lanes = objective.training.total, objective.fit_of_lane
    sums *= (objective.frame.multiplier**2 / total).astype(sums.dtype).take(lanes, axis=1)
    np.copyto(sums, (bend / total[lanes]).astype(sums.dtype), where=sums <= 0)
    return sums

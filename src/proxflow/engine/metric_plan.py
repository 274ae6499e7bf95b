"""How much curvature is worth measuring: about a pass's worth, and more when progress is slow.

Small problems get each model's exact Hessian, so FISTA's step is Newton's. Larger ones share a
few Hessians, from a sample of rows. The widest get one over their most frequent features only.
"""

from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Ints
from proxflow.engine.objective import DataLoss
from proxflow.optim.losses import Squared

_SMALLEST_BLOCK, _ALWAYS_WHOLE, _LARGEST_BLOCK = 64, 400, 2048
_LARGEST_PARTIAL = 1200
"""Beyond it a block saves few passes, and its upkeep on the driver leaves the workers idle."""
_ROWS_PER_FEATURE, _ROWS_PER_BUSY_FEATURE = 100, 30
_MOST_SHARED = 8
_PARTIAL_LIFETIME = 10
_PATIENCE = 6
"""Passes after which a whole block may grow."""
_PARTIAL_LANES, _PARTIAL_OVERDRAFT = 7, 25
"""A partial block may cost as much as so many lanes, or so many times more to see enough rows."""
_LEAST_PASS_NANOSECONDS = 5e6
_STEP_NANOSECONDS = 1.5
"""For each lane and entry of a dense block."""


@dataclass(frozen=True)
class Plan:
    """Hessians over the first `size` rows for the `measured` models, from a `share` of the data."""

    size: int
    measured: Ints
    owner: Ints
    """(models,) index into `measured`."""
    share: float
    lifetime: float
    exact: bool = False


def block_size(objective: DataLoss, spent: int, whole_only: bool) -> int:
    """Rows of the dense block, such that stepping in it costs less than a pass. It may be 0."""
    rows, budget = len(objective.frame.rows), objective.training.sweep.executor.budget
    room = min(budget.task_bytes, budget.driver_bytes) / (64 * objective.outputs)
    most = int(min(_LARGEST_BLOCK, room**0.5))
    worthwhile = int((objective.lane_nanoseconds / (2 * _STEP_NANOSECONDS)) ** 0.5)
    # Dense columns have no order of importance, so their block is all or nothing.
    whole = max(_ALWAYS_WHOLE, worthwhile * (1 if objective.frame.has_sparse else 3))
    impatience = max(spent / _PATIENCE - 1, 1) ** 0.5
    if rows <= min(whole * impatience, most):
        return rows
    partial = min(worthwhile, (worthwhile + _ALWAYS_WHOLE) // 2, most, _LARGEST_PARTIAL)
    return 0 if whole_only else _if_useful(objective, partial)


def hessian_nanoseconds(objective: DataLoss, size: int) -> float:
    """For one model, over all rows."""
    rows, dense = objective.training.sweep.rows, 1 + len(objective.frame.selection.dense)
    sparse = objective.frame.counts[dense:size].sum() / rows
    per_row = 10 + 0.035 * dense**2 + 0.6 * sparse**2 + (2 + 0.4 * sparse) * dense
    return float(per_row * rows + 10 * size**2 + 2e4) * objective.outputs


def plan_whole(objective: DataLoss, spent: int) -> Plan:
    sweep, size, models = objective.training.sweep, len(objective.frame.rows), len(objective.fits)
    step = len(objective.fit_of_lane) * _STEP_NANOSECONDS * size**2
    one_pass = max(objective.nanoseconds + step, _LEAST_PASS_NANOSECONDS)
    budget, each = one_pass * max(spent, 1), hessian_nanoseconds(objective, size)
    room = sweep.executor.budget.task_bytes / (32 * objective.outputs * size**2)
    least_share = min(_ROWS_PER_FEATURE * size / sweep.rows, 1)

    exact = _plan_exact(objective, size)
    cost = len(exact.measured) * each * (objective.outputs + 1) / 2
    # With few rows, the models' Hessians differ too much for sharing to work well.
    affordable = cost <= budget * (3 if least_share == 1 else 1)
    if affordable and len(exact.measured) * objective.outputs <= room:
        return exact

    count = int(np.clip(min(budget / (2 * least_share * each), room), 1, min(models, _MOST_SHARED)))
    share = min(max(least_share, budget / (4 * count * each)), 1)
    middles = ((np.arange(count) + 0.5) * models / count).astype(np.int64)
    neighbours = np.arange(models) * count // models
    return Plan(size, middles, neighbours, share, 2 + 2 * count * share * each / one_pass)


def plan_partial(objective: DataLoss, size: int) -> Plan:
    """One Hessian, of the last model, over at most `size` rows."""
    rows, models = objective.training.sweep.rows, len(objective.fits)
    budget = objective.lane_nanoseconds * max(_PARTIAL_LANES, objective.outputs)
    while True:
        least = min(_ROWS_PER_BUSY_FEATURE * size / rows, 1)
        share = min(budget / hessian_nanoseconds(objective, size), 1)
        if share * _PARTIAL_OVERDRAFT >= least:
            break
        size = _if_useful(objective, size * 3 // 4)
    lifetime = np.inf if isinstance(objective.loss, Squared) else _PARTIAL_LIFETIME
    return Plan(
        size, np.array([models - 1]), np.zeros(models, np.int64), max(share, least), lifetime
    )


def _plan_exact(objective: DataLoss, size: int) -> Plan:
    if isinstance(objective.loss, Squared):
        _, measured, owner = np.unique(objective.fits, return_index=True, return_inverse=True)
        return Plan(size, measured, owner, 1.0, np.inf, exact=True)
    everyone = np.arange(len(objective.fits))
    return Plan(size, everyone, everyone, 1.0, 1, exact=True)


def _if_useful(objective: DataLoss, size: int) -> int:
    return size if size > max(len(objective.frame.selection.dense), _SMALLEST_BLOCK) else 0

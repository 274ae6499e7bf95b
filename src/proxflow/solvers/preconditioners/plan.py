"""How much curvature is worth measuring: about a pass's worth, and more when progress is slow."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from proxflow.arrays import Ints
from proxflow.design.objective import RowObjective
from proxflow.solvers.preconditioners.tuning import TUNING


@dataclass(frozen=True)
class Plan:
    """Hessians over the first `size` coordinates for the `measured` models, from a `share` of
    the rows. Coordinates beyond those get a diagonal."""

    kind: Literal["exact", "shared", "partial", "rows"]
    size: int
    measured: Ints
    owner: Ints
    """(models,) index into `measured`."""
    share: float
    lifetime: float

    def couples(self, outputs: int) -> bool:
        """Whether one block spans all outputs, in place of a block for each."""
        return outputs > 1 and (self.kind == "exact" or outputs <= TUNING.most_coupled)


def choose(objective: RowObjective, spent: int, separable: bool) -> Plan:
    """A penalty that is not `separable` cannot be divided between a block and a diagonal."""
    size, budget = objective.view.size, objective.training.sweep.executor.budget
    memory = min(budget.task_bytes, budget.driver_bytes) / (64 * objective.outputs)
    most = int(min(TUNING.largest_block, memory**0.5))
    # Up to this size, a step in a dense block costs less than a pass, padding and reading included.
    by_column = max(
        objective.column_nanoseconds, objective.nanoseconds / objective.fit_of_column.size / 3
    )
    worthwhile = int((by_column / (2 * TUNING.step_nanoseconds)) ** 0.5)
    # Dense columns have no order of importance, so their block is all or nothing.
    whole = max(TUNING.always_whole, worthwhile * (1 if objective.view.has_sparse else 3))
    if size <= min(whole * max(spent / TUNING.growth_steps - 1, 1) ** 0.5, most):
        return exact(objective) if _affords_exact(objective, spent) else shared(objective, spent)
    if not separable:
        return partial(objective, 0)
    if _is_wide(objective):
        return rows(objective)
    halfway = (worthwhile + TUNING.always_whole) // 2
    return partial(objective, _affordable(objective, min(worthwhile, halfway, most)))


def exact(objective: RowObjective) -> Plan:
    """Each model's own Hessian, so that the step is Newton's."""
    size, models = objective.view.size, np.arange(len(objective.fits))
    if objective.training.family.is_quadratic:
        _, measured, owner = np.unique(objective.fits, return_index=True, return_inverse=True)
        return Plan("exact", size, measured, owner, 1.0, np.inf)
    return Plan("exact", size, models, models, 1.0, 1)


def shared(objective: RowObjective, spent: int) -> Plan:
    """A few Hessians from a sample of rows, each used by neighbouring models."""
    size, models, one_pass = objective.view.size, len(objective.fits), _one_pass(objective)
    budget, each = one_pass * max(spent, 1), hessian_nanoseconds(objective, size)
    affordable = min(budget / (2 * _least_share(objective) * each), _room(objective))
    count = int(np.clip(affordable, 1, min(models, TUNING.most_shared)))
    share = min(max(_least_share(objective), budget / (4 * count * each)), 1)
    middles = ((np.arange(count) + 0.5) * models / count).astype(np.int64)
    neighbours = np.arange(models) * count // models
    return Plan("shared", size, middles, neighbours, share, 2 + 2 * count * share * each / one_pass)


def partial(objective: RowObjective, size: int) -> Plan:
    """One Hessian on the `size` most frequent features, which may be none.

    Curvature differs more between folds than between neighbouring lambdas, so one model of each
    fold is `measured` for the diagonal, and the last of those for the block.
    """
    folds, owner = np.unique(objective.fits, return_inverse=True)
    by_fold = [np.flatnonzero(objective.fits == fold) for fold in folds]
    measured = np.array([models[2 * len(models) // 3] for models in by_fold])
    lifetime = np.inf if objective.training.family.is_quadratic else TUNING.partial_lifetime
    return Plan("partial", size, measured, owner, max(_partial_shares(objective, size)), lifetime)


def rows(objective: RowObjective) -> Plan:
    """The working set's own rows, held by the driver: each model's exact Hessian, as factors."""
    models = np.arange(len(objective.fits))
    lifetime = np.inf if objective.training.family.is_quadratic else 1
    return Plan("rows", objective.view.size, models, models, 1.0, lifetime)


def hessian_nanoseconds(objective: RowObjective, size: int) -> float:
    """For one model, over all rows."""
    count, dense = objective.training.sweep.rows, 1 + len(objective.view.features.dense)
    sparse = objective.view.counts[dense:size].sum() / count
    per_row = 10 + 0.035 * dense**2 + 0.6 * sparse**2 + (2 + 0.4 * sparse) * dense
    return float(per_row * count + 10 * size**2 + 2e4) * objective.outputs


def _affords_exact(objective: RowObjective, spent: int) -> bool:
    count, outputs = len(exact(objective).measured), objective.outputs
    cost = count * hessian_nanoseconds(objective, objective.view.size) * (outputs + 1) / 2
    # With few rows, the models' Hessians differ too much for sharing to work well.
    budget = _one_pass(objective) * max(spent, 1) * (3 if _least_share(objective) == 1 else 1)
    return cost <= budget and count * outputs <= _room(objective)


def _one_pass(objective: RowObjective) -> float:
    step = len(objective.fit_of_column) * TUNING.step_nanoseconds * objective.view.size**2
    return max(objective.nanoseconds + step, TUNING.least_pass_nanoseconds)


def _least_share(objective: RowObjective) -> float:
    return min(TUNING.rows_per_feature * objective.view.size / objective.training.sweep.rows, 1)


def _room(objective: RowObjective) -> float:
    """For how many models' blocks a task has memory."""
    task_bytes = objective.training.sweep.executor.budget.task_bytes
    return task_bytes / (32 * objective.outputs * objective.view.size**2)


def _is_wide(objective: RowObjective) -> bool:
    sweep, view = objective.training.sweep, objective.view
    needed = 8 * sweep.rows * view.size * (len(np.unique(objective.fits)) + 2)
    return (
        objective.outputs == 1
        and not view.has_sparse
        and sweep.rows <= TUNING.wide_rows_per_column * view.size
        and needed <= min(sweep.executor.budget.driver_bytes / 4, TUNING.most_wide_bytes)
    )


def _affordable(objective: RowObjective, most: int) -> int:
    """The size of a partial block. It must reach past the dense columns."""
    size = min(most, TUNING.largest_partial)
    while size > max(len(objective.view.features.dense), TUNING.smallest_partial):
        affordable, needed = _partial_shares(objective, size)
        if affordable * TUNING.partial_overdraft >= needed:
            return size
        size = size * 3 // 4
    return 0


def _partial_shares(objective: RowObjective, size: int) -> tuple[float, float]:
    """Of the rows: what the block's budget pays for, and what the block needs."""
    budget = objective.column_nanoseconds * max(TUNING.partial_columns, objective.outputs)
    needed = TUNING.rows_per_partial_feature * size / objective.training.sweep.rows
    return min(budget / hessian_nanoseconds(objective, size), 1), min(needed, 1)

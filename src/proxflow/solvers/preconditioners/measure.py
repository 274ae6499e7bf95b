"""Measure the preconditioner that a plan describes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.batch import columns_of, take_models
from proxflow.design.curvature import Curvatures, CurvatureSums, join_outputs, rows_and_weights
from proxflow.design.gram import GramObjective
from proxflow.design.objective import RowObjective
from proxflow.kernels.hessians import centre_diagonal
from proxflow.kernels.slabs import in_threads
from proxflow.solvers.preconditioners.base import Preconditioner
from proxflow.solvers.preconditioners.dense import DenseBlock, as_correlation
from proxflow.solvers.preconditioners.factored import FactoredBlock
from proxflow.solvers.preconditioners.plan import Plan, choose, hessian_nanoseconds
from proxflow.solvers.preconditioners.tuning import TUNING

_COLUMNS_IN_CACHE = 256


@dataclass(frozen=True)
class GramCurvature:
    """Least squares, whose Hessians are at hand. `by_fold` has one model for each."""

    by_fold: Preconditioner
    folds: Ints

    @classmethod
    def of(cls, gram: GramObjective) -> Self:
        widest = np.einsum("fjj->fj", gram.hessian).max(axis=0)
        least = np.where(widest > 0, TUNING.exact_floor * widest, 1)
        correlation, diagonal = as_correlation(gram.hessian.copy(), least, 0)
        block = DenseBlock(len(least), correlation[:, None], np.arange(len(diagonal)), 1e-8)
        return cls(Preconditioner(diagonal.T.copy(), block, is_exact=True), gram.fits)

    def take(self, models: Ints) -> Self:
        return replace(self, folds=self.folds[models])

    def measure(self, theta: Floats, spent: int) -> Preconditioner:
        return self.by_fold.take(self.folds, 1)


@dataclass(frozen=True)
class RowCurvature:
    objective: RowObjective
    separable: bool
    guarded: bool = True
    """If not, it is each model's own diagonal with no floor, which an extreme cell would set."""

    def take(self, models: Ints) -> Self:
        return replace(self, objective=self.objective.take(models))

    def measure(self, theta: Floats, spent: int) -> Preconditioner:
        objective, outputs = self.objective, self.objective.outputs
        if not self.guarded:
            return _measure(objective, theta, _block_of_last(objective, 0, 1.0, 2), 1e-30)
        plan = choose(objective, spent, self.separable)
        if plan.kind == "rows":
            return _factored(objective, theta, plan)
        if plan.kind != "partial":
            return _measure(objective, theta, plan, TUNING.diagonal_floor)
        few, theta = objective.take(plan.measured), take_models(theta, plan.measured, outputs)
        block = _block_of_last(few, plan.size, plan.share, plan.lifetime)
        return _measure(few, theta, block, TUNING.diagonal_floor).take(plan.owner, outputs)


def _block_of_last(objective: RowObjective, size: int, share: float, lifetime: float) -> Plan:
    count = len(objective.fits)
    return Plan("partial", size, np.array([count - 1]), np.zeros(count, np.int64), share, lifetime)


def _measure(objective: RowObjective, theta: Floats, plan: Plan, floor: float) -> Preconditioner:
    view, rows, whole = objective.view, objective.training.sweep.rows, plan.size == len(theta)
    sums, read, sampled = _sweep(objective, theta, plan)
    total = sums.total[: theta.shape[1]]
    total = np.where(total > 0, total * rows / read, 1e-2 * rows)
    diagonal, block = np.empty_like(theta), None
    if not whole:
        least, fits = floor * view.variance, objective.fit_of_column
        centre_diagonal(sums.first, sums.second, total, view.mean, least, fits, diagonal)
    if plan.size:
        halves = np.multiply(sums.halves, rows / sampled, out=sums.halves)
        diagonal[: plan.size], block = _block(objective, plan, halves, total, sampled)
    is_exact = plan.kind == "exact" or (whole and not view.has_sparse)
    diagonal = _in_scaled_units(objective, diagonal, total)
    return Preconditioner(diagonal, block, plan.lifetime, is_exact)


def _sweep(objective: RowObjective, theta: Floats, plan: Plan) -> tuple[CurvatureSums, int, float]:
    """With the number of rows that were read, and that went into the Hessians."""
    sweep, outputs = objective.training.sweep, objective.outputs
    # Runs of rows are cheaper to read, but in a sorted file they miss most levels of a category.
    in_runs = plan.size == len(theta) and not objective.view.has_sparse
    spans = sweep.sample(plan.share * sweep.rows) if in_runs else sweep.spans
    stride, read = 1 if in_runs else int(1 / plan.share), sum(span.rows for span in spans)
    columns, coupled = columns_of(plan.measured, outputs), plan.couples(outputs)
    work = Curvatures(objective.models(theta), plan.size, columns, coupled, stride)
    hessians = len(plan.measured) * hessian_nanoseconds(objective, plan.size) / stride
    sums = sweep.run("curvature", work, objective.nanoseconds + hessians, spans)
    return sums, read, read / stride


def _block(
    objective: RowObjective, plan: Plan, halves: Floats, total: Floats, rows: float
) -> tuple[Floats, DenseBlock]:
    """The block's diagonal, as sums in stored units, and its correlations.

    `total` is each column's sum of Hessian weights.
    """
    view, outputs, size = objective.view, objective.outputs, plan.size
    columns, fits = columns_of(plan.measured, outputs), objective.fits[plan.measured]
    alive, is_exact = view.multiplier[:size] != 0, plan.kind == "exact"
    grams = view.centred(halves, fits.repeat(len(halves) // len(fits)), alive)
    grams = grams.reshape(len(fits), -1, size, size)
    grams = join_outputs(grams, outputs)[:, None] if plan.couples(outputs) else grams
    floor, damping = _guards(objective, plan, rows)
    widest = view.variance[:size].max(axis=1, keepdims=True)
    least = np.where(alive, floor * view.variance[:size], np.where(widest > 0, widest, 1))
    least = total[columns, None] * least.T[fits.repeat(outputs)]
    correlations, diagonals = as_correlation(grams, least.reshape(grams.shape[:3]), damping)

    # Keeping a shared Hessian's own diagonal keeps the directions in which it is nearly flat.
    shapes = diagonals.reshape(-1, size) / total[columns, None]
    by_column = shapes[columns_of(plan.owner, outputs)].T * total
    accuracy = 1e-6 if is_exact else 1e-3 if size == view.size else 1e-2
    return by_column, DenseBlock(size, correlations, plan.owner, accuracy)


def _guards(objective: RowObjective, plan: Plan, rows: float) -> tuple[float, float]:
    """The floor under a block's diagonal, and what is added to it, for what it cannot know."""
    # The loss may be exactly flat along a shift of all outputs, which only an exact Hessian finds.
    if plan.kind == "exact":
        return TUNING.exact_floor, 1e-9 * (objective.outputs > 1)
    shift = TUNING.shift_damping * plan.couples(objective.outputs)
    sampled, view = rows < objective.training.sweep.rows, objective.view
    floor = TUNING.shared_floor if len(plan.measured) < len(plan.owner) else TUNING.exact_floor
    floor = TUNING.sampled_floor if sampled else floor
    damping = max(min(plan.size / rows, 0.3) if rows < 20 * plan.size else 0.0, shift)
    if plan.size < view.size or (sampled and view.has_sparse):
        return max(floor, TUNING.diagonal_floor), max(damping, TUNING.sparse_damping)
    return floor, damping


def _in_scaled_units(objective: RowObjective, sums: Floats, total: Floats) -> Floats:
    """What a fit cannot learn has no gradient, and any positive number will do there."""
    weight, fits = objective.training.total, objective.fit_of_column
    sums *= (objective.view.multiplier**2 / weight).astype(sums.dtype).take(fits, axis=1)
    np.copyto(sums, (total / weight[fits]).astype(sums.dtype), where=sums <= 0)
    return sums


def _factored(objective: RowObjective, theta: Floats, plan: Plan) -> Preconditioner:
    training, view, dtype = objective.training, objective.view, theta.dtype
    work = partial(rows_and_weights, objective.models(theta))
    blocks = training.sweep.run("curvature", work, objective.nanoseconds)
    stored, weights = (np.hstack(pieces) for pieces in zip(*blocks, strict=True))
    weights = weights[: len(objective.fits)] / training.total[objective.fits, None].astype(dtype)

    fits, owner = np.unique(objective.fits, return_inverse=True)
    columns, diagonal = np.empty((len(fits), *stored.shape), dtype), np.empty_like(theta)

    def standardize(at: int) -> None:
        mean, scale = (m[:, fits[at], None].astype(dtype) for m in (view.mean, view.multiplier))
        for first in range(0, len(stored), _COLUMNS_IN_CACHE):
            some = slice(first, first + _COLUMNS_IN_CACHE)
            own = np.multiply(stored[some] - mean[some], scale[some], out=columns[at, some])
            diagonal[some, owner == at] = np.square(own) @ weights[owner == at].T

    in_threads(standardize, range(len(fits)))
    typical = (view.multiplier**2 * view.variance)[:, objective.fits]
    least = np.where(typical > 0, TUNING.exact_floor**0.5 * typical, 1) * weights.sum(axis=1)
    block = FactoredBlock(len(theta), columns, owner, weights)
    return Preconditioner(np.maximum(diagonal, least.astype(dtype)), block, plan.lifetime)

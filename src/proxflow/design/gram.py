"""Least squares on narrow data: one pass for each part's X'X, and no more after that."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.design.blocks import Block, BlockReader, Features, Span
from proxflow.design.curvature import add_half_grams
from proxflow.design.point import Point
from proxflow.design.response import Response
from proxflow.design.training import Training
from proxflow.design.view import make_view
from proxflow.kernels.lanes import LANES, lane_array

_EPSILON = float(np.finfo(np.float64).eps)
_WIDEST = 2048
_WORTH_SINGLE = 1e10
"""Products from which the time that float32 saves outweighs the risk of a second pass."""
_WELL_CONDITIONED = 1e-3
"""Over this eigenvalue, float32's rounding moves an objective by about 1e-7 at most."""


@dataclass(frozen=True)
class _PartGrams:
    features: Features
    response: Response
    parts: int
    most_rows: int
    dtype: type

    def __call__(self, spans: Iterable[Span]) -> Floats:
        """(parts, size + 1, size): half of X'WX, and then y'WX."""
        size = self.features.size
        out = np.zeros((self.parts, size + 1, size))
        reader = BlockReader(self.features, np.zeros(LANES, np.int64), self.dtype, self.most_rows)
        for span in spans:
            for part, stretch in span.by_part():
                for block in reader.blocks([stretch]):
                    self._add(block, reader.margins, out[part])
        return out

    def _add(self, block: Block, scratch: Floats, out: Floats) -> None:
        rows = self.response.targets(block.stored, block.run)
        weight: Floats = rows.weight.astype(self.dtype)
        weighted: Floats = (rows.weight * rows.y).astype(self.dtype)
        by_row = None if block.stored.weight is None else weight[None]
        add_half_grams(block, by_row, np.zeros(1, int), out[None, :-1])
        out[-1, : len(block.dense)] += block.dense @ weighted
        if block.sparse:
            lanes, sums = scratch[: len(weighted)], lane_array(out.shape[1], 1, float)
            lanes[:, 0] = weighted
            block.add_sparse_transposed(lanes, sums)
            out[-1] += sums[:, 0]


@dataclass(frozen=True)
class GramObjective:
    """theta' H theta / 2 - linear.theta + constant, over all features, with a row for each fit."""

    hessian: Floats
    linear: Floats
    constant: Floats
    deviation: Floats
    """(coordinates,) as in `View`."""
    epsilon: float
    """Of the products that went into it."""
    fits: Ints
    """(models,)"""

    def take(self, models: Ints) -> Self:
        return replace(self, fits=self.fits[models])

    def width(self, models: int) -> int:
        return models

    def evaluate(self, theta: Floats) -> Point:
        pulled = np.empty_like(theta)
        for fit in np.unique(self.fits):
            pulled[:, self.fits == fit] = self.hessian[fit] @ theta[:, self.fits == fit]
        linear, constant = self.linear[self.fits].T, self.constant[self.fits]
        loss = np.maximum((theta * (pulled / 2 - linear)).sum(axis=0) + constant, 0)
        gradient, spread = pulled - linear, np.sqrt(2 * loss)
        # The residuals are not at hand, but the intercept's gradient is their mean.
        sides = (gradient[0] + spread) / 2, (gradient[0] - spread) / 2
        size = constant + self.deviation**2 @ theta**2
        rounding = self.epsilon * (np.sqrt(2 * constant) + self.deviation @ np.abs(theta))
        duals = np.array([loss, 2 * loss, 2 * loss, *sides])
        return Point(theta, loss, gradient, duals, 16 * _EPSILON * size, rounding)


def gram_pays(training: Training) -> bool:
    design, budget = training.design, training.sweep.executor.budget
    size, matrices = design.features + 1, len(design.folds.trains) + design.folds.fits
    return (
        training.family.is_quadratic
        and training.scaling.row_factors is None
        and size <= min(_WIDEST, max(2 * training.sweep.rows, 256))
        and 8 * size**2 * matrices
        <= min(budget.task_bytes, budget.driver_bytes / (2 + budget.slots))
    )


def single_gram(training: Training) -> GramObjective | None:
    """From float32 products, if that saves time and the columns turn out far from collinear."""
    design = training.design
    if training.sweep.rows * design.features**2 < _WORTH_SINGLE or design.dense < design.features:
        return None
    gram = measure_gram(training, np.float32)
    corner = 2 * gram.constant[:, None, None]
    joint = np.block([[gram.hessian, gram.linear[:, :, None]], [gram.linear[:, None], corner]])
    diagonal = np.einsum("fjj->fj", joint)
    diagonal[diagonal <= 0] = 1
    scale = np.sqrt(diagonal)
    joint /= scale[:, :, None] * scale[:, None]
    sound = np.isfinite(joint).all() and np.linalg.eigvalsh(joint).min() > _WELL_CONDITIONED
    return gram if sound else None


def measure_gram(training: Training, dtype: type) -> GramObjective:
    """With one model for each fit."""
    sweep, trains = training.sweep, training.design.folds.trains
    view = make_view(training, np.arange(training.design.features + 1))
    work = _PartGrams(view.features, training.response, len(trains), sweep.most_rows, dtype)
    by_part = sweep.run("gram", work, sweep.rows * (50 + 0.03 * view.size**2))
    by_fit = np.tensordot(trains / training.total, by_part, (0, 0))
    fits = np.arange(len(by_fit))
    hessian = view.centred(by_fit[:, :-1].copy(), fits, view.multiplier)
    moments = by_fit[:, -1]
    linear = view.multiplier.T * (moments - view.mean.T * moments[:, :1])
    epsilon = max(float(np.finfo(dtype).eps), 8 * _EPSILON)
    return GramObjective(hessian, linear, training.target.square / 2, view.deviation, epsilon, fits)

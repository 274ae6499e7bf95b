"""Least squares on narrow data: one pass for each part's X'X, and no more after that."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.engine.blocks import Block, BlockReader, Response, Selection, Span
from proxflow.engine.frame import make_frame
from proxflow.engine.passes import add_half_grams
from proxflow.engine.training import Training
from proxflow.kernels.lanes import LANES, lane_array
from proxflow.optim.batch import Point
from proxflow.optim.curvature import Metric
from proxflow.optim.losses import Squared
from proxflow.optim.subproblems import DenseBlock, as_correlation

_WIDEST = 2048
_WORTH_SINGLE = 1e10
"""Products from which the time that float32 saves outweighs the risk of a second pass."""
_WELL_CONDITIONED = 1e-3
"""Over this eigenvalue, float32's rounding moves an objective by about 1e-7 at most."""


@dataclass(frozen=True)
class _PartGrams:
    selection: Selection
    response: Response
    parts: int
    most_rows: int
    dtype: type

    def __call__(self, spans: Iterable[Span]) -> Floats:
        """(parts, size + 1, size): half of X'WX, and then y'WX."""
        size = self.selection.size
        out = np.zeros((self.parts, size + 1, size))
        reader = BlockReader(self.selection, np.zeros(LANES, np.int64), self.dtype, self.most_rows)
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
class GramLoss:
    """theta' H theta / 2 - linear.theta + constant, with a row of each for every fit."""

    hessian: Floats
    linear: Floats
    constant: Floats
    exact: Metric
    """With one lane for each fit."""
    fits: Ints

    def take(self, models: Ints) -> Self:
        return replace(self, fits=self.fits[models])

    def evaluate(self, theta: Floats) -> Point:
        pulled = np.empty_like(theta)
        for fit in np.unique(self.fits):
            pulled[:, self.fits == fit] = self.hessian[fit] @ theta[:, self.fits == fit]
        linear, constant = self.linear[self.fits].T, self.constant[self.fits]
        loss = np.maximum((theta * (pulled / 2 - linear)).sum(axis=0) + constant, 0)
        size = constant + (theta**2 * self.exact.diagonal[:, self.fits]).sum(axis=0)
        return Point(theta, loss, pulled - linear, 16 * float(np.finfo(np.float64).eps) * size)

    def metric(self, theta: Floats, spent: int = 0) -> Metric:
        return self.exact.take(self.fits, 1)


def gram_pays(training: Training) -> bool:
    design, budget = training.design, training.sweep.executor.budget
    size, matrices = design.features + 1, len(design.folds.trains) + design.folds.fits
    return (
        isinstance(training.loss, Squared)
        and training.scaling.row_factors is None
        and size <= min(_WIDEST, max(2 * training.sweep.rows, 256))
        and 8 * size**2 * matrices
        <= min(budget.task_bytes, budget.driver_bytes / (2 + budget.slots))
    )


def measure_gram(training: Training, allow_single: bool) -> GramLoss:
    """Over all features, with one model for each fit."""
    design = training.design
    large = training.sweep.rows * design.features**2 >= _WORTH_SINGLE
    if allow_single and large and design.dense == design.features:
        rough = _measure(training, np.float32)
        if _is_well_conditioned(rough):
            return rough
    return _measure(training, np.float64)


def _is_well_conditioned(gram: GramLoss) -> bool:
    """Whether the columns are far from collinear, with each other and with the target."""
    assert isinstance(gram.exact.block, DenseBlock)
    correlation = gram.exact.block.correlations[:, 0]
    with np.errstate(all="ignore"):
        target = gram.linear / np.sqrt(2 * gram.exact.diagonal.T * gram.constant[:, None])
    corner = np.ones((len(target), 1, 1))
    joint = np.block([[correlation, target[:, :, None]], [target[:, None], corner]])
    return bool(np.isfinite(joint).all() and np.linalg.eigvalsh(joint).min() > _WELL_CONDITIONED)


def _measure(training: Training, dtype: type) -> GramLoss:
    sweep, trains = training.sweep, training.design.folds.trains
    frame = make_frame(training, np.arange(training.design.features + 1))
    work = _PartGrams(frame.selection, training.response, len(trains), sweep.most_rows, dtype)
    by_part = sweep.run("gram", work, sweep.rows * (50 + 0.03 * frame.selection.size**2))
    by_fit = np.tensordot(trains / training.total, by_part, (0, 0))
    fits = np.arange(len(by_fit))
    hessian = frame.centred(by_fit[:, :-1].copy(), fits, frame.multiplier)
    moments = by_fit[:, -1]
    linear = frame.multiplier.T * (moments - frame.mean.T * moments[:, :1])
    expected = (frame.multiplier**2 * frame.variance).T
    correlation, diagonal = as_correlation(
        hessian.copy(), np.where(expected > 0, 1e-12 * expected, 1), 0
    )
    block = DenseBlock(frame.selection.size, correlation[:, None], fits, 1e-8)
    return GramLoss(
        hessian, linear, training.spread / 2, Metric(diagonal.T.copy(), block, is_exact=True), fits
    )

"""What a task computes from its run of rows. All sums are in stored units, and simply add up."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, tee
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.engine.blocks import Block, BlockReader, Response, Selection, Span, block_rows
from proxflow.kernels.hessians import add_cross_products
from proxflow.kernels.lanes import lane_array
from proxflow.optim.losses import LaneSettings, Loss

_BUSY_ROWS, _MOST_TERMS = 1024, 2048
"""Dense and so many sparse features move to float64 after so many terms; the rest have few."""
_STACK_CELLS = 1 << 17


@dataclass(frozen=True)
class Sums:
    by_feature: Floats
    by_stratum: Floats

    def __add__(self, other: Self) -> Self:
        return type(self)(self.by_feature + other.by_feature, self.by_stratum + other.by_stratum)


class _Accumulator:
    """X' R over blocks."""

    def __init__(self, rows: int, like: Floats, selection: Selection) -> None:
        self._sums = lane_array(rows, like.shape[1], like.dtype)
        self._busy = self._sums[: 1 + len(selection.dense) + _BUSY_ROWS]
        self._settled: Floats | None = None
        self._terms = 0

    def add(self, block: Block, by_row: Floats) -> None:
        if self._terms >= _MOST_TERMS:
            self._settle()
        self._sums[: len(block.dense)] += np.dot(block.dense, by_row)
        block.add_sparse_transposed(by_row, self._sums)
        self._terms += len(by_row)

    def total(self) -> Floats:
        if self._settled is not None:
            self._busy += self._settled
        return self._sums

    def _settle(self) -> None:
        if self._settled is None:
            self._settled = np.zeros(self._busy.shape)
        self._settled += self._busy
        self._busy[:], self._terms = 0, 0


@dataclass(frozen=True)
class Models:
    """All that travels to the workers for one pass."""

    selection: Selection
    weights: Floats
    """(selection.size, padded lanes)"""
    fit_of_lane: Ints
    loss: Loss
    lanes: LaneSettings
    response: Response
    most_rows: int

    def reader(self) -> BlockReader:
        return BlockReader(self.selection, self.fit_of_lane, self.weights.dtype, self.most_rows)

    def _used_dense(self) -> Ints | slice:
        """Sparse models skip most columns, where that saves more than gathering the rest costs."""
        dense = 1 + len(self.selection.dense)
        used = np.flatnonzero(self.weights[:dense].any(axis=1))
        return used if len(used) < 0.6 * dense else slice(dense)

    def margins(self, spans: Iterable[Span]) -> Iterator[tuple[Block, Floats]]:
        reader, used = self.reader(), self._used_dense()
        for block in reader.blocks(spans):
            offset = self.response.offset(block.stored, block.run)
            yield block, block.margins(self.weights, used, offset, reader.margins)

    def derive(self, block: Block, margins: Floats, second: bool, losses: Floats) -> Floats:
        targets = self.response.targets(block.stored, block.run)
        self.loss.derive(margins, targets, self.lanes, second, losses)
        return margins

    def losses(self, spans: Iterable[Span]) -> Floats:
        """Of each stratum."""
        losses = np.zeros(self.lanes.table.shape)
        for block, margins in self.margins(spans):
            self.derive(block, margins, False, losses)
        return losses

    def gradient(self, spans: Iterable[Span]) -> Sums:
        """X' (weighted slopes), and the loss of each stratum."""
        losses = np.zeros(self.lanes.table.shape)
        sums = _Accumulator(len(self.weights), self.weights, self.selection)
        for block, margins in self.margins(spans):
            sums.add(block, self.derive(block, margins, False, losses))
        return Sums(sums.total(), losses)

    def gradient_on(self, other: Selection, spans: Iterable[Span]) -> Floats:
        """The same X' (weighted slopes) for other features, on which the models have no weight."""
        losses = np.zeros(self.lanes.table.shape)
        rows = min(block_rows(part, len(self.fit_of_lane)) for part in (self.selection, other))
        alike = replace(self, most_rows=min(rows, self.most_rows))
        reader = replace(alike, selection=other).reader()
        sums = _Accumulator(other.size, self.weights, other)
        ours, theirs = tee(spans)
        for (block, margins), beside in zip(
            alike.margins(ours), reader.blocks(theirs), strict=True
        ):
            sums.add(beside, self.derive(block, margins, False, losses))
        return sums.total()

    def rows_and_bends(self, spans: Iterable[Span]) -> list[tuple[Floats, Floats]]:
        """Copies of the dense blocks, and their weighted curvatures (lanes, rows)."""
        losses = np.zeros(self.lanes.table.shape)
        return [
            (block.dense.copy(), self.derive(block, margins, True, losses).T.copy())
            for block, margins in self.margins(spans)
        ]

    def largest_margins(self, spans: Iterable[Span]) -> Floats:
        """By lane, over its training rows, without offsets."""
        reader, used = self.reader(), self._used_dense()
        largest = np.zeros(self.weights.shape[1])
        for block in reader.blocks(spans):
            margins = block.margins(self.weights, used, None, reader.margins)
            trains = self.lanes.table[self.response.targets(block.stored, block.run).stratum] > 0
            largest = np.maximum(largest, np.abs(margins * trains).max(axis=0))
        return largest


@dataclass(frozen=True)
class CurvatureSums:
    """With h the rows' weighted curvatures."""

    total: Floats
    """(lanes,) the sum of h."""
    first: Floats
    """(rows, lanes) X' h"""
    second: Floats
    """(rows, lanes) (X * X)' h"""
    halves: Floats
    """(matrices, size, size) of X' diag(h) X."""

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.total + other.total,
            self.first + other.first,
            self.second + other.second,
            self.halves + other.halves,
        )


@dataclass(frozen=True)
class Curvatures:
    """Hessians of some `lanes` over the first `size` coefficient rows, and if any rows are left,
    every lane's diagonal.

    `coupled` Hessians are for each model's pairs of classes k <= l, with h = p_k p_l for k < l.
    """

    models: Models
    size: int
    lanes: Ints
    coupled: bool
    stride: int
    """The Hessians take every row in so many."""

    def __call__(self, spans: Iterable[Span]) -> CurvatureSums:
        models, outputs = self.models, self.models.lanes.outputs
        fits = models.fit_of_lane[self.lanes]
        if self.coupled:
            fits = fits[::outputs].repeat(outputs * (outputs + 1) // 2)
        halves = np.zeros((len(fits), self.size, self.size))
        total, losses = np.zeros(models.weights.shape[1]), np.zeros(models.lanes.table.shape)
        rows = len(models.weights) * (self.size < len(models.weights))
        first, second = (_Accumulator(rows, models.weights, models.selection) for _ in range(2))
        for block, margins in models.margins(spans):
            shares = self._shares(margins) if self.coupled else None
            bend = models.derive(block, margins, True, losses)
            total += np.ones(len(bend), bend.dtype) @ bend
            if rows:
                first.add(block, bend)
                second.add(block.squared(), bend)
            if self.size:
                weights: Floats = np.array(bend[:: self.stride].T[self.lanes], np.float64)
                weights = weights if shares is None else self._between_classes(weights, shares)
                add_half_grams(block.head(self.size, self.stride), weights, fits, halves)
        return CurvatureSums(total, first.total(), second.total(), halves)

    def _shares(self, margins: Floats) -> Floats:
        """(models, k, l, rows): p_l / (1 - p_k), and 1 for l = k."""
        outputs = self.models.lanes.outputs
        own = margins.T[self.lanes].astype(np.float64).reshape(-1, 1, outputs, len(margins))
        same = np.eye(outputs)[:, :, None]
        odds = np.exp(np.maximum(own - own.max(axis=2, keepdims=True), -300)) * (1 - same)
        return np.asarray(same + odds / odds.sum(axis=2, keepdims=True))

    def _between_classes(self, bend: Floats, shares: Floats) -> Floats:
        first, second = np.triu_indices(shares.shape[1])
        by_class = bend.reshape(len(shares), -1, bend.shape[1])
        return (by_class[:, first] * shares[:, first, second]).reshape(-1, bend.shape[1])


def add_half_grams(block: Block, weights: Floats | None, fits: Ints, halves: Floats) -> None:
    """For each row of `weights` (none negative), add half of X' diag(weights) X, in float64."""
    dense, count = block.dense.shape
    step = max(_STACK_CELLS // block.dense.size, 1)
    for first in range(0, len(halves), step):
        some = slice(first, first + step)
        rooted = block.dense if weights is None else block.dense * np.sqrt(weights[some, None])
        # NumPy spots the transpose, and does half the work.
        halves[some, :dense, :dense] += 0.5 * (rooted @ rooted.swapaxes(-1, -2))
    for at in range(len(halves) if block.sparse else 0):
        weight = np.ones(count) if weights is None else weights[at]
        _add_sparse_half(block, weight, fits[at], halves[at])


def _add_sparse_half(block: Block, weight: Floats, fit: int, half: Floats) -> None:
    dense, count = block.dense.shape
    weighted, cross = lane_array(count, dense, float), lane_array(len(half), dense, float)
    weighted[:, :dense] = (block.dense * weight).T
    factors = [rows.lane_factors(np.full(weighted.shape[1], fit)) for rows in block.sparse]
    replace(block, factors=factors).add_sparse_transposed(weighted, cross)
    half[:, :dense] += cross[:, :dense]
    for left, right in combinations_with_replacement(block.sparse, 2):
        scales = [rows.factors[:, fit] for rows in (left, right) if rows.factors is not None]
        add_cross_products(
            left.starts, left.slots, left.values, right.starts, right.slots, right.values,
            math.prod(scales, start=weight), left is right, half,
        )  # fmt: skip

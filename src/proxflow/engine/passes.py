"""What a task computes from its run of rows. All sums are in stored units, and simply add up."""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.engine.blocks import Block, BlockReader, Response, Selection, Span
from proxflow.kernels.lanes import lane_array
from proxflow.kernels.products import add_cross_products
from proxflow.optim.losses import LaneSettings, Loss

_BUSY_ROWS = 1024
"""Sparse features this frequent are summed across blocks in float64; the rest have few terms."""


@dataclass(frozen=True)
class Sums:
    by_feature: Floats
    by_stratum: Floats

    def __add__(self, other: Self) -> Self:
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        return type(self)(*(operator.add(*pair) for pair in pairs))


class _Accumulator:
    """X' R over blocks."""

    def __init__(self, weights: Floats, dense: int) -> None:
        self._sums = lane_array(*weights.shape, weights.dtype)
        self._dense = dense
        self._busy = np.zeros_like(weights[: dense + _BUSY_ROWS], np.float64)

    def add(self, block: Block, by_row: Floats) -> None:
        self._busy[: self._dense] += np.dot(block.dense, by_row)
        if block.sparse:
            block.add_sparse_transposed(by_row, self._sums)
            busy = self._sums[self._dense : len(self._busy)]
            self._busy[self._dense :] += busy
            busy[:] = 0

    def total(self) -> Floats:
        self._sums[: len(self._busy)] = self._busy
        return self._sums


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

    def reader(self, size: int | None = None, dtype: Any = None) -> BlockReader:
        selection = self.selection.head(size) if size else self.selection
        return BlockReader(selection, self.fit_of_lane, dtype or self.weights.dtype, self.most_rows)

    def margins(self, spans: Iterable[Span]) -> Iterator[tuple[Block, Floats]]:
        reader = self.reader()
        for block in reader.blocks(spans):
            offset = self.response.offset(block.stored, block.run)
            yield block, block.margins(self.weights, offset, reader.margins)

    def derive(self, block: Block, margins: Floats, second: bool, losses: Floats) -> Floats:
        targets = self.response.targets(block.stored, block.run)
        self.loss.derive(margins, targets, self.lanes, second, losses)
        return margins

    def gradient(self, spans: Iterable[Span]) -> Sums:
        """X' (weighted slopes), and the loss of each stratum."""
        losses = np.zeros(self.lanes.table.shape)
        sums = _Accumulator(self.weights, 1 + len(self.selection.dense))
        for block, margins in self.margins(spans):
            sums.add(block, self.derive(block, margins, False, losses))
        return Sums(sums.total(), losses)

    def diagonal(self, spans: Iterable[Span]) -> Sums:
        """X' h and (X * X)' h stacked, with h the weighted curvatures."""
        losses = np.zeros(self.lanes.table.shape)
        first, second = (_Accumulator(self.weights, 1 + len(self.selection.dense)) for _ in "12")
        for block, margins in self.margins(spans):
            bend = self.derive(block, margins, True, losses)
            first.add(block, bend)
            second.add(block.squared(), bend)
        return Sums(np.stack([first.total(), second.total()]), losses)

    def largest_margins(self, spans: Iterable[Span]) -> Floats:
        """By lane, over its training rows, without offsets."""
        reader, largest = self.reader(), np.zeros(self.weights.shape[1])
        for block in reader.blocks(spans):
            margins = block.margins(self.weights, None, reader.margins)
            trains = self.lanes.table[self.response.targets(block.stored, block.run).stratum] > 0
            largest = np.maximum(largest, np.abs(margins * trains).max(axis=0))
        return largest


@dataclass(frozen=True)
class Hessians:
    """X' diag(h) X over the first `size` rows of the selection, in float64, for some lanes.

    With `coupled`, each run of `outputs` lanes also gets the multinomial's terms between classes.
    """

    models: Models
    size: int
    lanes: Ints
    coupled: bool

    def __call__(self, spans: Iterable[Span]) -> Sums:
        """`by_feature` is (lanes, classes or 1, size, size); `by_stratum` each lane's sum of h."""
        models, outputs = self.models, self.models.lanes.outputs
        out = np.zeros((len(self.lanes), outputs if self.coupled else 1, self.size, self.size))
        bend_sums, losses = np.zeros(models.weights.shape[1]), np.zeros(models.lanes.table.shape)
        reader, head = (
            models.reader(),
            replace(models, fit_of_lane=self.lanes[:0]).reader(self.size, float),
        )
        for span in spans:
            factors = span.row_factors.load() if span.row_factors else {}
            for block in reader.blocks([span]):
                offset = models.response.offset(block.stored, block.run)
                margins = block.margins(models.weights, offset, reader.margins)
                others = self._other_classes(margins) if self.coupled else None
                bend = models.derive(block, margins, True, losses)
                bend_sums += bend.sum(axis=0, dtype=np.float64)
                self._add(head.read(block.stored, factors, block.run), bend, others, out)
        return Sums(out, bend_sums)

    def _other_classes(self, margins: Floats) -> Floats:
        """(rows, lanes, classes): -p_l / (1 - p_k), which turns p_k (1 - p_k) into -p_k p_l."""
        outputs = self.models.lanes.outputs
        own = margins[:, self.lanes].astype(np.float64).reshape(len(margins), -1, 1, outputs)
        odds = np.exp(np.maximum(own - own.max(axis=3, keepdims=True), -300)) * (
            1 - np.eye(outputs)
        )
        shares: Floats = np.eye(outputs) - odds / odds.sum(axis=3, keepdims=True)
        return shares.reshape(len(margins), -1, outputs)

    def _add(self, block: Block, bend: Floats, others: Floats | None, out: Floats) -> None:
        """Between classes, only the terms on and above the diagonal are filled."""
        for at, lane in enumerate(self.lanes):
            fit, weight = self.models.fit_of_lane[lane], bend[:, lane].astype(np.float64)
            own = at % out.shape[1]
            add_gram(block, weight, fit, out[at, own])
            for other in range(own + 1, out.shape[1]):
                assert others is not None
                add_gram(block, -weight * others[:, at, other], fit, out[at, other])


def add_gram(block: Block, weight: Floats | None, fit: int, out: Floats) -> None:
    """out += X' diag(weight) X, for a float64 block and weights that are not negative."""
    dense, count = len(block.dense), block.dense.shape[1]
    rooted = block.dense if weight is None else block.dense * np.sqrt(weight)
    out[:dense, :dense] += rooted @ rooted.T  # NumPy spots the transpose and does half the work
    if not block.sparse:
        return
    weight = np.ones(count) if weight is None else weight
    scales = [
        np.ones(count) if rows.factors is None else rows.factors[:, fit] for rows in block.sparse
    ]
    weighted, cross = lane_array(count, dense, float), lane_array(len(out), dense, float)
    weighted[:, :dense] = (block.dense * weight).T
    lane_fits = np.full(weighted.shape[1], fit)
    factors = [rows.lane_factors(lane_fits) for rows in block.sparse]
    replace(block, factors=factors).add_sparse_transposed(weighted, cross)
    out[dense:, :dense] += cross[dense:, :dense]
    out[:dense, dense:] += cross[dense:, :dense].T
    for left, left_scale in zip(block.sparse, scales, strict=True):
        for right, right_scale in zip(block.sparse, scales, strict=True):
            add_cross_products(
                left.starts, left.slots, left.values, right.starts, right.slots, right.values,
                weight * left_scale * right_scale, out,
            )  # fmt: skip

"""Passes over one sparse block of a design, each giving statistics of some of its columns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.data.chunks import Chunk
from proxflow.data.design import Design, FeatureRows, PartTotals
from proxflow.data.executor import Executor
from proxflow.data.records import unpack
from proxflow.features.moments import Spread, by_fit, merge_moments, no_moments, spread_of
from proxflow.features.sparse import or_empty, slots_for, values_of
from proxflow.kernels.lanes import lane_array
from proxflow.kernels.moments import (
    COUNT,
    WEIGHT,
    add_occurrences,
    add_quadratics,
    add_sparse_moments,
    widen_ranges,
)

_ROUNDING = 1e-11
"""A variance below this share of the mean square is the rounding error of their difference."""


@dataclass(frozen=True)
class DesignChunk:
    index: int
    chunk: Chunk
    factors: Chunk | None = None

    @property
    def rows(self) -> int:
        return self.chunk.rows

    def prefetch(self) -> None:
        self.chunk.prefetch()

    def load(self) -> FeatureRows:
        return unpack(FeatureRows, self.chunk.load())


@dataclass(frozen=True)
class Slab:
    """Some columns of one block. Results have a first slot for all its other columns."""

    block: int
    addresses: Ints
    space: int
    trains: Mask

    @property
    def slots(self) -> int:
        return len(self.addresses) + 1


@dataclass(frozen=True)
class Sweeper:
    design: Design
    totals: PartTotals
    weighted: bool
    executor: Executor
    row_factors: Sequence[Chunk] | None = None

    @property
    def fit_rows(self) -> Ints:
        return self.totals.training_rows(self.design.folds)

    @property
    def fit_weight(self) -> Floats:
        return self.totals.weight @ self.design.folds.trains

    @property
    def pieces(self) -> list[DesignChunk]:
        return [
            DesignChunk(i, chunk, self.row_factors[i] if self.row_factors else None)
            for i, chunk in enumerate(self.design.chunks)
        ]

    def occurrences(self, block: int, addresses: Ints, weighted: bool = False) -> Floats:
        """(features, fits): the number or the weight of the training rows that have a feature."""
        totals = self._sweep(block, addresses, partial(_occurrences, weighted), np.add)
        return totals[:, 1:].T @ self.design.folds.trains.astype(np.float64)

    def shares(self, block: int, addresses: Ints) -> Floats:
        """(features, fits): the share of training weight that has a feature; all is exactly 1."""
        rows = weight = self.occurrences(block, addresses)
        if self.weighted:
            weight = self.occurrences(block, addresses, weighted=True)
        return np.where(rows == self.fit_rows, 1, np.minimum(weight / self.fit_weight, 1))

    def indicators(self, block: int, addresses: Ints) -> Spread:
        mean = self.shares(block, addresses)
        variance = mean * (1 - mean)
        return Spread(mean, variance, np.sign(variance))

    def values(self, block: int, addresses: Ints) -> Spread:
        by_part = self._sweep(block, addresses, _stored_moments, merge_moments)
        stored = by_fit(by_part, self.design.folds.trains)[:, 1:]
        zeros = np.zeros_like(stored)
        zeros[..., COUNT] = self.fit_rows[:, None] - stored[..., COUNT]
        zeros[..., WEIGHT] = np.maximum(self.fit_weight[:, None] - stored[..., WEIGHT], 0)
        return spread_of(merge_moments(stored, zeros))

    def normalized(self, block: int, addresses: Ints, with_extent: bool) -> Spread:
        """Of counts times row factors, which differ from fit to fit."""
        sums = self._sweep(block, addresses, _scaled_sums, np.add)[1:] / self.fit_weight
        mean, square = sums[:, 0], sums[:, 1]
        variance = square - mean**2
        variance[variance <= _ROUNDING * square] = 0
        if not with_extent:
            return Spread(mean, variance, np.broadcast_to(np.nan, mean.shape))
        ranges = self._sweep(block, addresses, _ranges, _widest)[1:]
        low = np.where(self.occurrences(block, addresses) == self.fit_rows, ranges[:, 0], 0)
        return Spread(mean, variance, ranges[:, 1] - low)

    def _sweep(
        self,
        block: int,
        addresses: Ints,
        work: Callable[[Slab, Iterable[DesignChunk]], Floats],
        merge: Callable[[Floats, Floats], Floats],
    ) -> Floats:
        slab = Slab(block, addresses, self.design.address_space, self.design.folds.trains)
        return self.executor.reduce("scale-sparse", self.pieces, partial(work, slab), merge)


def _occurrences(weighted: bool, slab: Slab, pieces: Iterable[DesignChunk]) -> Floats:
    slots = slots_for(slab.addresses, slab.space)
    totals = np.zeros((len(slab.trains), slab.slots))
    for rows in map(DesignChunk.load, pieces):
        block, weight = rows.sparse[slab.block], or_empty(rows.weight if weighted else None)
        add_occurrences(block.starts, block.columns, slots, rows.part_starts, weight, totals)
    return totals


def _stored_moments(slab: Slab, pieces: Iterable[DesignChunk]) -> Floats:
    slots = slots_for(slab.addresses, slab.space)
    moments = no_moments(len(slab.trains), slab.slots)
    for rows in map(DesignChunk.load, pieces):
        block, weight = rows.sparse[slab.block], or_empty(rows.weight)
        add_sparse_moments(
            block.starts, block.columns, values_of(block), slots, rows.part_starts, weight, moments
        )
    return moments


def _scaled_sums(slab: Slab, pieces: Iterable[DesignChunk]) -> Floats:
    """(slots, 2, fits): the weighted sums of count times row factor, and of its square."""
    slots = slots_for(slab.addresses, slab.space)
    fits = slab.trains.shape[1]
    sums = lane_array(slab.slots, 2 * fits, np.float64)
    for piece in pieces:
        rows, factors = _with_training_factors(slab, piece)
        weighted = factors if rows.weight is None else factors * rows.weight[:, None]
        linear, square = np.zeros((2, len(factors), sums.shape[1]))
        linear[:, :fits], square[:, fits : 2 * fits] = weighted, weighted * factors
        block = rows.sparse[slab.block]
        add_quadratics(block.starts, block.columns, values_of(block), slots, linear, square, sums)
    return sums[:, : 2 * fits].reshape(-1, 2, fits)


def _ranges(slab: Slab, pieces: Iterable[DesignChunk]) -> Floats:
    slots = slots_for(slab.addresses, slab.space)
    ranges = np.zeros((slab.slots, 2, slab.trains.shape[1]))
    ranges[:, 0] = np.inf
    for piece in pieces:
        rows, factors = _with_training_factors(slab, piece)
        block = rows.sparse[slab.block]
        widen_ranges(block.starts, block.columns, values_of(block), slots, factors, ranges)
    return ranges


def _widest(a: Floats, b: Floats) -> Floats:
    return np.stack([np.minimum(a[:, 0], b[:, 0]), np.maximum(a[:, 1], b[:, 1])], axis=1)


def _with_training_factors(slab: Slab, piece: DesignChunk) -> tuple[FeatureRows, Floats]:
    """The rows, and their (rows, fits) factors with 0 where a fit does not train on a row."""
    assert piece.factors is not None
    rows = piece.load()
    trains = np.repeat(slab.trains, np.diff(rows.part_starts), axis=0)
    return rows, piece.factors.load()[str(slab.block)] * trains

"""What a task computes from its run of rows. All sums are in stored units, and simply add up."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from itertools import tee
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.design.blocks import Block, BlockReader, Features, Span, block_rows
from proxflow.design.response import Response
from proxflow.families.base import Columns, Rows
from proxflow.kernels.lanes import lane_array

_BUSY_FEATURES, _MOST_TERMS = 1024, 2048
"""Dense and so many sparse features move to float64 after so many terms; the rest have few."""


@dataclass(frozen=True)
class Additive:
    """A record of sums, which the results of two tasks join field by field."""

    def __add__(self, other: Self) -> Self:
        names = [field.name for field in fields(self)]
        return type(self)(*(getattr(self, name) + getattr(other, name) for name in names))


@dataclass(frozen=True)
class GradientSums(Additive):
    by_feature: Floats
    loss: Floats
    """As `kernels.pointwise` lays them out."""


class Accumulator:
    """X' R over blocks."""

    def __init__(self, size: int, like: Floats, features: Features) -> None:
        self._sums = lane_array(size, like.shape[1], like.dtype)
        self._busy = self._sums[: 1 + len(features.dense) + _BUSY_FEATURES]
        self._settled: Floats | None = None
        self._terms = 0

    def add(self, block: Block, by_row: Floats) -> None:
        if self._terms >= _MOST_TERMS:
            self._settle()
        block.add_transposed(by_row, self._sums)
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
    """All that travels to the workers for one pass. Columns are padded for the kernels."""

    features: Features
    weights: Floats
    """(features.size, columns)"""
    count: int
    fit_of_column: Ints
    columns: Columns
    response: Response
    most_rows: int

    @property
    def outputs(self) -> int:
        return self.columns.outputs

    def margins(self, spans: Iterable[Span]) -> Iterator[tuple[Block, Floats]]:
        reader, used = self._reader(), self._used_dense()
        for block in reader.blocks(spans):
            offset = self.response.offset(block.stored, block.run)
            yield block, block.margins(self.weights, used, offset, reader.margins)

    def margins_beside(
        self, other: Features, spans: Iterable[Span]
    ) -> Iterator[tuple[Block, Floats, Block]]:
        """The same, each with its rows of some other features."""
        rows = min(block_rows(part, len(self.fit_of_column)) for part in (self.features, other))
        alike = replace(self, most_rows=min(rows, self.most_rows))
        ours, theirs = tee(spans)
        beside = replace(alike, features=other)._reader().blocks(theirs)
        return ((*own, block) for own, block in zip(alike.margins(ours), beside, strict=True))

    def derive(self, block: Block, margins: Floats, second: bool, sums: Floats) -> Floats:
        """Overwrite `margins` with weighted first or second derivatives, and add to `sums`."""
        targets = self.response.targets(block.stored, block.run)
        self.response.family.derive(margins, targets, self.columns, second, sums)
        return margins

    def by_model(self, padded: Floats) -> Floats:
        """A float64 (rows, models, outputs) copy."""
        return np.array(padded[:, : self.count * self.outputs], np.float64).reshape(
            len(padded), self.count, self.outputs
        )

    def family_rows(self, block: Block, margins: Floats) -> tuple[Rows, Floats]:
        """With the rows' weights, (rows, models)."""
        targets = self.response.targets(block.stored, block.run)
        first = slice(0, self.count * self.outputs, self.outputs)
        shape, smoothing = self.columns.parameters[:, first, None].astype(np.float64)
        rows = Rows(targets.y[:, None, None], self.by_model(margins), shape, smoothing)
        return rows, self.columns.table[:, first][targets.stratum] * targets.weight[:, None]

    def losses(self, spans: Iterable[Span]) -> Floats:
        sums = self.columns.no_sums()
        for block, margins in self.margins(spans):
            self.derive(block, margins, False, sums)
        return sums

    def gradient(self, spans: Iterable[Span]) -> GradientSums:
        """X' (weighted derivatives)"""
        losses, sums = (
            self.columns.no_sums(),
            Accumulator(len(self.weights), self.weights, self.features),
        )
        for block, margins in self.margins(spans):
            sums.add(block, self.derive(block, margins, False, losses))
        return GradientSums(sums.total(), losses)

    def gradient_on(self, other: Features, spans: Iterable[Span]) -> Floats:
        """The same for other features, on which the models have no weight."""
        losses, sums = self.columns.no_sums(), Accumulator(other.size, self.weights, other)
        for block, margins, beside in self.margins_beside(other, spans):
            sums.add(beside, self.derive(block, margins, False, losses))
        return sums.total()

    def gram_product(self, spans: Iterable[Span]) -> Floats:
        """X'W X weights"""
        reader, sums = self._reader(), Accumulator(len(self.weights), self.weights, self.features)
        for block in reader.blocks(spans):
            product = block.margins(
                self.weights, slice(block.dense_rows.shape[0]), None, reader.margins
            )
            targets = self.response.targets(block.stored, block.run)
            product *= self.columns.table[targets.stratum] * targets.weight[:, None]
            sums.add(block, product)
        return sums.total()

    def _reader(self) -> BlockReader:
        return BlockReader(self.features, self.fit_of_column, self.weights.dtype, self.most_rows)

    def _used_dense(self) -> Ints | slice:
        """Sparse models skip most columns, where that saves more than gathering the rest costs."""
        dense = 1 + len(self.features.dense)
        used = np.flatnonzero(self.weights[:dense].any(axis=1))
        return used if len(used) < 0.6 * dense else slice(dense)

"""Stored rows as a task sees them: narrowed to some features and cut into cache-sized blocks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.chunks import Chunk
from proxflow.data.design import FeatureRows
from proxflow.data.records import unpack
from proxflow.data.table import Csr
from proxflow.design.cache import BlockCache
from proxflow.design.dense import DenseRows, HeldRows, MappedRows, StoredRows
from proxflow.kernels import products
from proxflow.kernels.lanes import lane_array

_BLOCK_CELLS = 1 << 19
_BLOCK_ROWS = (256, 16384)


@dataclass(frozen=True)
class Span:
    """Rows `first` to `last` of the chunk at `position` in a design."""

    position: int
    chunk: Chunk
    row_factors: Chunk | None
    first: int
    last: int

    @property
    def rows(self) -> int:
        return self.last - self.first

    def prefetch(self) -> None:
        if 2 * self.rows > self.chunk.rows:
            self.chunk.prefetch()

    def load(self) -> FeatureRows:
        return unpack(FeatureRows, self.chunk.load())

    def by_part(self) -> Iterator[tuple[int, Self]]:
        edges = np.clip(self.load().part_starts, self.first, self.last).tolist()
        for part in range(len(edges) - 1):
            if edges[part] < edges[part + 1]:
                yield part, replace(self, first=edges[part], last=edges[part + 1])


@dataclass(frozen=True)
class SparseRows:
    starts: Ints
    slots: Ints
    values: Floats
    factors: Floats | None
    """(rows, fits), where each fit scales the rows to unit length."""

    def column_factors(self, fit_of_column: Ints) -> Floats:
        if self.factors is None:
            return np.ones((1, len(fit_of_column)), self.values.dtype)
        out = np.empty((len(self.factors), len(fit_of_column)), self.values.dtype)
        products.spread_fits(self.factors, fit_of_column, out)
        return out


@dataclass(frozen=True)
class Block:
    dense_rows: DenseRows
    sparse: list[SparseRows]
    factors: list[Floats]
    """The `column_factors` of each of `sparse`."""
    stored: FeatureRows
    run: slice

    @property
    def dense(self) -> Floats:
        """(1 + dense features, rows), all at once."""
        return self.dense_rows.matrix

    def margins(
        self, weights: Floats, used: Ints | slice, offset: Floats | None, out: Floats
    ) -> Floats:
        """X weights + offset, in the first rows of `out`. Dense rows not `used` weigh nothing."""
        size, count = self.dense_rows.shape
        margins, base = out[:count], weights[:1]
        if size > 1 or not self.sparse:
            tiles = self.dense_rows.tiles(used)
            some, tile = next(tiles)
            base = np.matmul(tile.T, weights[some], out=margins)
            for some, tile in tiles:
                margins += tile.T @ weights[some]
        for rows, factors in zip(self.sparse, self.factors, strict=True):
            products.add_product(
                rows.starts, rows.slots, rows.values, factors, weights, base, margins
            )
            base = margins
        if offset is not None:
            margins += offset[:, None]
        return margins

    def add_transposed(self, by_row: Floats, out: Floats) -> None:
        """out += X' by_row"""
        for some, tile in self.dense_rows.tiles(slice(self.dense_rows.shape[0])):
            out[some] += np.dot(tile, by_row)
        self.add_sparse_transposed(by_row, out)

    def add_sparse_transposed(self, by_row: Floats, out: Floats) -> None:
        """out += X' by_row, over the sparse features."""
        for rows, factors in zip(self.sparse, self.factors, strict=True):
            products.add_transposed_product(
                rows.starts, rows.slots, rows.values, factors, by_row, out
            )

    def mapped(self, function: Callable[[Floats], Floats]) -> Self:
        """With each entry squared or made positive: `function` must respect products."""
        sparse = [replace(rows, values=function(rows.values)) for rows in self.sparse]
        factors = [function(factors) for factors in self.factors]
        dense = MappedRows(self.dense_rows, function)
        return replace(self, dense_rows=dense, sparse=sparse, factors=factors)

    def matrix(self, size: int, fit: int) -> Floats:
        """(rows, size) with its zeros written out, as one fit sees it."""
        count = self.dense.shape[1]
        matrix = np.zeros((count, size))
        matrix[:, : len(self.dense)] = self.dense.T
        for rows in self.sparse:
            row = np.arange(count).repeat(np.diff(rows.starts))
            factors = 1 if rows.factors is None else rows.factors[row, fit]
            matrix[row, rows.slots] = rows.values * factors
        return matrix

    def head(self, size: int, stride: int) -> Self:
        """Every `stride`-th row of the first `size` coordinates, in float64."""
        sparse = [
            SparseRows(
                *products.select_head(rows.starts, rows.slots, rows.values, size, stride),
                None if rows.factors is None else np.ascontiguousarray(rows.factors[::stride]),
            )
            for rows in self.sparse
        ]
        dense = np.ascontiguousarray(self.dense[:, ::stride], np.float64)
        return replace(self, dense_rows=HeldRows(dense), sparse=sparse, factors=[])


@dataclass(frozen=True)
class Features:
    """Which features to read. Coordinate 0 is the intercept; then come `dense` and `addresses`."""

    dense: Ints
    centres: Floats
    fill: Floats
    """The value of a missing call, for each of the variants with which `dense` ends."""
    addresses: Ints
    address_space: int
    cache: BlockCache | None = None

    @property
    def size(self) -> int:
        return 1 + len(self.dense) + len(self.addresses)


def block_rows(features: Features, columns: int) -> int:
    return int(np.clip(_BLOCK_CELLS // max(1 + len(features.dense), columns), *_BLOCK_ROWS))


@dataclass(frozen=True)
class _Narrowed:
    """Sparse rows of a chunk from `first` on, with no `values` where all are 1."""

    first: int
    starts: Ints
    slots: Ints
    values: Floats

    @property
    def nbytes(self) -> int:
        return self.starts.nbytes + self.slots.nbytes + self.values.nbytes


class BlockReader:
    """One task's buffers. A block is valid until the next one is read."""

    def __init__(self, features: Features, fit_of_column: Ints, dtype: Any, most_rows: int) -> None:
        self.features, self.fit_of_column, self.dtype = features, fit_of_column, dtype
        self.rows = min(block_rows(features, len(fit_of_column)), most_rows)
        self.margins = lane_array(self.rows, len(fit_of_column), dtype)
        self._dense = np.empty((1 + len(features.dense)) * self.rows, dtype)
        self._ones = np.ones(0, dtype)

    def blocks(self, spans: Iterable[Span]) -> Iterator[Block]:
        for span in spans:
            stored, factors = span.load(), span.row_factors.load() if span.row_factors else {}
            sources = stored.sparse if len(self.features.addresses) else ()
            cached = [self._cached(span, index, source) for index, source in enumerate(sources)]
            for first in range(span.first, span.last, self.rows):
                run = slice(first, min(first + self.rows, span.last))
                sparse = [
                    self._rows(kept or self._narrow(source, run), run, factors.get(str(index)))
                    for index, (source, kept) in enumerate(zip(sources, cached, strict=True))
                ]
                by_column = [rows.column_factors(self.fit_of_column) for rows in sparse]
                yield Block(self._read_dense(stored, run), sparse, by_column, stored, run)

    @cached_property
    def _slot_of(self) -> Ints:
        """By address. It is read at random, so it pays to keep it small."""
        features = self.features
        slot_of: Ints = np.zeros(
            features.address_space, np.uint16 if features.size < 1 << 16 else np.uint32
        )
        slot_of[features.addresses] = np.arange(1 + len(features.dense), features.size)
        return slot_of

    def _read_dense(self, stored: FeatureRows, run: slice) -> StoredRows:
        features = self.features
        return StoredRows(stored, run, features.dense, features.centres, features.fill, self._dense)

    def _cached(self, span: Span, index: int, source: Csr) -> _Narrowed | None:
        if self.features.cache is None:
            return None
        entries = int(source.starts[span.last] - source.starts[span.first])
        each = 4 + np.dtype(self.dtype).itemsize * (source.values is not None)
        return self.features.cache.get(
            (span.position, span.first, span.last, index, self.dtype),
            each * entries + 8 * span.rows,
            partial(self._narrow, source, slice(span.first, span.last)),
        )

    def _narrow(self, source: Csr, run: slice) -> _Narrowed:
        starts = source.starts[run.start : run.stop + 1]
        room = int(starts[-1] - starts[0]) + products.LOOKAHEAD
        kept, slots = np.empty(len(starts), np.int64), np.empty(room, np.uint32)
        values = np.empty(0 if source.values is None else room, self.dtype)
        products.select_sparse(
            starts, source.columns, source.values, self._slot_of, kept, slots, values
        )
        for array in (slots, values):
            array.resize(min(len(array), kept[-1] + products.LOOKAHEAD), refcheck=False)
        return _Narrowed(run.start, kept, slots, values)

    def _rows(self, narrowed: _Narrowed, run: slice, factors: Floats | None) -> SparseRows:
        starts = narrowed.starts[run.start - narrowed.first : run.stop - narrowed.first + 1]
        entries, count = slice(starts[0], starts[-1]), starts[-1] - starts[0]
        if not len(narrowed.values) and len(self._ones) < count:
            self._ones = np.ones(count + count // 4, self.dtype)
        return SparseRows(
            starts - starts[0],
            narrowed.slots[entries],
            narrowed.values[entries] if len(narrowed.values) else self._ones[:count],
            None if factors is None else factors[run],
        )

"""Stored rows as a task sees them: narrowed to some features and cut into cache-sized blocks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.chunks import Chunk
from proxflow.data.design import FeatureRows
from proxflow.data.records import unpack
from proxflow.data.table import Csr
from proxflow.engine.shelf import Shelf
from proxflow.kernels import products
from proxflow.kernels.lanes import lane_array
from proxflow.optim.losses import Targets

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
class Response:
    """How stored targets and weights become what a loss takes."""

    coding: Literal["residual", "value", "sign", "class"]
    """`residual` is y - offset - centre, taken in float64 so that a huge mean costs no digits."""
    centre: float = 0.0
    positive: int = 1
    weighted_classes: int = 1
    """Strata in each part: one for each class where classes have weights."""
    mean_weight: float = 1.0

    def targets(self, rows: FeatureRows, run: slice) -> Targets:
        edges = np.minimum(np.maximum(rows.part_starts, run.start), run.stop)
        stratum = (np.arange(len(edges) - 1) * self.weighted_classes).repeat(edges[1:] - edges[:-1])
        if self.weighted_classes > 1 and rows.label is not None:
            stratum += rows.label[run]
        if rows.weight is None:
            return Targets(self._y(rows, run), np.full(len(stratum), 1 / self.mean_weight), stratum)
        weight = np.divide(rows.weight[run], self.mean_weight, dtype=float)
        return Targets(self._y(rows, run), weight, stratum)

    def offset(self, rows: FeatureRows, run: slice) -> Floats | None:
        return None if rows.offset is None or self.coding == "residual" else rows.offset[run]

    def observed(self, rows: FeatureRows) -> Floats | Ints:
        """The stored column that holds the target."""
        column = rows.label if self.coding in ("sign", "class") else rows.y
        assert column is not None
        return column

    def _y(self, rows: FeatureRows, run: slice) -> Floats:
        observed = self.observed(rows)[run]
        if self.coding == "sign":
            return np.multiply(2 * observed - 1, 2 * self.positive - 1, dtype=np.float64)
        y: Floats = np.subtract(observed, self.centre, dtype=np.float64)
        return y - rows.offset[run] if self.coding == "residual" and rows.offset is not None else y


@dataclass(frozen=True)
class SparseRows:
    starts: Ints
    slots: Ints
    values: Floats
    factors: Floats | None
    """(rows, fits), where each fit scales the rows to unit length."""

    def lane_factors(self, fit_of_lane: Ints) -> Floats:
        if self.factors is None:
            return np.ones((1, len(fit_of_lane)), self.values.dtype)
        out = np.empty((len(self.factors), len(fit_of_lane)), self.values.dtype)
        products.spread_fits(self.factors, fit_of_lane, out)
        return out


@dataclass(frozen=True)
class Block:
    dense: Floats
    """(1 + dense features, rows): ones for the intercept, then the roughly centred columns."""
    sparse: list[SparseRows]
    factors: list[Floats]
    """The `lane_factors` of each of `sparse`."""
    stored: FeatureRows
    run: slice

    def margins(
        self, weights: Floats, used: Ints | slice, offset: Floats | None, out: Floats
    ) -> Floats:
        """X weights + offset, in the first rows of `out`. Dense rows not `used` weigh nothing."""
        margins = out[: self.dense.shape[1]]
        base = weights[:1]
        if len(self.dense) > 1 or not self.sparse:
            base = np.matmul(self.dense[used].T, weights[used], out=margins)
        for rows, factors in zip(self.sparse, self.factors, strict=True):
            products.add_product(
                rows.starts, rows.slots, rows.values, factors, weights, base, margins
            )
            base = margins
        if offset is not None:
            margins += offset[:, None]
        return margins

    def add_sparse_transposed(self, by_row: Floats, out: Floats) -> None:
        """out += X' by_row, over the sparse features."""
        for rows, factors in zip(self.sparse, self.factors, strict=True):
            products.add_transposed_product(
                rows.starts, rows.slots, rows.values, factors, by_row, out
            )

    def squared(self) -> Self:
        sparse = [replace(rows, values=np.square(rows.values)) for rows in self.sparse]
        factors = [np.square(factors) for factors in self.factors]
        return replace(self, dense=np.square(self.dense), sparse=sparse, factors=factors)

    def head(self, size: int, stride: int) -> Self:
        """Every `stride`-th row of the first `size` coefficient rows, in float64."""
        sparse = [
            SparseRows(
                *products.select_head(rows.starts, rows.slots, rows.values, size, stride),
                None if rows.factors is None else np.ascontiguousarray(rows.factors[::stride]),
            )
            for rows in self.sparse
        ]
        dense = np.ascontiguousarray(self.dense[:, ::stride], np.float64)
        return replace(self, dense=dense, sparse=sparse, factors=[])


@dataclass(frozen=True)
class Selection:
    """Coefficient row 0 is the intercept's; then come `dense`, then `addresses`."""

    dense: Ints
    centres: Floats
    addresses: Ints
    address_space: int
    shelf: Shelf | None = None

    @property
    def size(self) -> int:
        return 1 + len(self.dense) + len(self.addresses)


def block_rows(selection: Selection, lanes: int) -> int:
    return int(np.clip(_BLOCK_CELLS // max(1 + len(selection.dense), lanes), *_BLOCK_ROWS))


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

    def __init__(self, selection: Selection, fit_of_lane: Ints, dtype: Any, most_rows: int) -> None:
        self.selection, self.fit_of_lane, self.dtype = selection, fit_of_lane, dtype
        self.rows = min(block_rows(selection, len(fit_of_lane)), most_rows)
        self.margins = lane_array(self.rows, len(fit_of_lane), dtype)
        self._dense = np.empty((1 + len(selection.dense)) * self.rows, dtype)
        self._ones = np.ones(0, dtype)

    def blocks(self, spans: Iterable[Span]) -> Iterator[Block]:
        for span in spans:
            stored, factors = span.load(), span.row_factors.load() if span.row_factors else {}
            sources = stored.sparse if len(self.selection.addresses) else ()
            shelved = [self._shelved(span, index, source) for index, source in enumerate(sources)]
            for first in range(span.first, span.last, self.rows):
                run = slice(first, min(first + self.rows, span.last))
                sparse = [
                    self._rows(kept or self._narrow(source, run), run, factors.get(str(index)))
                    for index, (source, kept) in enumerate(zip(sources, shelved, strict=True))
                ]
                by_lane = [rows.lane_factors(self.fit_of_lane) for rows in sparse]
                yield Block(self._read_dense(stored, run), sparse, by_lane, stored, run)

    @cached_property
    def _slot_of(self) -> Ints:
        """By address. It is read at random, so it pays to keep it small."""
        selection = self.selection
        slot_of: Ints = np.zeros(
            selection.address_space, np.uint16 if selection.size < 1 << 16 else np.uint32
        )
        slot_of[selection.addresses] = np.arange(1 + len(selection.dense), selection.size)
        return slot_of

    def _read_dense(self, stored: FeatureRows, run: slice) -> Floats:
        selection = self.selection
        shape = 1 + len(selection.dense), run.stop - run.start
        dense = self._dense[: shape[0] * shape[1]].reshape(shape)
        products.select_dense(stored.dense, selection.dense, selection.centres, run.start, dense)
        return dense

    def _shelved(self, span: Span, index: int, source: Csr) -> _Narrowed | None:
        if self.selection.shelf is None:
            return None
        entries = int(source.starts[span.last] - source.starts[span.first])
        each = 4 + np.dtype(self.dtype).itemsize * (source.values is not None)
        return self.selection.shelf.get(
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

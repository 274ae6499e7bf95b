"""Tables of thousands of columns, whose numbers are handled as one array and never by column."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, filterfalse
from operator import eq
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxflow.arrays import Array, Floats, Ints, Mask
from proxflow.ingest.cells import Cells, Expected, Wanted, match_names, row_place
from proxflow.ingest.identifiers import searched
from proxflow.ingest.levels import cast_all, is_one_of, matches
from proxflow.ingest.limits import WIDE
from proxflow.ingest.looks import CODE
from proxflow.ingest.numbers import NO_NUMBER, read_numbers, sniff_decimal

_PLAIN_TYPES = {
    pa.type_for_alias(name).id
    for name in ("float32", "float64", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)))
}
_CELLS_AT_ONCE = 2**18
_SAMPLE_ROWS = 64
"""Enough to tell a row id from a category, which the first MiB of a wide file is not."""


@dataclass(frozen=True)
class Layout:
    """Where the wanted columns are among a block's."""

    features: Ints
    """The place of each numeric feature; -1 for one that is no column of plain numbers here."""
    apart: dict[str, int]
    """The wanted columns that are needed one by one."""

    @classmethod
    def of(cls, names: tuple[str, ...], wanted: Wanted) -> "Layout":
        if names not in wanted.layouts:
            wanted.layouts[names] = cls._find(names, wanted)
        layout: Layout = wanted.layouts[names]
        return layout

    @classmethod
    def _find(cls, names: tuple[str, ...], wanted: Wanted) -> "Layout":
        spelled = set(filterfalse(wanted.numbers.__contains__, wanted.names))
        if len(wanted.numbers) + len(spelled.intersection(wanted.features)) > len(wanted.features):
            spelled |= wanted.numbers.difference(wanted.features)  # Weights and the like.
        others = tuple(filter(spelled.__contains__, wanted.names))
        features = places(wanted.features, names)
        features[np.fromiter(map(spelled.__contains__, wanted.features), bool)] = -1
        pairs = zip(others, places(others, names).tolist(), strict=True)
        return cls(features, {name: place for name, place in pairs if place >= 0})

    def features_of(self, matrix: Array) -> Array:
        """(rows, features), without a copy where that is all of `matrix`."""
        whole = np.array_equal(self.features, np.arange(matrix.shape[1]))
        return matrix if whole else matrix.T[self.features].T


def places(wanted: Sequence[str], names: Sequence[str]) -> Ints:
    """The index of each of `wanted` in `names`, or -1."""
    asked = set(wanted)
    found = np.flatnonzero(np.fromiter(map(asked.__contains__, names), bool))
    if len(found) == len(wanted) and all(map(eq, wanted, map(names.__getitem__, found.tolist()))):
        return found  # The same order, as is usual, needs no table of every name.
    index = {names[place]: place for place in found.tolist()}
    return np.array([index.get(name, -1) for name in wanted], int)


def is_plain(types: Sequence[pa.DataType]) -> Mask:
    """Which columns `as_matrix` takes."""
    return np.array([kind.id in _PLAIN_TYPES for kind in types], bool)


def as_matrix(table: pa.Table) -> Floats:
    """(columns, rows), with NaN for null."""
    parts = [
        batch.to_tensor(null_to_nan=True, row_major=False).to_numpy().T
        for batch in table.to_batches()
        if batch.num_rows
    ]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


@dataclass(frozen=True)
class TextGrid:
    """Cells as written, row after row."""

    flat: pa.StringArray
    names: tuple[str, ...]
    place: Callable[[int], str]

    @property
    def count(self) -> int:
        return len(self.flat) // len(self.names)

    def cells(self, wanted: Wanted, decimal: str | None) -> Cells:
        """A feature with a cell that is no number goes by itself, to be examined and named."""
        layout = Layout.of(self.names, wanted)
        plain = np.zeros(len(self.names), bool)
        plain[layout.features[layout.features >= 0]] = True
        apart, matrix = list(layout.apart.values()), None
        if plain.any():
            values, unread = self.numbers(plain, wanted.missing, decimal)
            apart += np.flatnonzero(plain)[unread].tolist()
            rows = (np.cumsum(plain) - 1)[layout.features]
            matrix = values if np.array_equal(rows, np.arange(len(values))) else values[rows]
        return Cells(self.count, self.table(apart), self.place, decimal, matrix)

    def table(self, columns: Sequence[int] | Ints) -> pa.Table:
        starts, count = np.arange(self.count) * len(self.names), self.count
        stacked = self.flat.take(np.add.outer(np.asarray(columns, int), starts).ravel())
        arrays = [stacked.slice(k * count, count) for k in range(len(columns))]
        return pa.table(arrays, names=[self.names[j] for j in columns])

    def numbers(
        self, columns: Mask, missing: tuple[str, ...], decimal: str | None
    ) -> tuple[Floats, Mask]:
        """(those columns, rows), and which of them have a cell that is no number."""
        width, step = len(self.names), max(1, _CELLS_AT_ONCE // len(self.names))
        values = np.empty((columns.sum(), self.count))
        unread = np.zeros(len(values), bool)
        for start in range(0, self.count, step):
            part = self.flat.slice(start * width, step * width)
            text = part.filter(np.tile(columns, len(part) // width))
            numbers, bad = _read(text, missing, decimal)
            values[:, start : start + step] = numbers.reshape(-1, len(values)).T
            unread |= bad.reshape(-1, len(values)).any(axis=0)
        return values, unread


def _read(text: pa.Array, missing: tuple[str, ...], decimal: str | None) -> tuple[Floats, Mask]:
    """The numbers, and which cells are neither a number nor missing."""
    if decimal != ",":
        with suppress(pa.ArrowInvalid):
            return cast_all(text, pa.float64()).to_numpy(), np.zeros(len(text), bool)
    text = pc.utf8_trim_whitespace(text).cast(pa.large_string())
    present = ~is_one_of(text, (*NO_NUMBER, *missing))
    values = np.full(len(text), np.nan)
    values[present] = read_numbers(text.filter(present), decimal)
    return values, np.isnan(values) & present


class TextRows(Protocol):
    def cells(self, wanted: Wanted) -> Cells: ...

    def grid(self) -> TextGrid: ...


def text_sample(
    blocks: Iterator[TextRows],
    names: tuple[str, ...],
    expected: Expected,
    delimiter: str,
    categories: Collection[str] = (),
) -> Cells:
    """The first rows and their decimal mark. A wide table's plain numbers are left out."""
    if (block := next(blocks, None)) is None:
        nothing = pa.array([], pa.string())
        return Cells(0, pa.table(dict.fromkeys(names[:WIDE], nothing)), row_place("", 0))
    if len(names) < WIDE:
        cells = block.cells(Wanted(names))
        return replace(cells, decimal=sniff_decimal(cells, expected, delimiter))
    first, data = block.grid(), expected.data
    spread = np.linspace(0, len(names) - 1, WIDE // 4, dtype=int)
    decimal = sniff_decimal(
        Cells(first.count, first.table(spread), first.place), expected, delimiter
    )
    if expected.schema:  # The roles are known.
        return Cells(first.count, pa.table({}), first.place, decimal)
    stated = match_names([*filter(None, (data.target, data.time)), *data.categorical], names)
    kept = first.numbers(np.ones(len(names), bool), data.missing, decimal)[1]
    kept |= matches(first.flat, CODE).reshape(-1, len(names)).any(axis=0)
    kept[places((*searched(names), *stated.values(), *categories), names)] = True
    tables, count = [], 0
    for grid in chain([first], (block.grid() for block in blocks)):
        tables.append(grid.table(np.flatnonzero(kept)))
        count += grid.count
        if count >= _SAMPLE_ROWS or count * kept.sum() > _SAMPLE_ROWS * WIDE:
            break
    return Cells(count, pa.concat_tables(tables), first.place, decimal)

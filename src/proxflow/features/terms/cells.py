"""The combinations of levels and bins that a row can fall in: numbered, or hashed if many."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from math import prod
from typing import Literal

import numpy as np
import pyarrow as pa

from proxflow.arrays import Ints
from proxflow.data.table import Rows, Schema
from proxflow.features.batch import Batch, PerRow, combinations
from proxflow.features.formula import InexpressibleError
from proxflow.features.keys import KeySet
from proxflow.features.term import NO_PLACE
from proxflow.features.terms.bins import Bins
from proxflow.features.terms.category import Category
from proxflow.features.terms.hashed import HashedColumn
from proxflow.features.unhash import Mentions, Naming
from proxflow.kernels.hashing import hash_pairs

_ENTRIES_AT_ONCE = 2**19
"""Lists that are crossed can have many times the entries of their chunk."""


@dataclass(frozen=True)
class Grid:
    """Every combination has a cell. The last axis runs fastest."""

    axes: tuple[Category | Bins, ...]
    kind: Literal["grid"] = "grid"

    @property
    def shape(self) -> list[int]:
        return [axis.size for axis in self.axes]

    @property
    def size(self) -> int:
        return prod(self.shape)

    def find(self, batch: Batch) -> PerRow:
        first, *others = combinations([axis.per_row(batch) for axis in self.axes])
        cells = first.values
        for axis, other in zip(self.axes[1:], others, strict=True):
            absent = (cells | other.values) < 0
            cells = cells * axis.size + other.values
            cells[absent] = NO_PLACE
        return PerRow(cells, first.starts)

    def labels(self, cells: Ints, naming: Naming) -> list[list[str]]:
        """(axes, cells)"""
        return [
            spread(axis.names(distinct, naming), inverse)
            for axis, distinct, inverse in self._by_axis(cells)
        ]

    def pruned(self, cells: Ints) -> tuple["Grid", Ints]:
        axes, places = [], []
        for axis, distinct, inverse in self._by_axis(cells):
            smaller, moved = axis.pruned(distinct)
            axes.append(smaller)
            places.append(moved[inverse])
        grid = Grid(tuple(axes))
        return grid, np.ravel_multi_index(places, grid.shape)

    def is_sound(self, schema: Schema) -> bool:
        return _are_sound(self.axes, schema)

    def _by_axis(self, cells: Ints) -> Iterator[tuple[Category | Bins, Ints, Ints]]:
        """Each axis, its places in these cells, and which of those each cell has."""
        for axis, places in zip(self.axes, np.unravel_index(cells, self.shape), strict=True):
            yield axis, *np.unique(places, return_inverse=True)


@dataclass(frozen=True)
class HashedGrid:
    """A combination's hash comes from those of its levels, so its name is never built to encode it.

    Only the keys that training met have a cell.
    """

    axes: tuple[HashedColumn | Bins, ...]
    keys: KeySet
    kind: Literal["hashed_grid"] = "hashed_grid"

    @property
    def size(self) -> int:
        return len(self.keys)

    def find(self, batch: Batch) -> PerRow:
        hashes = self._hashes(batch)
        return PerRow(self.keys.find(hashes.values), hashes.starts)

    def occurring_hashes(self, batch: Batch) -> Iterator[Ints]:
        return (self._hashes(piece).values for piece in self._pieces(batch))

    def labels(self, cells: Ints, naming: Naming) -> list[list[str]]:
        """(axes, cells)"""
        return naming.most_frequent(self.keys.take(cells), partial(self._mentions, naming.schema))

    def pruned(self, cells: Ints) -> tuple["HashedGrid", Ints]:
        return HashedGrid(self.axes, self.keys.take(cells)), np.arange(len(cells))

    def is_sound(self, schema: Schema) -> bool:
        return _are_sound(self.axes, schema) and self.keys.is_sound()

    def _hashes(self, batch: Batch) -> PerRow:
        axes = combinations([axis.hashes(batch) for axis in self.axes])
        return PerRow(reduce(_joined, (axis.values for axis in axes)), axes[0].starts)

    def _pieces(self, batch: Batch) -> list[Batch]:
        return batch.split(min(entry_count(self, batch.rows) // _ENTRIES_AT_ONCE + 1, batch.count))

    def _mentions(self, schema: Schema, batch: Batch) -> Iterator[Mentions]:
        for piece in self._pieces(batch):
            yield Mentions(self._hashes(piece).values, partial(self._spell, schema, piece))

    def _spell(self, schema: Schema, batch: Batch, chosen: Ints) -> dict[str, pa.Array]:
        codes = combinations([axis.codes(batch) for axis in self.axes])
        return {
            str(a): axis.spell(batch, codes[a].values[chosen], schema)
            for a, axis in enumerate(self.axes)
        }


Cells = Grid | HashedGrid


def entry_count(cells: Cells, rows: Rows) -> int:
    """How many cells these rows fall in, repeats included."""
    columns = (rows.categorical[axis.column] for axis in cells.axes if not isinstance(axis, Bins))
    lengths = [np.diff(column.starts) for column in columns if column.starts is not None]
    return int(np.prod(lengths, axis=0).sum()) if lengths else rows.count


def columns_of(cells: Cells, schema: Schema) -> list[str]:
    return [
        schema.numeric[axis.columns[0]]
        if isinstance(axis, Bins)
        else schema.categorical[axis.column]
        for axis in cells.axes
    ]


def lists_error(subject: str) -> InexpressibleError:
    return InexpressibleError(subject, "has several levels a row", "Leave out the list column")


def spread(names: list[str], indices: Ints) -> list[str]:
    return [names[index] for index in indices.tolist()]


def _joined(first: Ints, second: Ints) -> Ints:
    hashes = np.empty(len(first), np.int64)
    hash_pairs(first.astype(np.int64, copy=False), second.astype(np.int64, copy=False), hashes)
    return hashes


def _are_sound(axes: tuple[Category | HashedColumn | Bins, ...], schema: Schema) -> bool:
    one_column_each = all(axis.width == 1 for axis in axes if isinstance(axis, Bins))
    return bool(axes) and one_column_each and all(axis.is_sound(schema) for axis in axes)

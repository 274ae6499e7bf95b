"""Some rows of a chunk, with the work on them that several terms share."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.compact import as_floats
from proxflow.data.spans import positions, starts_of
from proxflow.data.table import Csr, Rows
from proxflow.features.sparse import counted, take_rows


@dataclass(frozen=True)
class PerRow:
    """One value for each row, or, with `starts`, a list of them."""

    values: Ints
    starts: Ints | None = None

    def indicators(self) -> Csr:
        """The distinct values of each row, negative ones aside."""
        starts = np.arange(len(self.values) + 1) if self.starts is None else self.starts.copy()
        block = counted(starts, self.values.astype(np.int32))
        return Csr(block.starts, block.columns, None)


def combinations(columns: Sequence[PerRow]) -> list[PerRow]:
    """The columns with the same `starts`, listing each row's every combination of values."""
    done: list[Ints] = []
    starts: Ints | None = None
    for column in columns:
        if column.starts is None:
            done.append(column.values if starts is None else column.values.repeat(np.diff(starts)))
            continue
        lengths, so_far = np.diff(column.starts), 1 if starts is None else np.diff(starts)
        copies, first = lengths.repeat(so_far), column.starts[:-1].repeat(so_far)
        done = [values.repeat(copies) for values in done]
        done.append(column.values[positions(first, first + copies)])
        starts = starts_of(lengths * so_far)
    return [PerRow(values, starts) for values in done]


class Batch:
    """Rows `order` of a chunk, in that order."""

    def __init__(
        self, rows: Rows, order: Ints | None = None, lookups: dict[Hashable, Ints] | None = None
    ) -> None:
        self.rows = rows
        self.order = np.arange(rows.count) if order is None else order
        self.count = len(self.order)
        self._run: slice | None = None
        if order is None:
            self._run = slice(0, rows.count)
        elif self.count and (order[1:] - order[:-1] == 1).all():
            self._run = slice(order[0], order[-1] + 1)
        self._lookups = {} if lookups is None else lookups
        self._numeric: Floats | None = None
        self._libsvm: Csr | None = None

    def split(self, count: int) -> list["Batch"]:
        if count <= 1:
            return [self]
        return [Batch(self.rows, part, self._lookups) for part in np.array_split(self.order, count)]

    def numbers(self, columns: Ints) -> Floats:
        """(columns, rows), for `columns` that rise strictly. It may be a view of the chunk."""
        if self._numeric is None:
            numeric = self.rows.numeric
            own = numeric[:, self._run] if self._run else numeric.take(self.order, 1)
            self._numeric = as_floats(own)
        return select(self._numeric, columns)

    def codes(self, column: int) -> PerRow:
        """Of a categorical column: indices into the chunk's own levels, or -1."""
        coded = self.rows.categorical[column]
        if coded.starts is None:
            return PerRow(coded.codes[self._run or self.order])
        lists = take_rows(Csr(coded.starts, coded.codes, None), self.order)
        return PerRow(lists.columns, lists.starts)

    def by_level(self, column: int, lookup: Callable[..., Ints], *arguments: int) -> PerRow:
        """`lookup(levels, *arguments)` gives a value for each of the chunk's levels, and then one
        for a missing level. It is called once for the chunk, however that is split."""
        key = column, lookup, arguments
        if key not in self._lookups:
            self._lookups[key] = lookup(self.rows.categorical[column].levels, *arguments)
        codes = self.codes(column)
        return PerRow(self._lookups[key].take(codes.values), codes.starts)

    def libsvm(self) -> Csr:
        if self._libsvm is None:
            block, is_whole = self.rows.sparse, self._run and self.count == self.rows.count
            assert block is not None
            self._libsvm = block if is_whole else take_rows(block, self.order)
        return self._libsvm


def select(numeric: Floats, columns: Ints) -> Floats:
    """With no copy if they are all wanted."""
    return numeric if len(columns) == len(numeric) else numeric.take(columns, 0)

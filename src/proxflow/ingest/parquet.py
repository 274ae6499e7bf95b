"""Parquet files. Workers read whole row groups; the driver streams those that are too large."""

import base64
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress, filterfalse

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from proxflow.arrays import Floats
from proxflow.errors import ProxflowError
from proxflow.ingest.arrays import MatrixBlock
from proxflow.ingest.cells import Cells, Expected, RawBlock, Wanted, row_place
from proxflow.ingest.identifiers import searched
from proxflow.ingest.levels import as_ordered, is_number
from proxflow.ingest.limits import MIB, SAMPLE_BYTES, WIDE
from proxflow.ingest.sources import Source
from proxflow.ingest.wide import as_matrix, is_plain

_SAMPLE_ROWS = 10_000
_OVERSIZE = 4
"""Stored values do not grow as text does, so a row group may exceed the block size by this much."""


@dataclass(frozen=True)
class _File:
    source: Source
    stored: dict[str, str]
    """Column name -> its name in the file."""

    def cells(self, table: pa.Table, names: tuple[str, ...], first_row: int) -> Cells:
        stored = [self.stored[name] for name in names]
        table = table if table.column_names == stored else table.select(stored)
        table = table if stored == list(names) else table.rename_columns(names)
        return Cells(table.num_rows, table, row_place(self.source.name, first_row))

    def columns(self, names: tuple[str, ...]) -> list[str] | None:
        """None for all of them, which is quicker on wide data."""
        columns = [self.stored[name] for name in names]
        return None if len(columns) == len(self.stored) else columns


@dataclass(frozen=True)
class _RowGroups:
    file: _File
    groups: range
    first_row: int

    def cells(self, wanted: Wanted) -> Cells:
        source = self.file.source
        with _open(source, _footer(source) if source.version else None) as parquet:
            columns = self.file.columns(wanted.names)
            table = parquet.read_row_groups(self.groups, columns, use_threads=False)
        return self.file.cells(table, wanted.names, self.first_row)


@dataclass(frozen=True)
class _Batch:
    file: _File
    table: pa.Table
    first_row: int

    def cells(self, wanted: Wanted) -> Cells:
        return self.file.cells(self.table, wanted.names, self.first_row)


class ParquetReader:
    def __init__(self, source: Source, expected: Expected) -> None:
        with _open(source, None) as parquet:
            self.footer, schema = parquet.metadata, parquet.schema_arrow
        self.names, self.types = expected.rename(schema.names, source.name), schema.types
        expected.check(self.names, source.name)
        self.file = _File(source, dict(zip(self.names, schema.names, strict=True)))
        self.categories = {self.names[place] for place in _saved_as_categories(self.footer)}

    def sample(self) -> Cells:
        numbers = {
            name for name, kind in zip(self.names, self.types, strict=True) if is_number(kind)
        }
        numbers.difference_update(searched(self.names), self.categories)
        names = tuple(name for name in self.names if name not in numbers)
        head = self._head(names, _SAMPLE_ROWS)
        if b"pandas" in (self.footer.metadata or {}):
            columns = zip(names, head.table.columns, strict=True)
            head = replace(head, table=pa.table({name: as_ordered(c) for name, c in columns}))
        return head.with_categories(self.categories)

    def blocks(self, size: int) -> Iterator[RawBlock]:
        row_bytes = self._row_bytes()
        plain = np.flatnonzero(is_plain(self.types)).tolist()
        if len(plain) >= WIDE:
            return self._matrices(plain, max(1, int(2 * size / row_bytes)), size)
        return self._row_groups(row_bytes, size)

    def _matrices(self, plain: list[int], step: int, size: int) -> Iterator[MatrixBlock]:
        """A few rows of every column at a time would cost an object for each column and block."""
        first_row = 0
        with _open(self.file.source, self.footer) as parquet:
            for group in range(self.footer.num_row_groups):
                if not (rows := self.footer.row_group(group).num_rows):
                    continue
                matrix, exact = self._matrix(parquet, group, plain, size)
                names, types = zip(*((self.names[j], self.types[j]) for j in exact), strict=True)
                others = tuple(filterfalse(set(names).__contains__, self.names))
                stored = [self.file.stored[name] for name in others]
                rest = parquet.read_row_group(group, stored).select(stored).columns
                for start in range(0, rows, step):
                    part = np.array(matrix[: len(names), start : start + step]).T
                    beside = {
                        n: c.take(np.arange(len(part)) + start)
                        for n, c in zip(others, rest, strict=True)
                    }
                    yield MatrixBlock(part, names, beside, self.file.source.name, first_row, types)
                    first_row += len(part)

    def _matrix(
        self, parquet: pq.ParquetFile, group: int, plain: list[int], size: int
    ) -> tuple[Floats, list[int]]:
        """(columns, rows), and which of `plain` it holds: all but those of very long integers."""
        rows, kinds = self.footer.row_group(group).num_rows, {self.types[j] for j in plain}
        narrow = all(kind == pa.float32() or kind.bit_width <= 16 for kind in kinds)
        kind, shape = np.float32 if narrow else np.float64, (len(plain), rows)
        if 8 * rows * len(plain) <= _OVERSIZE * size:
            matrix: Floats = np.empty(shape, kind)
        else:
            with tempfile.TemporaryFile() as file:
                matrix = np.memmap(file, kind, "w+", shape=shape)
        step, exact = max(1, min(WIDE, size // (8 * rows))), list[int]()
        for start in range(0, len(plain), step):
            slab = plain[start : start + step]
            stored = [self.file.stored[self.names[j]] for j in slab]
            values = as_matrix(parquet.read_row_group(group, stored).select(stored))
            kept = np.array([not pa.types.is_integer(self.types[j]) for j in slab])
            kept[~kept] = ~(np.abs(values[~kept]) >= 2**53).any(axis=1)
            matrix[len(exact) : len(exact) + kept.sum()] = values if kept.all() else values[kept]
            exact += compress(slab, kept)
        return matrix, exact

    def _row_groups(self, row_bytes: float, size: int) -> Iterator[RawBlock]:
        start = first_row = rows = 0
        for index in range(self.footer.num_row_groups):
            group = self.footer.row_group(index)
            each = max(row_bytes, group.total_byte_size / max(1, group.num_rows))
            oversize = group.num_rows * each > _OVERSIZE * size
            if rows and (oversize or (rows + group.num_rows) * each > size):
                yield _RowGroups(self.file, range(start, index), first_row)
                start, first_row, rows = index, first_row + rows, 0
            if oversize:
                yield from self._batches(index, max(1, int(2 * size / each)), first_row)
                start, first_row = index + 1, first_row + group.num_rows
            else:
                rows += group.num_rows
        if rows:
            yield _RowGroups(self.file, range(start, self.footer.num_row_groups), first_row)

    def _batches(self, group: int, rows: int, first_row: int) -> Iterator[_Batch]:
        with _open(self.file.source, self.footer) as parquet:
            for batch in parquet.iter_batches(rows, [group], use_threads=False):
                yield _Batch(self.file, pa.Table.from_batches([batch]), first_row)
                first_row += batch.num_rows

    def _row_bytes(self) -> float:
        """Once decoded. The footer's sizes understate columns of repeated values."""
        widths = {
            kind: kind.bit_width / 8
            for kind in set(self.types)
            if pa.types.is_primitive(kind) and not pa.types.is_null(kind)
        }
        varying = tuple(
            n for n, kind in zip(self.names, self.types, strict=True) if kind not in widths
        )
        head = self._head(varying, 100)
        fixed = sum(max(4, widths.get(kind, 0)) for kind in self.types)
        return float(1 + fixed + head.table.nbytes / max(1, head.count))

    def _head(self, names: tuple[str, ...], rows: int) -> Cells:
        columns = [self.file.stored[name] for name in names]
        if not names:
            count = min(rows, self.footer.num_rows)
            return Cells(count, pa.table({}), row_place(self.file.source.name, 0))
        with _open(self.file.source, self.footer) as parquet:
            batches, size = [], 0
            for batch in parquet.iter_batches(min(rows, 500), columns=columns, use_threads=False):
                batches.append(batch)
                size += batch.nbytes
                if size > SAMPLE_BYTES or sum(map(len, batches)) >= rows:
                    break
            table = (
                pa.Table.from_batches(batches) if batches else parquet.schema_arrow.empty_table()
            )
        return self.file.cells(table, names, 0)


def _saved_as_categories(footer: pq.FileMetaData) -> list[int]:
    """The places of such columns. Arrow restores only categories of text by itself."""
    saved = (footer.metadata or {}).get(b"ARROW:schema")
    types = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(saved))).types if saved else ()
    return [place for place, kind in enumerate(types) if isinstance(kind, pa.DictionaryType)]


@contextmanager
def _open(source: Source, footer: pq.FileMetaData | None) -> Iterator[pq.ParquetFile]:
    with ExitStack() as stack:
        where = source.local or stack.enter_context(source.open(seekable=True))
        try:
            yield stack.enter_context(
                pq.ParquetFile(
                    where,
                    metadata=footer,
                    buffer_size=MIB // 16,
                    pre_buffer=False,
                    # Spark's INT96 dates run to the year 9999, and nanoseconds end in 2262.
                    coerce_int96_timestamp_unit="us",
                    page_checksum_verification=True,
                )
            )
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if not source.local and not isinstance(error, pa.ArrowException):
                raise
            reason = str(error).splitlines()[0]
            raise ProxflowError(f"{source.name} cannot be read as Parquet: {reason}") from None


@lru_cache(maxsize=2)
def _footer(source: Source) -> pq.FileMetaData:
    """It lists every row group, so parsing it again for each would take quadratic time."""
    with _open(source, None) as parquet:
        return parquet.metadata

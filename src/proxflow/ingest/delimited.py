"""CSV and its kin. The driver cuts blocks at record ends, and Arrow parses them on the workers."""

import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from proxflow.arrays import Mask
from proxflow.errors import ProxflowError
from proxflow.ingest.cells import Cells, Expected, Wanted
from proxflow.ingest.dialect import Dialect, sniff
from proxflow.ingest.footers import Footers
from proxflow.ingest.header import HEADER_PADDING, bare, repeats
from proxflow.ingest.levels import as_mask, is_one_of, is_text
from proxflow.ingest.limits import MIB, SAMPLE_BYTES, WIDE
from proxflow.ingest.numbers import NO_NUMBER
from proxflow.ingest.quotes import Quoting, Record
from proxflow.ingest.sources import Source
from proxflow.ingest.streams import TextBlock, read_head, text_blocks
from proxflow.ingest.wide import TextGrid, text_sample


class DelimitedReader:
    def __init__(self, source: Source, expected: Expected, quoting: Quoting | None = None) -> None:
        self.source, self.encoding = source, expected.data.encoding
        self.dialect, rows = sniff(read_head(source, self.encoding), expected, quoting)
        self.names = self.dialect.names
        expected.check(self.names, source.name)
        self.footers = Footers(self.dialect, rows, source.name)
        with closing(self.footers.removed(self._text(SAMPLE_BYTES), self._columns)) as texts:
            blocks = (DelimitedBlock(text, self.dialect, None) for text in texts)
            self._sample = text_sample(blocks, self.names, expected, self.dialect.quoting.delimiter)

    def sample(self) -> Cells:
        return self._sample

    def blocks(self, size: int) -> Iterator["DelimitedBlock"]:
        for text in self.footers.removed(self._text(size), self._columns):
            yield DelimitedBlock(text, self.dialect, self._sample.decimal)
        for remark in self.footers.remarks():
            logging.getLogger("proxflow").warning("%s", remark)

    def _columns(self, names: tuple[str, ...]) -> Iterator[pa.Table]:
        for text in self.footers.removed(self._text(SAMPLE_BYTES)):
            yield DelimitedBlock(text, self.dialect, None).cells(Wanted(names)).table.select(names)

    def _text(self, size: int) -> Generator[TextBlock, None, None]:
        quoting = self.dialect.quoting
        return text_blocks(
            self.source,
            self.encoding,
            size,
            quoting.after_last_record,
            skip=self.dialect.skip,
            first_line=self.dialect.first_line,
            newline=quoting.newline,
        )


@dataclass(frozen=True)
class DelimitedBlock:
    text: TextBlock
    dialect: Dialect
    decimal: str | None

    def cells(self, wanted: Wanted) -> Cells:
        if len(self.dialect.names) >= WIDE:
            return self.grid(wanted.keep_empty_rows).cells(wanted, self.decimal)
        return self._tidied()._cells(wanted)

    def grid(self, keep_empty_rows: bool = False) -> TextGrid:
        block = self._tidied()
        block.text.decode()
        rows = block._split_lines()
        if rows is None:
            block._check_quotes()
            rows = [block._checked(record) for record in block._records(keep_empty_rows)]
        flat = rows[0] if len(rows) == 1 else pa.chunked_array(rows, pa.string()).combine_chunks()
        return TextGrid(flat, self.dialect.names, block._places(keep_empty_rows))

    def _tidied(self) -> "DelimitedBlock":
        dialect = replace(self.dialect, quoting=self.dialect.quoting.settled_by(self.text.data))
        data = dialect.quoting.tidy(dialect.without_comments(self.text.data))
        return DelimitedBlock(replace(self.text, data=data), dialect, self.decimal)

    def _cells(self, wanted: Wanted) -> Cells:
        """Arrow converts clean numbers itself. Anything else is read again as text."""
        try:
            table = self._parse(wanted, MIB)
            clean = not self._no_data(table, wanted).any()
        except pa.ArrowInvalid:
            clean = False
        if not clean:
            table = self._parse_as_text(wanted)
        if table.num_rows != self.text.lines or self._ends_in_quote():
            self._check_quotes()
        return Cells(table.num_rows, table, self._places(wanted.keep_empty_rows), self.decimal)

    def _places(self, keep_empty_rows: bool) -> Callable[[int], str]:
        def place(row: int) -> str:
            record = next(islice(self._records(keep_empty_rows), row, None))
            return f"{self.text.name}, line {self.text.first_line + record.lines.start}"

        return place

    def _split_lines(self) -> list[pa.Array] | None:
        """The cells, if every line is plainly a row of data and quotes only wrap whole cells."""
        data, quoting = self.text.data, self.dialect.quoting
        lines = pa.array(filter(None, data.splitlines()), pa.string())
        rows = pc.split_pattern(lines, quoting.delimiter)
        doubtful = {"", *map(bare, self.dialect.header[:1])}
        width = len(self.dialect.names)
        plain = all(len(r) == width and bare(r[0].as_py()).strip() not in doubtful for r in rows)
        if quoting.escape or not plain:
            return None
        cells, quote = rows.flatten(), quoting.quote
        if not quote or not quoting.occurs_in(data):
            return [cells]
        opened = cells.filter(pc.starts_with(cells, quote))
        closed = as_mask(pc.ends_with(opened, quote)) & ~is_one_of(opened, (quote,))
        is_simple = closed.all() and 2 * len(opened) == data.count(quote.encode())
        return [pc.ascii_trim(cells, quote)] if is_simple else None

    def _checked(self, record: Record) -> pa.Array:
        if len(record.cells) != len(self.dialect.names):
            raise self._ragged(record)
        return pa.array(record.cells, pa.string())

    def _parse(self, wanted: Wanted, batch_bytes: int, *, lenient: bool = False) -> pa.Table:
        quoting = self.dialect.quoting
        types = {n: pa.float64() if n in wanted.numbers else pa.string() for n in wanted.names}
        return pyarrow.csv.read_csv(
            pa.BufferReader(self.text.data or b"\n"),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=batch_bytes, column_names=self.dialect.names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=quoting.delimiter,
                quote_char=quoting.quote or False,
                escape_char=quoting.escape or False,
                newlines_in_values=quoting.escapes_separators or quoting.occurs_in(self.text.data),
                invalid_row_handler=self._skip_if_blank if lenient else None,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=wanted.names,
                null_values=[*NO_NUMBER, *wanted.missing],
                decimal_point=self.decimal or ".",
            ),
        )

    def _parse_as_text(self, wanted: Wanted) -> pa.Table:
        self.text.decode()
        try:
            table = self._parse(Wanted(self.dialect.names), len(self.text.data) + 1, lenient=True)
        except pa.ArrowInvalid as error:
            self._check_quotes()
            width = len(self.dialect.names)
            ragged = next((r for r in self._records(False) if len(r.cells) != width), None)
            raise self._ragged(ragged) if ragged else self.text.error(0, str(error)) from None
        no_data = self._no_data(table, wanted)
        return (table.filter(~no_data) if no_data.any() else table).select(wanted.names)

    def _no_data(self, table: pa.Table, wanted: Wanted) -> Mask:
        """Empty rows and repeated headers, as far as these columns show."""
        header = dict(zip(self.dialect.names, map(bare, self.dialect.header), strict=False))

        def is_header(name: str, column: pa.ChunkedArray) -> Mask:
            if not header or not is_text(column.type):
                return np.zeros(len(column), bool)
            return as_mask(pc.equal(pc.utf8_trim(column, HEADER_PADDING), header.get(name, "")))

        repeated = _in_every_column(table, is_header)
        return repeated if wanted.keep_empty_rows else repeated | _in_every_column(table, _is_empty)

    def _skip_if_blank(self, row: pyarrow.csv.InvalidRow) -> str:
        blank = not row.text.replace(self.dialect.quoting.delimiter, "").strip(' \t\r\n"\x1a')
        return "skip" if blank else "error"

    def _records(self, keep_empty_rows: bool) -> Iterator[Record]:
        for record in self.dialect.quoting.records(self.text.data):
            kept = keep_empty_rows and len(record.cells) == len(self.dialect.names)
            if (kept or not record.is_blank) and not repeats(record, self.dialect.header):
                yield record

    def _ragged(self, record: Record) -> ProxflowError:
        return self.text.error(
            record.lines.start,
            f"expected {len(self.dialect.names)} cells and found {len(record.cells)}. Mend or "
            "remove the row. If the file is read wrongly, set data.delimiter, data.quote or "
            "data.escape.",
        )

    def _ends_in_quote(self) -> bool:
        """A quote that opens on the last line swallows no other, so the count of rows is right."""
        data, quoting = self.text.data, self.dialect.quoting
        last_line = data[data.rfind(quoting.newline, 0, len(data) - 1) + 1 :]
        return quoting.first_unclosed(last_line) is not None

    def _check_quotes(self) -> None:
        quoting = self.dialect.quoting
        position = quoting.first_unclosed(self.text.data)
        if position is not None:
            raise self.text.error(
                self.text.data.count(quoting.newline, 0, position),
                "a quote opens here and is not closed. "
                "Close it, or set data.quote to none if quotes are plain text in this file.",
            )


def _is_empty(_: str, column: pa.ChunkedArray) -> Mask:
    if is_text(column.type):
        return as_mask(pc.equal(pc.ascii_ltrim_whitespace(column), ""))
    return as_mask(column.is_null())


def _in_every_column(table: pa.Table, test: Callable[[str, pa.ChunkedArray], Mask]) -> Mask:
    rows = np.ones(table.num_rows, bool)
    for name, column in zip(table.column_names, table.itercolumns(), strict=True):
        rows &= test(name, column)
        if not rows.any():
            break
    return rows

"""Lines at the ends of a table that are no data: notes below it, and rows of totals."""

import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxflow.arrays import Floats, Mask
from proxflow.errors import ProxflowError
from proxflow.ingest.cells import quoted
from proxflow.ingest.dialect import Dialect, is_rule, outer_columns
from proxflow.ingest.numbers import read_numbers
from proxflow.ingest.quotes import Record
from proxflow.ingest.streams import TextBlock

_TAIL_BYTES = 2**13
_HEAD_ROWS, _TAIL_ROWS = 32, 100
_LAST_ROWS = 6
"""A total may have a mean, a count and the like below it."""
_COLUMNS_AT_EACH_END = 4
_COUNT = re.compile(
    r"(?i)\W*(\d[\d,.]* (rows?|records?|lines?)\b(\(s\))?( \w+){0,3}"
    r"|(\w+ ){0,2}(rows|records|lines|count|trailer)( \w+)?\W+\d[\d,.]*)\W*"
)
_NOTE = re.compile(
    r"(?i)\s*\*|\W*((eof|end)\W*$|trailer\b|(sources?|notes?) ?:|end of (file|report|data)"
    r"|(generated|exported|printed|last updated)( on| at| by| from|:)|copyright|©)"
)
_TOTAL = re.compile(
    r"(?i)\W*(\w+ ){0,2}((sub|grand)?-?tota+l[eis]?|totaux|sum|\w*summe|somme|suma|\w*gesamt\w*"
    r"|итого|всего|[合总總小][计計]|합계)(\W+\w+){0,2}\W*"
)
_STATISTIC = re.compile(
    r"(?i)\W*(mean|average|avg|median|min(imum)?|max(imum)?|count|std|sd|st\w*\.? ?dev\w*)\W*"
)

ColumnReader = Callable[[tuple[str, ...]], Iterable[pa.Table]]
"""Reads some columns of the whole file, as text."""


class Footers:
    """Judges the first and last lines by the rows around them, and by the columns' sums."""

    def __init__(self, dialect: Dialect, rows: list[Record], where: str) -> None:
        self.dialect, self.where = dialect, where
        self.width = width = len(dialect.names)
        self.seen = outer_columns(width)
        full = [row for row in rows[:_HEAD_ROWS] if len(row.cells) == width]
        self.head = [self._narrowed(row, row.lines.start + 1) for row in full]
        numeric = [self.seen.index(place) for place in dialect.numeric]
        self.numeric = sorted({*numeric[:_COLUMNS_AT_EACH_END], *numeric[-_COLUMNS_AT_EACH_END:]})
        self.first_words = max((len(row.cells[0].split()) for row in self.head[:-1]), default=0)
        self.top: list[Record] | None = None
        self.notes: list[Record] | None = None
        self.totals: list[Record] | None = None

    def removed(
        self, blocks: Iterable[TextBlock], columns: ColumnReader | None = None
    ) -> Generator[TextBlock, None, None]:
        """The same blocks, with those lines made empty. Totals stay unless `columns` is given.

        It is called only if a row looks like a total.
        """
        if columns and self.top is None:
            self.top = self._totals(self.head[:1], self.head, columns)
        held: deque[TextBlock] = deque()
        size = 0
        for block in blocks:
            held.append(block)
            size += len(block.data)
            while size - len(held[0].data) >= _TAIL_BYTES:
                size -= len(held[0].data)
                yield self._without(held.popleft(), self.top or [])
        if held and (self.notes is None or (columns and self.totals is None)):
            self._judge(self._tail(held), columns)
        skipped = (self.notes or []) + (self.top or []) + (self.totals or [])
        yield from (self._without(block, skipped) for block in held)

    def remarks(self) -> Iterator[str]:
        totals = (self.top or []) + (self.totals or [])
        for rows, kind in ((totals, "a summary of the other rows"), (self.notes, "a footer")):
            for row in rows or ():
                text = quoted(self.dialect.quoting.delimiter.join(row.cells))
                yield f"{self.where}, line {row.lines.start}: skipped {kind}, {text}."

    def _tail(self, held: deque[TextBlock]) -> list[Record]:
        data, quoting = b"".join(block.data for block in held), self.dialect.quoting
        start = quoting.after_last_record(data[: max(0, len(data) - _TAIL_BYTES)])
        line = held[0].first_line + data.count(quoting.newline, 0, start)
        data = self.dialect.without_comments(data[start:])
        quoting, rows = quoting.settled_by(data), []
        if quoting.first_unclosed(data) is None:  # Else the parser names the line.
            lines = data.splitlines(keepends=True)
            ends = list(
                accumulate((text.endswith(quoting.newline) for text in lines), initial=line)
            )
            for row in deque(quoting.records(data), _TAIL_ROWS):
                span = range(ends[row.lines.start], ends[row.lines.stop - 1] + 1)
                rows += [] if row.is_blank else [Record(row.cells, span)]
        return rows

    def _judge(self, rows: list[Record], columns: ColumnReader | None) -> None:
        end = len(rows)
        while end > 1 and not self._is_like_a_row(rows[end - 1]):
            end -= 1
        # The footer starts at the first line that shows itself, and takes those below it along.
        end = next((i for i in range(end, len(rows)) if self._starts_footer(rows, i)), len(rows))
        rules = [row for row in rows[:end][-_LAST_ROWS:] if is_rule(row) and self.width > 1]
        self.notes, rows = rules + rows[end:], [row for row in rows[:end] if row not in rules]
        if columns:
            dropped = [row.lines.start for row in self.top or ()]
            full = [row for row in rows if len(row.cells) == self.width]
            tail = [self._narrowed(r, r.lines.start) for r in full if r.lines.start not in dropped]
            below = tail[0].lines.start if tail else 0
            above = [row for row in self.head[len(dropped) :] if row.lines.start < below]
            last = [row for row in tail[-_LAST_ROWS:] if _label(row)]
            last += [row for row in tail[-_LAST_ROWS:] if not _label(row)][-1:]
            self.totals = self._totals(last, above + tail, columns)

    def _is_like_a_row(self, row: Record) -> bool:
        """A note has words, and no number where the rows have theirs."""
        text, is_full = _text(row), len(row.cells) == self.width
        if self.width == 1:
            return True
        if _COUNT.fullmatch(text) or is_rule(row):
            return False
        if not is_full and (_NOTE.match(text) or _TOTAL.fullmatch(row.cells[0])):
            return False
        if not any(map(str.isalpha, text)) or (is_full and row.filled > 1 and not self.numeric):
            return True
        numbers = self.dialect.numbers_in(row)
        if self.dialect.quoting.delimiter == " ":  # A sentence may have a year in it.
            return 2 * numbers >= max(1, len(self.dialect.numeric))
        return numbers > 0

    def _starts_footer(self, rows: list[Record], index: int) -> bool:
        """A last row that was cut short must stay an error, so a note needs a sign of its own."""
        row, first = rows[index], rows[index].cells[0]
        gaps = [
            b.lines.start > a.lines.stop for a, b in pairwise(rows[max(0, index - 2) : index + 1])
        ]
        is_apart = gaps in ([True], [False, True])  # Not if blank lines part all rows.
        is_prose = 0 < self.first_words <= 3 and len(first.split()) > self.first_words + 1
        is_misfit = 0 in self.dialect.numeric and any(map(str.isalpha, first))
        if len(row.cells) != self.width or self.dialect.quoting.aligned:
            worded = (
                _COUNT.fullmatch(_text(row)) or _NOTE.match(_text(row)) or _TOTAL.fullmatch(first)
            )
            return bool(is_apart or is_prose or is_misfit or worded or is_rule(row))
        if self.dialect.numbers_in(row) or (row.filled > 1 and not self.numeric):
            return is_apart or is_misfit or ":" in first
        if _NOTE.match(_text(row)) or _COUNT.fullmatch(_text(row)):
            return True
        return row.filled == 1 and (is_apart or is_prose or (is_misfit and " " in first.strip()))

    def _totals(
        self, candidates: list[Record], rows: list[Record], columns: ColumnReader
    ) -> list[Record]:
        """Those of `candidates` that sum or average all other rows. `rows` are the ones at hand."""
        if not self.numeric or len(rows) < 3:
            return []
        decimal, values = self._numbers(rows)
        is_labelled = any(map(_label, candidates))
        labels = [_label(row) if is_labelled else "" for row in rows]
        plain = np.array([not label for label in labels])
        lines = {row.lines for row in candidates}
        at = [i for i, row in enumerate(rows) if row.lines in lines]
        outsized = {i: _is_outsized(values, plain, i) for i in at}
        # A label that recurs, such as the rating Average, is a level.
        at = [i for i in at if outsized[i] or (labels[i] and labels.count(labels[i]) == 1)] + [
            i for i in at if not outsized[i] and _is_subtotal(values, labels, i)
        ]
        if not (at := sorted(set(at))):
            return []
        sums, counts = self._sums(columns, decimal)
        named = values[[i for i in at if labels[i]]]
        sums, counts = sums - np.nansum(named, 0), counts - np.isfinite(named).sum(0)
        found = []
        for i in at:
            own = values[:0] if labels[i] else values[i : i + 1]
            rest, count = sums - np.nansum(own, 0), counts - np.isfinite(own).sum(0)
            is_sum, is_mean = (
                _equal(values[i], rest),
                _equal(values[i], rest / np.maximum(count, 1)),
            )
            # A row that says it is a total may hold ratios in its other columns.
            is_total = is_sum.any() and (labels[i] or _most(is_sum | is_mean, values[i]))
            if is_total or (_STATISTIC.fullmatch(labels[i]) and _most(is_mean, values[i])):
                found.append(i)
        for i in at:
            if i in found or not _TOTAL.fullmatch(labels[i]):
                continue
            if outsized[i] or _is_subtotal(values, labels, i):
                raise ProxflowError(
                    f"{self.where}, line {rows[i].lines.start}: {quoted(labels[i])} looks like a "
                    "total, but not of all other rows. Remove the rows of totals and subtotals."
                )
        return [rows[i] for i in at if i in found or (found and _STATISTIC.fullmatch(labels[i]))]

    def _numbers(self, rows: list[Record]) -> tuple[str, Floats]:
        """The decimal mark that reads the most, and (rows, the numeric columns)."""
        text = pa.array([row.cells[k].strip() for row in rows for k in self.numeric])
        marks = "." if self.dialect.quoting.delimiter == "," else ".,"
        read = {mark: read_numbers(text.cast(pa.large_string()), mark) for mark in marks}
        decimal = min(read, key=lambda mark: int(np.isnan(read[mark]).sum()))
        return decimal, _finite(read[decimal]).reshape(len(rows), -1)

    def _sums(self, columns: ColumnReader, decimal: str) -> tuple[Floats, Floats]:
        sums, counts = np.zeros((2, len(self.numeric)))
        for table in columns(tuple(self.dialect.names[self.seen[k]] for k in self.numeric)):
            for k, column in enumerate(table.columns):
                text = pc.utf8_trim_whitespace(column.cast(pa.large_string()).combine_chunks())
                values = _finite(read_numbers(text, decimal))
                sums[k] += np.nansum(values)
                counts[k] += np.isfinite(values).sum()
        return sums, counts

    def _narrowed(self, row: Record, line: int) -> Record:
        return Record([row.cells[j] for j in self.seen], range(line, line + len(row.lines)))

    def _without(self, block: TextBlock, rows: list[Record]) -> TextBlock:
        places = [line - block.first_line for row in rows for line in row.lines]
        if not (places := [place for place in places if 0 <= place < block.lines]):
            return block
        lines = block.data.split(self.dialect.quoting.newline)
        for place in places:
            lines[place] = b""
        return replace(block, data=self.dialect.quoting.newline.join(lines))


def _text(row: Record) -> str:
    return " ".join(row.cells[:64]).strip()


def _label(row: Record) -> str:
    """The cell that calls a row a total or a statistic, or nothing."""
    cells = (cell.strip() for cell in row.cells[:4] if len(cell) < 40)
    return next(
        (cell for cell in cells if _TOTAL.fullmatch(cell) or _STATISTIC.fullmatch(cell)), ""
    )


def _is_outsized(values: Floats, plain: Mask, row: int) -> bool:
    """Whether half of its numbers are over twice the largest of the ordinary rows."""
    others = np.nan_to_num(np.abs(values[plain & (np.arange(len(values)) != row)]))
    larger = (np.abs(values[row]) > 2 * others.max(0, initial=0)) & ((others > 0).sum(0) >= 4)
    return bool(2 * larger.sum() >= max(1, np.isfinite(values[row]).sum()))


def _is_subtotal(values: Floats, labels: list[str], row: int) -> bool:
    start = next((i + 1 for i in reversed(range(row)) if labels[i]), 0)
    is_named = _TOTAL.fullmatch(labels[row]) is not None
    is_sum = _most(_equal(values[row], np.nansum(values[start:row], 0)), values[row])
    return is_named and row - start > 1 and is_sum


def _equal(row: Floats, summary: Floats) -> Mask:
    """Up to the rounding of the rows, or of the summary to one decimal."""
    close: Mask = np.isclose(row, summary, rtol=5e-3, atol=0) | (row == summary.round(1))
    close &= row != 0
    return close


def _most(found: Mask, row: Floats) -> bool:
    return bool(2 * found.sum() > np.isfinite(row).sum())


def _finite(values: Floats) -> Floats:
    return np.where(np.isinf(values), np.nan, values)

"""Rows at either end of a table that sum or average its other rows."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxflow.arrays import Floats, Mask
from proxflow.errors import ProxflowError
from proxflow.ingest.cells import quoted
from proxflow.ingest.dialect import Dialect, outer_columns
from proxflow.ingest.numbers import read_numbers
from proxflow.ingest.quotes import Record

LAST_ROWS = 6
"""A total may have a mean, a count and the like below it."""
_COLUMNS_AT_EACH_END = 4
_TOTAL = re.compile(
    r"(?i)\W*(\w+ ){0,2}((sub|grand)?-?tota+l[eis]?|totaux|sum|\w*summe|somme|suma|\w*gesamt\w*"
    r"|итого|всего|[合总總小][计計]|합계)(\W+\w+){0,2}\W*"
)
_STATISTIC = re.compile(
    r"(?i)\W*(mean|average|avg|median|min(imum)?|max(imum)?|count|std|sd|st\w*\.? ?dev\w*)\W*"
)

ColumnReader = Callable[[tuple[str, ...]], Iterable[pa.Table]]
"""Reads some columns of the whole file, as text."""


class Totals:
    """A label or its size makes a row a suspect. Only then is the file read for its sums."""

    def __init__(self, dialect: Dialect, head: list[Record], where: str) -> None:
        self.dialect, self.where = dialect, where
        self.seen = outer_columns(len(dialect.names))
        self.head = self._narrowed(head)
        numeric = [self.seen.index(place) for place in dialect.numeric]
        self.numeric = sorted({*numeric[:_COLUMNS_AT_EACH_END], *numeric[-_COLUMNS_AT_EACH_END:]})

    def at_top(self, columns: ColumnReader) -> list[Record]:
        return self._summaries(self.head[:1], self.head, columns)

    def at_bottom(
        self, tail: list[Record], top: list[Record], columns: ColumnReader
    ) -> list[Record]:
        """In a short file, the tail and the head overlap."""
        tail = self._narrowed(tail)
        above = [row for row in self.head if tail and row.lines.start < tail[0].lines.start]
        rows = (above + tail)[len(top) :]
        last = [row for row in rows[-LAST_ROWS:] if _label(row)]
        last += [row for row in rows[-LAST_ROWS:] if not _label(row)][-1:]
        return self._summaries(last, rows, columns)

    def _summaries(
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
        unique = {i for i in at if labels[i] and labels.count(labels[i]) == 1}
        at = [i for i in at if outsized[i] or i in unique or _is_subtotal(values, labels, i)]
        if not at:
            return []
        sums, counts = self._sums(columns, decimal)
        named = values[[i for i in at if labels[i]]]
        sums, counts = sums - np.nansum(named, 0), counts - np.isfinite(named).sum(0)
        found = []
        for i in at:
            own = values[:0] if labels[i] else values[i : i + 1]
            rest, count = sums - np.nansum(own, 0), counts - np.isfinite(own).sum(0)
            is_sum = _equal(values[i], rest)
            is_mean = _equal(values[i], rest / np.maximum(count, 1))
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

    def _narrowed(self, rows: list[Record]) -> list[Record]:
        full = (row for row in rows if len(row.cells) == len(self.dialect.names))
        return [Record([row.cells[j] for j in self.seen], row.lines) for row in full]


def is_called_total(row: Record) -> bool:
    return _TOTAL.fullmatch(_label(row)) is not None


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

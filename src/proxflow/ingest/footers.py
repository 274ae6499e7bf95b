"""Lines at the ends of a table that are no data: notes below it, and rows of totals."""

import re
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, pairwise

from proxflow.ingest.cells import quoted
from proxflow.ingest.dialect import Dialect, is_rule
from proxflow.ingest.numbers import NO_NUMBER
from proxflow.ingest.quotes import Record
from proxflow.ingest.streams import TextBlock
from proxflow.ingest.totals import LAST_ROWS, ColumnReader, Totals, is_called_total

_TAIL_BYTES = 2**13
_HEAD_ROWS, _TAIL_ROWS = 32, 100
_COUNT = re.compile(
    r"(?i)\W*(\d[\d,.]* (rows?|records?|lines?)\b(\(s\))?( \w+){0,3}"
    r"|(\w+ ){0,2}(rows|records|lines|count|trailer)( \w+)?\W+\d[\d,.]*)\W*"
)
_NOTE = re.compile(
    r"(?i)\s*\*|\W*((eof|end)\W*$|trailer\b|(sources?|notes?) ?:|end of (file|report|data)"
    r"|(generated|exported|printed|last updated)( on| at| by| from|:)|copyright|©)"
)


class Footers:
    """Judges the first and last lines once, and removes them in each pass over a file."""

    def __init__(self, dialect: Dialect, rows: list[Record], where: str) -> None:
        self.dialect, self.where = dialect, where
        self.width = len(dialect.names)
        head = [
            Record(row.cells, range(row.lines.start + 1, row.lines.stop + 1))
            for row in rows[:_HEAD_ROWS]
        ]
        self.finder = Totals(dialect, head, where)
        self.first_words = max((len(r.cells[0].split()) for r in self.finder.head[:-1]), default=0)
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
            self.top = self.finder.at_top(columns)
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
        rules = [row for row in rows[:end][-LAST_ROWS:] if is_rule(row) and self.width > 1]
        self.notes, rows = rules + rows[end:], [row for row in rows[:end] if row not in rules]
        if columns:
            self.totals = self.finder.at_bottom(rows, self.top or [], columns)

    def _is_like_a_row(self, row: Record) -> bool:
        """A note has words, and no number where the rows have theirs."""
        text, is_full = _text(row), len(row.cells) == self.width
        if self.width == 1:
            return True
        if _COUNT.fullmatch(text) or is_rule(row):
            return False
        if not is_full and (_NOTE.match(text) or is_called_total(row)):
            return False
        if not any(map(str.isalpha, text)) or (
            is_full and row.filled > 1 and not self.dialect.numeric
        ):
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
        is_word = any(map(str.isalpha, first)) and first.strip() not in NO_NUMBER
        is_misfit = 0 in self.dialect.numeric and is_word
        if len(row.cells) != self.width or self.dialect.quoting.aligned:
            worded = _COUNT.fullmatch(_text(row)) or _NOTE.match(_text(row)) or is_called_total(row)
            return bool(is_apart or is_prose or is_misfit or worded or is_rule(row))
        if self.dialect.numbers_in(row) or (row.filled > 1 and not self.dialect.numeric):
            return is_apart or is_misfit or ":" in first
        if _NOTE.match(_text(row)) or _COUNT.fullmatch(_text(row)):
            return True
        return row.filled == 1 and (is_apart or is_prose or (is_misfit and " " in first.strip()))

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

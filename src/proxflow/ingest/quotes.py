"""Where quoted cells begin and end, found without parsing.

Only a run of quotes of odd length changes anything. After a delimiter or a line end it toggles
between inside and outside; after any other byte it leaves us outside, whether it closed a cell
or was plain text. So the state at the end of a block follows from the block's tail alone.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from proxflow.arrays import Array, Ints, Mask
from proxflow.ingest.limits import MAX_ROW_BYTES

_FIRST_WINDOW = 4096


@dataclass(frozen=True)
class Record:
    cells: list[str]
    lines: range

    @property
    def filled(self) -> int:
        return len(self.cells) - list(map(str.strip, self.cells)).count("")

    @property
    def is_blank(self) -> bool:
        return not any(map(str.strip, self.cells))


@dataclass(frozen=True)
class QuoteRuns:
    """The odd runs of quotes in some bytes, which are taken to start outside a quoted cell."""

    starts: Ints
    stops: Ints
    resets: Mask
    inside_after: Mask

    def inside(self, positions: Ints) -> Mask:
        states: Mask = np.concatenate([[False], self.inside_after])
        return states[np.searchsorted(self.starts, positions)]


@dataclass(frozen=True)
class Quoting:
    delimiter: str
    quote: str | None
    newline: bytes = b"\n"
    aligned: bool = False
    """Whether a run of spaces and tabs is one delimiter. If that is a tab, a lone space is text."""
    escape: str | None = None
    """Makes a quote, or itself, plain text. Before any other character it is plain text itself."""
    escapes_separators: bool = False
    """Whether it also does so for delimiters and line ends, as in Hive's and MySQL's files."""
    settled: bool = True
    """False while no backslash has stood before a quote, so that its meaning is unknown."""

    def settled_by(self, data: bytes) -> "Quoting":
        """A backslash is an escape if the quotes pair up much better that way."""
        # A search for one byte is many times quicker than one for two.
        if self.settled or b"\\" not in data or f"\\{self.quote}".encode() not in data:
            return self
        plain = replace(self, settled=True)
        escaping = replace(plain, escape="\\")
        return escaping if 2 * escaping._strays(data) < plain._strays(data) else plain

    def tidy(self, data: bytes) -> bytes:
        """The same lines as a parser needs them: no padding, and only escapes that escape."""
        if self.escape and (escape := self.escape.encode()) in data:
            data = re.sub(b"(%s)|(%s)" % (self._escaped, re.escape(escape)), rb"\1\2\2", data)
        return self._unpadded(data) if self.aligned else data

    def records(self, data: bytes, first_line: int = 0) -> Iterator[Record]:
        """Slower than Arrow, but it gives their places."""
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))
        reader = csv.reader(
            (line.decode(errors="replace") for line in self.tidy(data).splitlines(keepends=True)),
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=self.escape,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
        )
        start = first_line
        for cells in reader:
            yield Record(cells, range(start, start := first_line + reader.line_num))

    def inside(self, data: bytes, positions: Ints) -> Mask:
        """Which of these bytes lie in a quoted cell."""
        if not self.occurs_in(data):
            return np.zeros(len(positions), bool)
        return self._runs(np.frombuffer(self._masked(data), np.uint8)).inside(positions)

    def after_last_record(self, data: bytes) -> int:
        """The end of the last whole record in `data`, which starts at a record; 0 if none."""
        data = self.settled_by(data)._masked(data)
        end = data.rfind(self.newline) + 1
        if not self.occurs_in(data):
            return end
        text, window = np.frombuffer(data, np.uint8, end), _FIRST_WINDOW
        while True:
            start = data.rfind(self.newline, 0, max(0, end - window)) + 1
            runs = self._runs(text[start:])
            ends = np.flatnonzero(text[start:] == self.newline[0])
            if start:
                # The state is unknown until the first reset.
                ends = ends[ends > runs.starts[runs.resets].min(initial=end)]
            ends = ends[~runs.inside(ends)]
            if len(ends) or not start:
                return start + int(ends[-1]) + 1 if len(ends) else 0
            window *= 16

    def first_unclosed(self, data: bytes) -> int | None:
        """The position of a quote that swallows lines: never closed, or closed in mid-cell."""
        if not self.occurs_in(data):
            return None
        text = np.frombuffer(self._masked(data) + self.newline, np.uint8)
        runs = self._runs(text)
        changes = np.flatnonzero(np.diff(runs.inside_after, prepend=False))
        opens, closes = runs.starts[changes[::2]], runs.stops[changes[1::2]]
        ends = np.flatnonzero(text == self.newline[0])
        multiline = np.searchsorted(ends, opens[: len(closes)]) < np.searchsorted(ends, closes)
        for index in np.flatnonzero(multiline & ~self._is_edge(text[closes])):
            following = data[closes[index] : closes[index] + 256].lstrip(b" ")
            if following[:1] not in (b"", b"\r", b"\n", self.delimiter.encode()):
                return int(opens[index])
        return int(opens[-1]) if len(opens) > len(closes) else None

    def occurs_in(self, data: bytes) -> bool:
        return self.quote is not None and self.quote.encode() in data

    @property
    def _escaped(self) -> bytes:
        """A pattern for an escape with the character that it applies to."""
        escape, separators = self.escape or "", f"{self.delimiter}\n" * self.escapes_separators
        return (
            f"{re.escape(escape)}[{re.escape(escape + (self.quote or '') + separators)}]".encode()
        )

    def _masked(self, data: bytes) -> bytes:
        """Of the same length, with nothing escaped left to be taken for structure."""
        return re.sub(self._escaped, b"__", data) if self.escape else data

    def _strays(self, data: bytes) -> int:
        """How many quotes neither open a cell that is closed, nor close one at its end."""
        text = np.frombuffer(self._masked(data) + self.newline, np.uint8)
        runs = self._runs(text)
        closes = runs.inside(runs.starts) & self._is_edge(text[runs.stops])
        return len(runs.starts) - 2 * int(np.count_nonzero(closes))

    def _unpadded(self, data: bytes) -> bytes:
        text = np.frombuffer(b"\n" + data + b"\n", np.uint8).copy()
        blank = (text == ord(" ")) | (text == ord("\t"))
        if self.occurs_in(data):
            blank[blank] = ~self.inside(data, np.flatnonzero(blank) - 1)
        if self.delimiter == "\t":
            gap = blank | (text == ord("\n")) | (text == ord("\r"))
            blank &= (text == ord("\t")) | np.roll(gap, 1) | np.roll(gap, -1)
        text[blank] = ord(self.delimiter)
        # First the blanks that follow a blank or a line end, then those that end a line.
        for shift in (1, -1):
            kept = ~(blank & np.roll(blank | (text == ord("\n")) | (text == ord("\r")), shift))
            text, blank = text[kept], blank[kept]
        return text[1:-1].tobytes()

    def _runs(self, text: Array) -> QuoteRuns:
        is_quote = text == ord(self.quote or '"')
        edges = np.flatnonzero(np.diff(is_quote, prepend=False, append=False))
        starts, stops = edges[::2], edges[1::2]
        odd = (stops - starts) & 1 == 1
        starts, stops = starts[odd], stops[odd]
        resets = ~self._is_edge(text[starts - 1]) & (starts > 0)
        order = np.arange(len(starts))
        last_reset = np.maximum.accumulate(np.where(resets, order, -1))
        return QuoteRuns(starts, stops, resets, (order - last_reset) & 1 == 1)

    def _is_edge(self, text: Array) -> Mask:
        edges: Mask = (text == ord(self.delimiter)) | (text == ord("\n")) | (text == ord("\r"))
        return edges | (text == ord("\t")) | (text == ord(" ")) if self.aligned else edges

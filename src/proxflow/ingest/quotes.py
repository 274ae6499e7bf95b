"""Where quoted cells begin and end, found without parsing.

Only a run of quotes of odd length changes anything. After a delimiter or a line end it toggles
between inside and outside; after any other byte it leaves us outside, whether it closed a cell
or was plain text. So the state at the end of a block follows from the block's tail alone.
"""

from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Array, Ints, Mask

_FIRST_WINDOW = 4096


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
    newline: bytes

    def after_last_record(self, data: bytes) -> int:
        """The end of the last whole record in `data`, which starts at a record; 0 if none."""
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
        text = np.frombuffer(data + self.newline, np.uint8)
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
        return edges

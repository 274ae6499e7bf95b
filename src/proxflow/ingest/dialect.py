"""How a delimited file is written: its delimiter, quote and escape, and where its rows start."""

import csv
import io
import re
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from proxflow.errors import ProxflowError
from proxflow.ingest.cells import Expected
from proxflow.ingest.header import (
    COMMENT_MARK,
    MAX_TITLE_ROWS,
    find_head,
    is_marked_data,
    known_names,
    names_in,
    usual_width,
)
from proxflow.ingest.limits import SAMPLE_BYTES
from proxflow.ingest.numbers import NO_NUMBER
from proxflow.ingest.quotes import Quoting, Record
from proxflow.ingest.sources import EmptyFileError
from proxflow.ingest.streams import TextBlock

_DELIMITERS = "\t;|, "
"""In order of preference: commas and spaces also occur inside the cells of the others."""
_LONE_COLUMN = Quoting("\x1f", '"')
"""It may hold anything, so it gets a delimiter that does not occur."""
_DELIMITER_NAMES = {
    "tab": "\t",
    "\\t": "\t",
    "space": " ",
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
}
_SEP_LINE = re.compile(rb'"?sep=(.)"?[^\w\r\n]*(?=[\r\n])', re.IGNORECASE)
_COMMENT = re.compile(rf"({COMMENT_MARK})|\s*$".encode())
_RULE = re.compile(r"(?=.*[-=_*`~]{3})[-=_*`~+|, ]+")
_PADDED_NUMBERS = re.compile(rb"\d\.? {2,}[-+.]?\d")
_NUMBER = re.compile(r"[^\w#]{0,2}\d[\d.,' ]*([eE][-+]?\d+)?\W{0,2}")
_OUTER_COLUMNS = 32
_RECORDS = 200
_ENOUGH_TEXT = 2**17
_ENOUGH_CELLS = 2**19


@dataclass(frozen=True)
class Dialect:
    quoting: Quoting
    names: tuple[str, ...]
    header: tuple[str, ...]
    """Its cells, which files that were joined repeat. Empty if a row of data could equal it."""
    skip: int
    """Bytes before the first row of data."""
    first_line: int
    numeric: tuple[int, ...]
    """Those of the outer columns that mostly hold numbers. Notes and comments have none there."""
    comment: bytes | None
    """What starts a comment. None where rows of data start that way."""
    has_comments: bool
    """Whether the file starts with one."""

    def numbers_in(self, row: Record) -> int:
        """A number that is spelled as missing counts too."""
        cells = (row.cells[place].strip() for place in self.numeric if place < len(row.cells))
        return sum(_is_number(cell) or cell in NO_NUMBER for cell in filter(None, cells))

    def without_comments(self, data: bytes) -> bytes:
        """Their lines stay, empty, so that later lines keep their numbers."""
        if not self.comment or self.comment not in data:
            return data
        found = list(re.finditer(rb"%s(?<![^\r\n]%s)[^\r\n]*" % (2 * (self.comment,)), data))
        quoted = self.quoting.inside(data, np.array([match.start() for match in found]))
        parts, start = [], 0
        for match, in_cell in zip(found, quoted, strict=True):
            if not in_cell and self._is_comment(match[0]):
                parts.append(data[start : match.start()])
                start = match.end()
        return b"".join([*parts, data[start:]])

    def _is_comment(self, line: bytes) -> bool:
        if self.quoting.first_unclosed(line) is not None:
            return False  # The first line of a longer row.
        row = next(self.quoting.records(line))
        is_spaced = self.quoting.delimiter == " " and not row.cells[0].strip("#%/")
        if is_marked_data(row, len(self.names)) and not is_spaced:
            return 0 in self.numeric and _is_number(row.cells[0].lstrip("#%/"))
        is_wordy = 0 in self.numeric or (bool(self.numeric) and not self.numbers_in(row))
        return len(row.cells) != len(self.names) or self.has_comments or is_wordy


def sniff(
    head: TextBlock, expected: Expected, quoting: Quoting | None = None
) -> tuple[Dialect, list[Record]]:
    """The dialect, and the first rows of data. `quoting` is given where it is known."""
    head.decode()
    lines = head.data.splitlines(keepends=True)
    sep = _SEP_LINE.match(head.data)
    top = 1 if sep else 0
    start = top + len(list(takewhile(_COMMENT.match, lines[top:])))
    start = start if start < len(lines) else top
    body = b"".join(lines[start:])
    if quoting is None:
        stated = _character(expected.data.delimiter, "delimiter")
        stated = stated or (_character(sep[1].decode("latin-1"), "delimiter") if sep else None)
        quoting = _delimiter(body, expected, stated)
        quoting = replace(quoting, quote=_quote(body, quoting, expected))
        quoting = _escape(body, quoting, expected)
    if not (rows := _first_records(body, quoting, start)):
        raise EmptyFileError(head.name)
    marked = [n for n in range(top, start) if lines[n].strip()]
    comments = [next(quoting.records(lines[n], n)) for n in marked]
    found = find_head(comments, rows, expected, head.name)
    header, rows = found.header, found.rows
    first = header.lines.stop if header else rows[0].lines.start
    if header and rows and is_rule(rows[0]):
        first, rows = rows[0].lines.stop, rows[1:]
    before = b"".join(lines[:first])
    newline = b"\r" if lines[(header or rows[0]).lines.stop - 1].endswith(b"\r") else b"\n"
    above = [n for n in marked if n < (header.lines.start if header else first)]
    mark = b"#" if not above else b"//" if lines[above[0]][:1] == b"/" else lines[above[0]][:1]
    width = len(found.names)
    full = [row for row in rows[:32] if len(row.cells) == width]
    numeric = tuple(place for place in outer_columns(width) if _holds_numbers(full, place))
    is_data = any(r.cells[0].startswith(mark.decode()) and is_marked_data(r, width) for r in rows)
    dialect = Dialect(
        replace(quoting, newline=newline),
        expected.rename(found.names, head.name),
        header=tuple(header.cells) if header and _is_unmistakable(header) else (),
        skip=len(before),
        first_line=1 + before.count(newline),
        numeric=numeric,
        comment=None if width == 1 or (is_data and not above and 0 not in numeric) else mark,
        has_comments=bool(above),
    )
    return dialect, rows


def is_rule(row: Record) -> bool:
    """A line that only divides, as below a header. Cells of one dash are missing values."""
    return _RULE.fullmatch(",".join(row.cells[:_OUTER_COLUMNS])) is not None


def outer_columns(width: int) -> list[int]:
    """A few at each end show what a line is, and keep a wide table cheap."""
    return sorted({*range(width)[:_OUTER_COLUMNS], *range(width)[-_OUTER_COLUMNS:]})


def _holds_numbers(rows: list[Record], place: int) -> bool:
    cells = [row.cells[place] for row in rows if row.cells[place].strip()]
    return 2 * sum(map(_is_number, cells)) > len(cells)


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def _is_unmistakable(header: Record) -> bool:
    return header.filled > 1 and any(map(str.isalpha, "".join(header.cells)))


def _character(setting: str, key: str) -> str | None:
    if setting == "auto":
        return None
    character = _DELIMITER_NAMES.get(setting, setting)
    if len(character) != 1 or not character.isascii() or character in "\r\n\0":
        raise ProxflowError(f"data.{key} must be one ASCII character, not {setting!r}.")
    return character


def _first_records(data: bytes, quoting: Quoting, first_line: int = 0) -> list[Record]:
    rows: list[Record] = []
    cells = 0
    for row in quoting.records(data, first_line):
        if not row.is_blank:
            rows.append(row)
            cells += len(row.cells)
        if len(rows) == _RECORDS or cells > max(_ENOUGH_CELLS, 2 * len(row.cells)):
            break
    return rows


class _Merit(NamedTuple):
    """How well a delimiter does, the weightiest first."""

    known_names: int = 0
    fits_known_columns: bool = False
    is_punctuation: bool = False
    steadiness: float = 0
    """The share of rows that have the usual width."""


def _delimiter(data: bytes, expected: Expected, stated: str | None) -> Quoting:
    """The one that shows the names that we know, then the one that gives rows of equal width."""
    known = known_names(expected)
    if data.count(b"\n", 0, _ENOUGH_TEXT) > _RECORDS:
        data = data[:_ENOUGH_TEXT]
    quote = _stated_quote(expected) or '"'
    is_open = not stated or expected.foreign
    if stated and not is_open and stated != " ":
        return Quoting(stated, quote)
    candidates = (Quoting(d, quote) for d in (stated or "") + (_DELIMITERS if is_open else ""))
    merits = {quoting: _merit(data, quoting, expected, known) for quoting in candidates}
    best = max(merits, key=merits.__getitem__)
    if best.delimiter in " \t" or not any(merits[best][:3]) or merits[best].steadiness < 0.9:
        for padded in (Quoting(gap, quote, aligned=True) for gap in " \t"):
            merits[padded] = _merit(data, padded, expected, known)
            if _is_aligned(data, merits[padded], merits[best], best):
                best = padded
    first = data.split(b"\n", 1)[0].decode(errors="replace").strip('" \r').casefold()
    alone = not any(merits[best]) or (expected.schema and first in known)
    return _LONE_COLUMN if alone and is_open else best


def _merit(data: bytes, quoting: Quoting, expected: Expected, known: set[str]) -> _Merit:
    occurs = quoting.aligned or quoting.delimiter.encode() in data
    escaping = replace(quoting, settled=False).settled_by(data)
    if not occurs or not (rows := _first_records(data, escaping)):
        return _Merit()
    width, is_space = usual_width(rows), quoting.delimiter == " " or quoting.aligned
    titled = rows[:MAX_TITLE_ROWS]
    headers = (row for row in titled if not quoting.aligned or len(row.cells) <= width)
    named = max((names_in(row, known) for row in headers if len(row.cells) > 1), default=0)
    if is_space:
        # Titles and comments are full of spaces, and say nothing of the table.
        top = next(
            (i for i, row in enumerate(titled[: len(rows) // 2]) if len(row.cells) == width), 0
        )
        rows = [row for row in rows[top:] if not row.cells[0].startswith("#")] or rows
    steady = sum(len(row.cells) == width for row in rows) / len(rows)
    if is_space and (steady + 1 / len(rows) < 0.9 or steady <= 0.5):
        return _Merit()
    fits = width > 1 and expected.names_by_position(width) is not None
    return _Merit(named, fits, width > 1 and not is_space, steady if width > 1 else 0)


def _is_aligned(data: bytes, aligned: _Merit, other: _Merit, quoting: Quoting) -> bool:
    """Two delimiters in a row are an empty cell, unless the rows come out better as padding."""
    if not aligned.steadiness or aligned[:2] != other[:2]:
        return aligned.steadiness > 0 and aligned[:2] > other[:2]
    if aligned.steadiness != other.steadiness:
        return aligned.steadiness > other.steadiness
    if quoting.aligned:
        return False
    if quoting.delimiter == " ":
        return re.search(rb"(?m)  |\t|^ | \r?$", data) is not None
    return 2 * len(_PADDED_NUMBERS.findall(data)) > data.count(b"\n")


def _stated_quote(expected: Expected) -> str | None:
    return None if expected.data.quote == "none" else _character(expected.data.quote, "quote")


def _quote(data: bytes, quoting: Quoting, expected: Expected) -> str | None:
    """Double quotes, except in tab-separated text that evidently uses them as plain characters."""
    if expected.data.quote != "auto":
        return _stated_quote(expected)
    if quoting.delimiter != "\t" or quoting.aligned or b'"' not in data:
        return '"'
    escape = replace(quoting, settled=False).settled_by(data).escape
    text, whole = io.StringIO(data.decode(), newline=""), len(data) < SAMPLE_BYTES // 2
    try:
        for _ in csv.reader(text, delimiter="\t", escapechar=escape, strict=True):
            pass
    except csv.Error as error:
        if whole or "end of data" not in str(error):
            widths = {len(row.cells) for row in Quoting("\t", None).records(data)}
            return None if len(widths - {0, 1}) == 1 else '"'
    return '"'


def _escape(data: bytes, quoting: Quoting, expected: Expected) -> Quoting:
    if expected.data.escape == "none":
        return quoting
    stated = _character(expected.data.escape, "escape")
    if stated and stated == quoting.quote:
        return quoting  # A doubled quote is always understood.
    if stated and not (expected.foreign and stated == "\\"):
        quoting = replace(quoting, escape=stated)
    else:
        quoting = replace(quoting, settled=False).settled_by(data)
    escape = quoting.escape or "\\"
    if not any(f"{escape}{separator}".encode() in data for separator in (quoting.delimiter, "\n")):
        return quoting

    def ragged(candidate: Quoting) -> int:
        widths = [len(row.cells) for row in candidate.records(data) if not row.is_blank]
        return len(widths) - int(np.bincount(widths).max(initial=0))

    wider = replace(quoting, escape=escape, escapes_separators=True, settled=True)
    return wider if 2 * ragged(wider) < ragged(quoting) else quoting

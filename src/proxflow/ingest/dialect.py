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
from proxflow.ingest.quotes import Quoting, Record
from proxflow.ingest.sources import EmptyFileError
from proxflow.ingest.streams import TextBlock

_CANDIDATES = tuple(Quoting(delimiter, '"') for delimiter in "\t;|, ")
"""In order of preference: commas and spaces also occur inside the cells of the others."""
_ALIGNED = Quoting(" ", '"', aligned=True)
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
_UNDERLINE = re.compile(r"[-=+| ]*[-=]{3}[-=+| ]*")
_PADDED_NUMBERS = re.compile(rb"\d\.? {2,}[-+.]?\d")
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
    comment: bytes | None
    """What starts a comment. None where rows of data start that way."""
    has_comments: bool
    """Whether the file starts with one. If not, a line with a cell for each column is data."""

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
        row, width = next(self.quoting.records(line)), len(self.names)
        if self.has_comments and self.quoting.aligned and not row.cells[0].strip("#%/"):
            return True
        if self.quoting.first_unclosed(line) is not None:
            return False  # The first line of a longer row.
        return not is_marked_data(row, width) if self.has_comments else len(row.cells) != width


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
    if header and rows and _UNDERLINE.fullmatch("".join(rows[0].cells)):
        first, rows = rows[0].lines.stop, rows[1:]
    before = b"".join(lines[:first])
    newline = b"\r" if lines[(header or rows[0]).lines.stop - 1].endswith(b"\r") else b"\n"
    above = [n for n in marked if n < (header.lines.start if header else first)]
    mark = b"#" if not above else b"//" if lines[above[0]][:1] == b"/" else lines[above[0]][:1]
    width = len(found.names)
    is_data = any(r.cells[0].startswith(mark.decode()) and is_marked_data(r, width) for r in rows)
    dialect = Dialect(
        replace(quoting, newline=newline),
        expected.rename(found.names, head.name),
        header=tuple(header.cells) if header and _is_unmistakable(header) else (),
        skip=len(before),
        first_line=1 + before.count(newline),
        comment=None if width == 1 or (is_data and not above) else mark,
        has_comments=bool(above),
    )
    return dialect, rows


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
    candidates = [Quoting(stated, '"')] if stated else []
    if stated and not expected.foreign and stated != " ":
        return candidates[0]
    is_open = not stated or expected.foreign
    candidates += _CANDIDATES if is_open else ()
    merits = {quoting: _merit(data, quoting, expected, known) for quoting in candidates}
    best = max(merits, key=merits.__getitem__)
    if best.delimiter in " \t" or not any(merits[best][:3]) or merits[best].steadiness < 0.9:
        aligned = _merit(data, _ALIGNED, expected, known)
        if _is_aligned(data, aligned, merits[best], best):
            return _ALIGNED
    first = data.split(b"\n", 1)[0].decode(errors="replace").strip('" \r').casefold()
    alone = not any(merits[best]) or (expected.schema and first in known)
    return _LONE_COLUMN if alone and is_open else best


def _merit(data: bytes, quoting: Quoting, expected: Expected, known: set[str]) -> _Merit:
    occurs = quoting.aligned or quoting.delimiter.encode() in data
    escaping = replace(quoting, settled=False).settled_by(data)
    if not occurs or not (rows := _first_records(data, escaping)):
        return _Merit()
    width, is_space = usual_width(rows), quoting.delimiter == " "
    titled = rows[:MAX_TITLE_ROWS]
    named = [names_in(row, known) if len(row.cells) > 1 else 0 for row in titled]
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
    return _Merit(max(named), fits, width > 1 and not is_space, steady if width > 1 else 0)


def _is_aligned(data: bytes, aligned: _Merit, other: _Merit, quoting: Quoting) -> bool:
    """Two delimiters in a row are an empty cell, unless the rows come out better as padding."""
    if not aligned.steadiness or aligned[:2] != other[:2]:
        return aligned.steadiness > 0 and aligned[:2] > other[:2]
    if aligned.steadiness != other.steadiness:
        return aligned.steadiness > other.steadiness
    if quoting.delimiter == " ":
        return re.search(rb"(?m)  |\t|^ | \r?$", data) is not None
    return 2 * len(_PADDED_NUMBERS.findall(data)) > data.count(b"\n")


def _quote(data: bytes, quoting: Quoting, expected: Expected) -> str | None:
    """Double quotes, except in tab-separated text that evidently uses them as plain characters."""
    if expected.data.quote == "none":
        return None
    if stated := _character(expected.data.quote, "quote"):
        return stated
    if quoting.delimiter != "\t" or b'"' not in data:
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

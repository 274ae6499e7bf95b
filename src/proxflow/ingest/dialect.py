"""How a delimited file is written: its delimiter, its quote, and where its table starts."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest

from proxflow.errors import ProxflowError
from proxflow.ingest.cells import Expected, unnamed
from proxflow.ingest.limits import MAX_ROW_BYTES, SAMPLE_BYTES
from proxflow.ingest.quotes import Quoting
from proxflow.ingest.streams import TextBlock

_DELIMITERS = ("\t", ";", "|", ",", " ")
"""In order of preference: commas and spaces also occur inside the cells of the others."""
_DELIMITER_NAMES = {
    "tab": "\t",
    "\\t": "\t",
    "space": " ",
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
}
_SEP_LINE = re.compile(r'"?sep=(.)"?[^\w\r\n]*(\r\n|\r|\n)', re.IGNORECASE)
_NO_NAME = re.compile(r"\s*[-+]?\d*[.,]?\d+\s*|(\S+\s+){4}.*", re.DOTALL)
"""A number or a sentence."""
HEADER_PADDING = '\ufeff" '
"""A byte-order mark in mid-file also keeps the quotes after it from being parsed."""
_RECORDS = 200
_ENOUGH_TEXT = 2**17
_MAX_TITLE_ROWS = 50


@dataclass(frozen=True)
class Record:
    cells: list[str]
    line: int
    """Counted from 0, like the two below."""
    start: int
    stop: int

    @property
    def filled(self) -> int:
        return len(self.cells) - list(map(str.strip, self.cells)).count("")

    @property
    def bare(self) -> tuple[str, ...]:
        return tuple(cell.strip(HEADER_PADDING) for cell in self.cells)


@dataclass(frozen=True)
class Dialect:
    quoting: Quoting
    names: tuple[str, ...]
    header: tuple[str, ...]
    """Its cells, which files that were joined repeat. Empty if a row of data could equal it."""
    skip: int
    """Bytes before the first row of data."""
    first_line: int


def records(text: str, delimiter: str, quote: str | None) -> Iterator[Record]:
    """The records of `text` with their places. Too slow for more than samples and messages."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))
    stream = io.StringIO(text, newline="")
    reader = csv.reader(
        stream,
        delimiter=delimiter,
        quotechar=quote,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
    )
    line = start = 0
    for cells in reader:
        yield Record(cells, line, start, stream.tell())
        line, start = reader.line_num, stream.tell()


def sniff(head: TextBlock, expected: Expected) -> Dialect:
    text = head.decode()
    stated = _character(expected.data.delimiter, "delimiter")
    if sep := _SEP_LINE.match(text):
        stated = stated or _character(sep[1], "delimiter")
    body = text[sep.end() :] if sep else text
    delimiter = stated if stated and not expected.foreign else _delimiter(body, expected, stated)
    quote = _quote(head, body, delimiter, expected)
    rows = _filled_records(body, delimiter, quote)
    if not rows:
        raise ProxflowError(f"{head.name} is empty.")
    header, names, rows = _find_table(rows, expected, head.name)
    start = (header.stop if header else rows[0].start) + len(text) - len(body)
    before = text[:start]
    first_end = (header or rows[0]).stop
    newline = b"\r" if body[first_end - 1] == "\r" else b"\n"
    return Dialect(
        Quoting(delimiter, quote, newline),
        expected.rename(names, head.name),
        header=header.bare if header and _is_unmistakable(header) else (),
        skip=len(before.encode()),
        first_line=1 + before.count(newline.decode()),
    )


def _is_unmistakable(header: Record) -> bool:
    return header.filled > 1 and any(map(str.isalpha, "".join(header.cells)))


def _character(setting: str, key: str) -> str | None:
    if setting == "auto":
        return None
    character = _DELIMITER_NAMES.get(setting, setting)
    if len(character) != 1 or not character.isascii() or character in "\r\n\0":
        raise ProxflowError(f"data.{key} must be one ASCII character, not {setting!r}.")
    return character


def _filled_records(text: str, delimiter: str, quote: str | None) -> list[Record]:
    return list(islice((row for row in records(text, delimiter, quote) if row.filled), _RECORDS))


def _known_names(expected: Expected) -> set[str]:
    names = expected.schema.columns if expected.schema else (expected.data.target or "",)
    return {name.strip().casefold() for name in names if name}


def _names_in(row: Record, known: set[str]) -> int:
    return len(known.intersection(cell.strip().casefold() for cell in row.cells))


def _usual_width(rows: list[Record]) -> int:
    widths = Counter(len(row.cells) for row in reversed(rows))
    return widths.most_common(1)[0][0]


def _delimiter(text: str, expected: Expected, stated: str | None) -> str:
    """The one that shows the names that we know, then the one that gives rows of equal width."""
    known = _known_names(expected)
    if text.count("\n", 0, _ENOUGH_TEXT) > _RECORDS:
        text = text[:_ENOUGH_TEXT]

    def merit(delimiter: str) -> tuple[int, bool, bool, float]:
        rows = _filled_records(text, delimiter, '"') if delimiter in text else []
        if not rows:
            return 0, False, False, 0
        width = _usual_width(rows)
        steady = sum(len(row.cells) == width for row in rows) / len(rows)
        titled = rows[:_MAX_TITLE_ROWS]
        named = max((_names_in(row, known) for row in titled if len(row.cells) > 1), default=0)
        if delimiter == " " and (steady + 1 / len(rows) < 0.9 or steady <= 0.5):
            return 0, False, False, 0
        fits = width > 1 and expected.names_by_position(width) is not None
        return named, fits, width > 1 and delimiter != " ", steady if width > 1 else 0

    merits = {d: merit(d) for d in ((stated,) if stated else ()) + _DELIMITERS}
    best = max(merits, key=merits.__getitem__)
    alone = expected.schema and text.split("\n", 1)[0].strip('" \r').casefold() in known
    # A lone column may hold anything, so it gets a delimiter that does not occur.
    return best if any(merits[best]) and not alone else "\x1f"


def _quote(head: TextBlock, text: str, delimiter: str, expected: Expected) -> str | None:
    """Double quotes, except in tab-separated text that evidently uses them as plain characters."""
    if expected.data.quote == "none":
        return None
    if stated := _character(expected.data.quote, "quote"):
        return stated
    if delimiter != "\t" or '"' not in text:
        return '"'
    whole = len(head.data) < SAMPLE_BYTES // 2
    try:
        for _ in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True):
            pass
    except csv.Error as error:
        if whole or "end of data" not in str(error):
            rows = [row for row in records(text, delimiter, None) if len(row.cells) > 1]
            return None if len({len(row.cells) for row in rows}) == 1 else '"'
    return '"'


def _find_table(
    rows: list[Record], expected: Expected, where: str
) -> tuple[Record | None, list[str], list[Record]]:
    """The header if there is one, the column names, and the rows of data."""
    given = expected.data.columns if expected.schema is None else None
    known = {name.casefold() for name in given} if given else _known_names(expected)
    width = _usual_width(rows)
    index = _header_index(rows, known, width, renamed=bool(given or expected.data.columns))
    required = {name.casefold() for name in expected.required} if expected.schema else set()
    if index is None and required and _names_in(rows[0], required) == len(required):
        index = 0
    if index is None:
        data = next((rows[i:] for i, row in enumerate(rows) if not _is_title(row, width)), rows)
        trailing = all(not row.cells[-1].strip() for row in data)
        names = expected.names_by_position(width)
        if not names and trailing and (names := expected.names_by_position(width - 1)):
            names = (*names, "")
        if given and not names:
            raise ProxflowError(
                f"{where} has {width} columns, and data.columns names {len(given)}. "
                "Name them all, or set data.delimiter if the count is wrong."
            )
        if names and _is_data(data[0], names, expected):
            return None, list(names), data
        if expected.schema is None and known & {unnamed(i) for i in range(width)}:
            return None, [""] * width, data
        index = len(rows) - len(data)
    header, data = rows[index], rows[index + 1 :]
    if expected.schema is None and not given and _is_row_of_data(header, data, known):
        raise ProxflowError(
            f"{where}, line {header.line + 1}: {expected.data.target!r} is also a value further "
            "down, so this line looks like data and not like a header.\n"
            "Name the columns in data.columns, and the target among them."
        )
    return header, _fitted(header.cells, data), data


def _is_row_of_data(header: Record, data: list[Record], target: set[str]) -> bool:
    """A column `spam` may well hold `spam`, so a second cell must look like a value too."""
    if header.cells == [str(place) for place in range(len(header.cells))]:
        return False  # How pandas saves a frame with no names.
    names = header.bare
    by_place = zip_longest(*(row.cells for row in data if row.bare != names))
    recurring = {
        cell for cell, below in zip(header.cells, by_place, strict=False) if cell and cell in below
    }
    label = next((cell for cell in recurring if cell.strip().casefold() in target), None)
    others = (cell for cell in header.cells if cell != label)
    return label is not None and any(c in recurring or _NO_NAME.fullmatch(c) for c in others)


def _is_data(row: Record, names: tuple[str, ...], expected: Expected) -> bool:
    """Without this, a header of other names would be scored as a row."""
    schema = expected.schema
    if schema is None or expected.data.columns:
        return True
    if schema.target in {unnamed(index) for index in range(len(schema.columns))}:
        return True
    numeric = set(schema.numeric)
    cells = [cell.strip() for name, cell in zip(names, row.cells, strict=False) if name in numeric]
    return any(re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in cells)


def _header_index(rows: list[Record], known: set[str], width: int, renamed: bool) -> int | None:
    """The row with the most known names, of those that have only titles above them."""
    best, most, fullest = None, 0, 0
    for index, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        named = _names_in(row, known)
        enough = 2 * named > row.filled if renamed else named > 0
        spans = len(row.cells) >= width - 1 and (row.filled > 1 or width <= 2)
        below_titles = fullest <= 1 or fullest < row.filled - 1
        if enough and spans and below_titles and named >= most:
            best, most = index, named
        fullest = max(fullest, row.filled if len(row.cells) >= width else min(row.filled, 1))
    return best


def _is_title(row: Record, width: int) -> bool:
    return row.filled == 1 and len(row.cells) < width


def _fitted(names: list[str], data: list[Record]) -> list[str]:
    """Names for every cell of a row, where only the header or only the rows have an extra one."""
    width = _usual_width(data) if data else len(names)
    if len(names) > width and not "".join(names[width:]).strip():
        return names[:width]
    if len(names) < width:
        if not any("".join(row.cells[len(names) :]).strip() for row in data):
            return names + [""] * (width - len(names))
        if len(names) == width - 1 and _has_row_names(data, width):
            return ["", *names]
    return names


def _has_row_names(data: list[Record], width: int) -> bool:
    """R writes them with no cell in the header."""
    firsts = [row.cells[0] for row in data if len(row.cells) == width]
    return len(set(firsts)) == len(data) > 2

"""Which of a file's first records is its header, and what the columns are called."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from proxflow.errors import ProxflowError
from proxflow.ingest.cells import Expected, unnamed
from proxflow.ingest.limits import WIDE
from proxflow.ingest.quotes import Record

MAX_TITLE_ROWS = 50
HEADER_PADDING = '\ufeff" '
"""A byte-order mark in mid-file also keeps the quotes after it from being parsed."""
COMMENT_MARK = r"#+|%+|//"
_NO_NAME = re.compile(r"\s*[-+]?\d*[.,]?\d+\s*|(\S+\s+){4}.*", re.DOTALL)
"""A number or a sentence."""


@dataclass(frozen=True)
class Head:
    header: Record | None
    names: list[str]
    rows: list[Record]


def find_head(comments: list[Record], rows: list[Record], expected: Expected, where: str) -> Head:
    """`comments` stand above `rows`. They may yet be the header, or data such as #ff0000."""
    given = expected.data.columns if expected.schema is None else None
    known = {name.casefold() for name in given} if given else known_names(expected)
    width, renamed = usual_width(rows), bool(expected.data.columns)
    index = _header_index(rows, known, width, renamed)
    if comments and (index is None or _is_row_of_data(rows[index], rows[index + 1 :], known)):
        last = _uncommented(comments[-1], width, known)
        if _header_index([last], known, width, renamed) == 0:
            rows = [last, *rows]
        else:
            rows = [row for row in comments if is_marked_data(row, width)] + rows
        index = _header_index(rows, known, width, renamed)
    required = {name.casefold() for name in expected.required} if expected.schema else set()
    if index is None and required and names_in(rows[0], required) == len(required):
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
            return Head(None, list(names), data)
        if expected.schema is None and known & {unnamed(i) for i in range(width)}:
            return Head(None, [""] * width, data)
        index = len(rows) - len(data)
    header, data = rows[index], rows[index + 1 :]
    if expected.schema is None and not given and _is_row_of_data(header, data, known):
        raise ProxflowError(
            f"{where}, line {header.lines.start + 1}: {expected.data.target!r} is also a value "
            "further down, so this line looks like data and not like a header.\n"
            "Name the columns in data.columns, and the target among them."
        )
    return Head(header, _fitted(header.cells, data), data)


def is_marked_data(row: Record, width: int) -> bool:
    """Whether a line that starts like a comment is a row all the same."""
    return len(row.cells) == width and not re.match(rf"({COMMENT_MARK})\s", row.cells[0])


def repeats(row: Record, header: Sequence[str]) -> bool:
    same = (bare(cell) == bare(name) for cell, name in zip(row.cells, header, strict=True))
    return len(row.cells) == len(header) and all(same)


def bare(cell: str) -> str:
    return cell.strip(HEADER_PADDING)


def known_names(expected: Expected) -> set[str]:
    names = expected.schema.columns if expected.schema else (expected.data.target or "",)
    return {name.strip().casefold() for name in names if name}


def names_in(row: Record, known: set[str]) -> int:
    return len(known.intersection(map(str.casefold, map(str.strip, row.cells))))


def usual_width(rows: list[Record]) -> int:
    """Of a wide table few rows are at hand, which its titles must not outnumber."""
    widths = [len(row.cells) for row in reversed(rows)]
    return Counter([width for width in widths if width >= WIDE] or widths).most_common(1)[0][0]


def _uncommented(row: Record, width: int, known: set[str]) -> Record:
    """NumPy writes the header as `# x,y`. In `#id` and `# of rooms` the mark is part of a name."""
    first, *others = row.cells
    name = re.sub(rf"^({COMMENT_MARK})\s*", "", first)
    if not name:
        return replace(row, cells=others) if len(others) == width else row
    is_mark = name.strip().casefold() in known or first.split()[1:] == [name.strip()]
    if is_mark and first.strip().casefold() not in known:
        return replace(row, cells=[name, *others])
    return row


def _is_row_of_data(header: Record, data: list[Record], target: set[str]) -> bool:
    """A column `spam` may well hold `spam`, so a second cell must look like a value too."""
    if all(cell == str(place) for place, cell in enumerate(header.cells)):
        return False  # How pandas saves a frame with no names.
    by_place = zip_longest(*(row.cells for row in data if not repeats(row, header.cells)))
    recurring = {
        cell for cell, below in zip(header.cells, by_place, strict=False) if cell and cell in below
    }
    label = next((cell for cell in recurring if cell.strip().casefold() in target), None)
    cells = (cell for cell in header.cells if cell != label)
    return label is not None and any(c in recurring or _NO_NAME.fullmatch(c) for c in cells)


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
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        named = names_in(row, known)
        enough = 2 * named > row.filled if renamed else named > 0
        spans = len(row.cells) >= width - 1 and (row.filled > 1 or width <= 2)
        below_titles = fullest <= 1 or fullest < row.filled - 1
        if enough and spans and below_titles and named >= most:
            best, most = index, named
        # A title may have delimiters in it, above all where those are spaces.
        is_apart = index + 1 < len(rows) and rows[index + 1].lines.start > row.lines.stop
        is_title = len(row.cells) < width or row.filled > width or (is_apart and not enough)
        is_title |= row.cells[0].startswith("# ") and not row.cells[0].startswith("# of ")
        fullest = max(fullest, min(row.filled, 1) if is_title else row.filled)
    return best


def _is_title(row: Record, width: int) -> bool:
    return row.filled == 1 and len(row.cells) < width


def _fitted(names: list[str], data: list[Record]) -> list[str]:
    """Names for every cell of a row, where only the header or only the rows have an extra one."""
    width = usual_width(data) if data else len(names)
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
    return len(set(firsts)) == len(firsts) > max(2, 0.8 * len(data))

"""Spreadsheets. A sheet is spelled as CSV, so its titles, notes and totals are found alike."""

import csv
import io
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from typing import IO, Any

from proxflow.errors import ProxflowError
from proxflow.ingest.cells import Expected, listed, match_names
from proxflow.ingest.delimited import DelimitedReader
from proxflow.ingest.header import MAX_TITLE_ROWS, known_names
from proxflow.ingest.quotes import Quoting
from proxflow.ingest.sources import EmptyFileError, Source, needing

_CSV = {"encoding": "utf-8", "decimal": "auto"}


@dataclass(frozen=True)
class _Sheet(Source):
    text: bytes = field(default=b"", repr=False)

    @property
    def compression(self) -> str:
        return ""

    def _stream(self, seekable: bool) -> IO[bytes]:
        return io.BytesIO(self.text)


class SheetReader(DelimitedReader):
    def __init__(self, source: Source, expected: Expected) -> None:
        with needing("excel", source):
            from python_calamine import CalamineError, CalamineWorkbook
        with source.open() as stream:
            content = io.BytesIO(stream.read())
        try:
            with CalamineWorkbook.from_filelike(content) as book:
                sheet = _choose(book, expected, source.name)
                text = _as_csv(sheet)
        except CalamineError as error:
            raise ProxflowError(f"{source.name} cannot be read as a workbook: {error}") from None
        name = f"{source.name}, sheet {sheet.name!r}"
        expected = replace(expected, data=expected.data.model_copy(update=_CSV))
        super().__init__(
            _Sheet(name, name, len(text), None, text=text), expected, Quoting(",", '"')
        )


def _choose(book: Any, expected: Expected, where: str) -> Any:
    """The sheet of `data.sheet`, or else the largest of those whose header has the known names."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    load = partial(book.get_sheet_by_name, load_merged_cells=False)
    stated, names = expected.data.sheet, book.sheet_names
    if stated and (matched := match_names([stated], names)):
        return load(matched[stated])
    if stated and not expected.foreign:
        raise ProxflowError(f"data.sheet: {where} has no sheet {stated!r}, only {listed(names)}.")
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    sheets = [load(s.name) for s in book.sheets_metadata if (s.typ, s.visible) == shown]
    if not (sheets := [sheet for sheet in sheets if sheet.height]):
        raise EmptyFileError(where)
    known = known_names(expected)
    headers = {sheet.name: _header(sheet, known) for sheet in sheets}
    best = max(sheets, key=lambda s: (len(headers[s.name] & known), s.height * s.width))
    if len(alike := [name for name in headers if headers[name] == headers[best.name]]) > 1:
        raise ProxflowError(
            f"{where} has several sheets that could be the data: {listed(alike)}. "
            "Name one in data.sheet, or save it as a file of its own."
        )
    return best


def _header(sheet: Any, known: set[str]) -> set[str]:
    """The cells of the first row with the most known names; none if no row has any."""
    rows = sheet.to_python(nrows=MAX_TITLE_ROWS)
    cells = [{str(_spelled(cell)).strip().casefold() for cell in row} - {""} for row in rows]
    return max(
        (row for row in cells if row & known), key=lambda row: len(row & known), default=set()
    )


def _as_csv(sheet: Any) -> bytes:
    """Rows keep their numbers. Empty columns to the left of the table are dropped."""
    text = io.TextIOWrapper(content := io.BytesIO(), "utf-8", newline="")
    csv.writer(text).writerows(map(_spelled, row) for row in sheet.iter_rows())
    text.flush()
    return content.getvalue()


def _spelled(cell: object) -> object:
    """Every number is stored as a float, whatever it shows."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    return cell.isoformat(" ") if isinstance(cell, datetime) else cell

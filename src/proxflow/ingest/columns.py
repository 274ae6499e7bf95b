"""One block's columns in the types that their roles need, with the evidence seen on the way."""

from collections.abc import Collection
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxflow.arrays import Floats, Ints, Mask
from proxflow.data.table import Schema, Strings
from proxflow.errors import ProxflowError
from proxflow.ingest.cells import Cells, quoted
from proxflow.ingest.dates import is_date, read_both_ways, read_dates, typed_seconds
from proxflow.ingest.levels import (
    Levels,
    is_number,
    is_one_of,
    levels_of,
    matches,
    plain,
    spell,
    to_strings,
)
from proxflow.ingest.lists import flattened, is_list
from proxflow.ingest.numbers import NO_NUMBER, missing_numbers, read_booleans, read_numbers
from proxflow.ingest.profile import Profile, profile
from proxflow.ingest.spellings import by_value, with_known_gaps, without_gaps
from proxflow.ingest.units import without_unit


class Columns:
    """A bad cell is an error at once, unless its column's role may yet be revised."""

    def __init__(
        self, cells: Cells, schema: Schema, missing: tuple[str, ...], unsettled: Collection[str]
    ) -> None:
        self.cells, self.missing, self.unsettled = cells, missing, unsettled
        self.units = {column.name: column.unit for column in schema.units if column.unit}
        self.decimals = {column.name: column.decimal for column in schema.units}
        self.digits = {column.name: column.digits for column in schema.codes}
        self.gaps = {column.name: column.spellings for column in schema.gaps}
        self.profiles: dict[str, Profile] = {}
        self.faults: dict[str, str] = {}
        self.gaps_seen: dict[str, frozenset[str]] = {}

    @cached_property
    def sentinels(self) -> Floats:
        return missing_numbers(self.missing, self.cells.decimal) if self.missing else np.empty(0)

    def error(self, name: str, row: int, problem: str) -> ProxflowError:
        return ProxflowError(f"{self.cells.place(row)}, column {name!r}: {problem}")

    def require(self, name: str, good: Mask, problem: str) -> None:
        if not good.all():
            raise self.error(name, int(good.argmin()), problem)

    def levels(self, name: str) -> Levels:
        return self._levels(name, self._column(name))

    def lists(self, name: str) -> tuple[Levels, Ints]:
        """The items, and where each row's begin. A lone value is a list of one."""
        column = self.cells.table.column(name)
        if is_list(column.type):
            items, starts = flattened(column)
            return self._levels(name, items), starts
        levels = self.levels(name)
        problem = "this is a list written as text. Give the rows as JSON Lines or Parquet."
        self.require(name, ~levels.spread(matches(levels.names, r"\[.*\]"), False), problem)
        return levels, np.arange(len(column) + 1)

    def _levels(self, name: str, column: pa.ChunkedArray) -> Levels:
        levels = levels_of(column, self.missing)
        if name in self.units:
            levels = without_unit(levels, self.units[name])
        if len(self.sentinels):
            values = read_numbers(levels.names, self.cells.decimal)
            # A code such as 007 is not the missing value 7.
            padded = matches(levels.names, r"0\d.*")
            levels = levels.without(np.isin(values, self.sentinels) & ~padded)
        if name in self.digits:
            levels = by_value(levels, self.digits[name])
        return with_known_gaps(levels, self.gaps[name]) if name in self.gaps else levels

    def text(self, name: str) -> Strings:
        text = spell(plain(self._column(name)).combine_chunks())
        text = text.fill_null("") if text.null_count else text
        if self.missing:
            blank = pa.scalar("", text.type)
            text = pc.if_else(is_one_of(pc.utf8_trim_whitespace(text), self.missing), blank, text)
        return to_strings(without_gaps(text) if name in self.gaps else text)

    def numbers(self, name: str, *, boolean: bool = False) -> Floats:
        """float64, with NaN where a value is missing."""
        column = plain(self._column(name))
        if is_number(column.type) or (pa.types.is_boolean(column.type) and not boolean):
            return _typed_numbers(column)
        return self.spelled_numbers(name, self.levels(name), boolean=boolean)

    def spelled_numbers(self, name: str, levels: Levels, *, boolean: bool = False) -> Floats:
        values = read_numbers(levels.names, self._decimal(name))
        if boolean:
            values = np.where(np.isnan(values), read_booleans(levels.names), values)
        if (bad := self._unread(name, levels, values)) is not None:
            problem = self._why_no_number(name, levels.names.slice(bad, 1), boolean)
            self._fault(name, levels, bad, problem)
        return levels.spread(values, np.nan)

    def seconds(self, name: str, day_first: bool | None) -> Floats:
        column = self._column(name)
        if is_date(column.type) and name not in self.unsettled:
            return typed_seconds(column)
        levels = self.levels(name)
        seconds = read_dates(levels.names, day_first)
        if (bad := self._unread(name, levels, seconds)) is not None:
            doubtful = not np.isnan(read_both_ways(levels.names.slice(bad, 1))).all()
            problem = "may have the day or the month first" if doubtful else "is not a date"
            remedy = (
                "Write it as YYYY-MM-DD, list it in data.missing, "
                "or list the column in data.categorical."
            )
            self._fault(name, levels, bad, f"{problem}. {remedy}")
        return levels.spread(seconds, np.nan)

    def _decimal(self, name: str) -> str | None:
        return self.cells.decimal or self.decimals.get(name)

    def _column(self, name: str) -> pa.ChunkedArray:
        column = self.cells.table.column(name)
        if pa.types.is_nested(column.type):
            raise self.error(name, 0, "it holds lists or records. List it in data.ignore.")
        return column

    def _unread(self, name: str, levels: Levels, values: Floats) -> int | None:
        """The first level that was not understood."""
        if name in self.unsettled:
            self.profiles[name] = profile(levels, self.cells.decimal)
        unread = np.isnan(values)
        if unread.any():
            unread &= ~is_one_of(levels.names, NO_NUMBER)
        return int(unread.argmax()) if unread.any() else None

    def _fault(self, name: str, levels: Levels, level: int, problem: str) -> None:
        row = int((levels.codes == level).argmax())
        error = self.error(name, row, f"{quoted(levels.names[level].as_py())} {problem}")
        if name not in self.unsettled:
            raise error
        self.faults[name] = str(error)

    def _why_no_number(self, name: str, cell: pa.Array, boolean: bool) -> str:
        if not np.isnan([read_numbers(cell, mark) for mark in ".,"]).all():
            mark = self._decimal(name)
            known = f"the decimal mark here is {mark!r}" if mark else "its decimal mark is unclear"
            return f"cannot be read: {known}. Mend the cell, or set data.decimal."
        number = f"a number in {self.units[name]}" if name in self.units else "a number"
        return (
            f"is not {'true or false' if boolean else number}.\nMend the cell, list its "
            "spelling in data.missing, or list the column in data.categorical."
        )


def _typed_numbers(column: pa.ChunkedArray) -> Floats:
    if pa.types.is_duration(column.type):
        return _typed_numbers(column.cast(pa.duration("us"), safe=False).cast(pa.int64())) / 1e6
    if pa.types.is_decimal(column.type):
        # By way of text, because Arrow's direct cast does not round to the nearest double.
        column = column.cast(pa.string())
    values: Floats = column.cast(pa.float64(), safe=False).to_numpy()
    return values

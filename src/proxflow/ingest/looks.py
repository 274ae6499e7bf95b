"""What the first rows show of each column."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxflow.arrays import Floats, Mask
from proxflow.ingest.cells import Cells
from proxflow.ingest.dates import may_be_compact_dates
from proxflow.ingest.identifiers import (
    ID_PATTERNS,
    MIN_ROWS,
    NEARLY_ALL,
    ROWS_SEARCHED,
    Pattern,
    may_be_id,
    pattern_of,
)
from proxflow.ingest.levels import (
    Levels,
    as_mask,
    is_number,
    is_text,
    levels_of,
    matches,
    plain,
    spell,
)
from proxflow.ingest.lists import lists_of_codes
from proxflow.ingest.numbers import missing_numbers, read_numbers
from proxflow.ingest.profile import Profile, kinds, profile
from proxflow.ingest.units import commonest_units, may_scale, units_of, without_unit

Note = Literal["codes", "clock", "dictionary", "letters", "nested"] | Pattern

_ID_PROBES = 256
CODE = r"0\d{2,}|\d{17,}"
_CLOCK = r"\d\d?[:.]\d\d([:.]\d\d(\.\d+)?)? ?([AaPp][Mm])?"
_FEW_GRADES = 10


@dataclass(frozen=True)
class Look:
    """What only the sample tells of a column."""

    profile: Profile = field(default_factory=Profile)
    distinct: int | None = None
    note: Note | None = None
    probes: tuple[str, ...] = ()
    """The first values of what looks like a row id. They recur further down if it is none."""
    unit: str = ""
    """The one that the numbers share. The profile is of the cells without it."""
    rival_units: tuple[str, ...] = ()
    """Where they share none."""
    has_commas: bool = False


NUMBERS = Look(Profile(present=1, numbers=1))


def look_at(
    cells: Cells, names: Sequence[str], missing: tuple[str, ...], suspects: Collection[str]
) -> dict[str, Look]:
    """Columns are stacked and examined together, so that wide data costs little per column.

    Only `suspects` are tested for being ids or codes in the form of numbers.
    """
    types = dict(zip(cells.table.column_names, cells.table.schema.types, strict=True))
    looks = dict.fromkeys(names, NUMBERS)
    spelled = []
    for name in names:
        kind = types.get(name)
        if kind is None:
            continue
        if not is_number(kind):
            if pa.types.is_nested(kind) or _is_binary(kind):
                listed = lists_of_codes(cells.table.column(name))
                looks[name] = (
                    Look(note="nested") if listed is None else Look(Profile(listed=listed))
                )
            else:
                spelled.append(name)
        elif name in suspects and _may_be_no_amount(name, cells.table.column(name), missing):
            spelled.append(name)
    if not spelled or not cells.count:
        return looks | dict.fromkeys(spelled, Look())
    columns = [spell(plain(cells.table.column(name)).combine_chunks()) for name in spelled]
    levels = levels_of(pa.chunked_array(columns, pa.large_string()), missing)
    codes = levels.codes.reshape(len(spelled), cells.count)
    counts = kinds(levels.names, cells.decimal)
    marks = np.vstack([counts, _marks(levels.names, counts[0] > counts[1])])
    totals = np.array([levels.spread(row, 0).reshape(codes.shape).sum(axis=1) for row in marks])
    numbers = _without_missing(read_numbers(levels.names, cells.decimal), missing, cells.decimal)
    for name, own, sums in zip(spelled, codes, totals.T.tolist(), strict=True):
        found, marked = Profile(*sums[: len(counts)]), _Marked(*sums[len(counts) :])
        look = Look(found, note=_note(types[name], found, marked), has_commas=marked.commas > 0)
        if look.note not in (None, "letters") or not found.mostly(found.numbers):
            column = Levels(own, levels.names).occurring()
            look = _look_at_words(name, column, look, marked, cells.decimal)
        elif name in suspects:
            values = numbers[own[own >= 0]]
            look = replace(look, note=pattern_of(name, values[~np.isnan(values)]) or look.note)
            if look.note in ID_PATTERNS:
                column = Levels(own, levels.names).occurring()
                look = replace(look, distinct=len(column.names), probes=_probes(column))
        looks[name] = look
    return looks


@dataclass(frozen=True)
class _Marked:
    """How many of a column's cells have each form."""

    codes: int
    digits: int
    clocks: int
    letters: int
    amounts: int
    """Numbers with a unit."""
    commas: int


def _marks(names: pa.Array, words: Mask) -> list[Mask]:
    """For each field of `_Marked`, the names that have its form."""
    letters = as_mask(pc.equal(pc.binary_length(names), 1))
    amounts = words.copy()
    amounts[words] = as_mask(units_of(names.filter(words)).is_valid())
    codes, digits, clocks = (matches(names, form) for form in (CODE, r"\d+", _CLOCK))
    return [codes, digits, clocks, letters, amounts, as_mask(pc.match_substring(names, ","))]


def _note(kind: pa.DataType, found: Profile, marked: _Marked) -> Note | None:
    if pa.types.is_dictionary(kind):
        return "dictionary"
    if marked.codes and marked.digits == found.present and is_text(kind):
        return "codes"
    if found.mostly(marked.clocks) and not found.mostly(found.numbers):
        return "clock"
    return "letters" if marked.letters == found.present else None


def _look_at_words(
    name: str, column: Levels, look: Look, marked: _Marked, decimal: str | None
) -> Look:
    found, rows = look.profile, len(column.codes)
    look = replace(look, distinct=len(column.names))
    if look.note in (None, "letters") and not found.holds_dates:
        if 2 * (marked.amounts + found.numbers) > found.present:
            look = _look_at_amounts(
                column, replace(look, profile=profile(column, decimal)), decimal
            )
        if 2 * look.profile.numbers > found.present or look.rival_units:
            return look
    if len(column.names) >= NEARLY_ALL * rows and rows >= (3 if may_be_id(name) else MIN_ROWS):
        return replace(look, probes=_probes(column))
    return look


def _look_at_amounts(column: Levels, look: Look, decimal: str | None) -> Look:
    units = commonest_units(column)
    # 3G and 4G, or 2D and 3D, are names.
    if not units or (len(column.names) <= _FEW_GRADES and re.fullmatch("[A-Z]", units[0])):
        return look
    bare = profile(without_unit(column, units[0]), decimal)
    has_plain_numbers = np.nan_to_num(read_numbers(column.names, decimal)).any()
    if bare.mostly(bare.numbers) and not (has_plain_numbers and may_scale(units[0])):
        return replace(look, profile=bare, unit=units[0])
    if 2 * look.profile.numbers > look.profile.present:
        return look
    if len(units) == 1 and not has_plain_numbers:
        return replace(look, profile=bare)
    return replace(look, rival_units=units) if len(column.names) > _FEW_GRADES else look


def _probes(column: Levels) -> tuple[str, ...]:
    first = np.unique(column.codes[:_ID_PROBES])
    return tuple(column.names.take(first[first >= 0]).to_pylist())


def _may_be_no_amount(name: str, column: pa.ChunkedArray, missing: tuple[str, ...]) -> bool:
    """For a column stored as numbers, which is spelled out only if that may change its role."""
    if pa.types.is_duration(column.type):
        return False
    values = plain(column[: 2 * ROWS_SEARCHED]).cast(pa.float64(), safe=False).to_numpy()
    values = _without_missing(values, missing, None)
    values = values[~np.isnan(values)]
    are_dates = len(values) > 0 and may_be_compact_dates(values).mean() >= NEARLY_ALL
    return are_dates or pattern_of(name, values) is not None


def _without_missing(values: Floats, missing: tuple[str, ...], decimal: str | None) -> Floats:
    if not missing:
        return values
    return np.where(np.isin(values, missing_numbers(missing, decimal)), np.nan, values)


def _is_binary(kind: pa.DataType) -> bool:
    types = pa.types
    kind = kind.value_type if types.is_dictionary(kind) else kind
    return bool(
        types.is_binary(kind)
        or types.is_binary_view(kind)
        or types.is_large_binary(kind)
        or types.is_fixed_size_binary(kind)
        or isinstance(kind, pa.BaseExtensionType)
    )

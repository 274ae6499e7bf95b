"""The role of one column that the config does not name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxflow.arrays import Mask
from proxflow.data.table import ColumnNote
from proxflow.ingest.cells import Cells
from proxflow.ingest.levels import Levels, as_mask, is_text, levels_of, matches, plain, spell
from proxflow.ingest.profile import Profile, kinds

ID_PROBES = 256
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|(row|record|serial)[\W_]?(id|no|num|number)"
    r"|index|idx|row|rownames?|obs)|.*[a-z](Id|ID)|(ID[a-z]|Id[A-Z]).*"
)
_INDEX_NAME = re.compile(r"Unnamed: \d+|__index_level_\d+__|__null_dask_index__|\.\.\.\d+")
_CODE = r"0\d{2,}|\d{17,}"
_CLOCK = r"\d\d?[:.]\d\d([:.]\d\d(\.\d+)?)? ?([AaPp][Mm])?"
_FEW_LEVELS = 100
_MIN_ROWS_FOR_ID = 20


@dataclass(frozen=True)
class Look:
    """What only the sample tells of a column."""

    profile: Profile = field(default_factory=Profile)
    distinct: int | None = None
    note: str | None = None
    """`codes`, `clock`, `dictionary`, `letters` or `nested`, where the column is one of those."""
    probes: tuple[str, ...] = ()
    """The first values of what looks like a row id. They recur further down if it is none."""


NUMBERS = Look(Profile(present=1, numbers=1))


def look_at(
    cells: Cells, names: Sequence[str], missing: tuple[str, ...], ids: bool
) -> dict[str, Look]:
    """Columns are stacked and examined together, so that wide data costs little per column."""
    types = dict(zip(cells.table.column_names, cells.table.schema.types, strict=True))
    looks = dict.fromkeys(names, NUMBERS)
    spelled = []
    for name in names:
        kind = types.get(name, pa.float64())
        if pa.types.is_nested(kind) or _is_binary(kind):
            looks[name] = Look(note="nested")
        elif not is_number(kind) or (ids and name in types and may_be_id(name)):
            spelled.append(name)
    if not spelled or not cells.count:
        return looks | dict.fromkeys(spelled, Look())
    columns = [spell(plain(cells.table.column(name)).combine_chunks()) for name in spelled]
    levels = levels_of(pa.chunked_array(columns, pa.large_string()), missing)
    codes = levels.codes.reshape(len(spelled), cells.count)
    marks = np.vstack([kinds(levels.names, cells.decimal), _marks(levels.names)])
    totals = np.array([levels.spread(row, 0).reshape(codes.shape).sum(axis=1) for row in marks])
    for name, own, sums in zip(spelled, codes, totals.T.tolist(), strict=True):
        found = Profile(*sums[:-4])
        note = _note(types[name], found, *sums[-4:])
        looks[name] = _look(name, Levels(own, levels.names), found, note, ids)
    return looks


def _note(
    kind: pa.DataType, found: Profile, codes: int, digits: int, clocks: int, letters: int
) -> str | None:
    if pa.types.is_dictionary(kind):
        return "dictionary"
    if codes and digits == found.present and is_text(kind):
        return "codes"
    if found.mostly(clocks) and not found.mostly(found.numbers):
        return "clock"
    return "letters" if letters == found.present else None


def _look(name: str, cells: Levels, found: Profile, note: str | None, ids: bool) -> Look:
    """Numbers are an id only under the name of one, because 1, 2, 3 may well be a feature."""
    numbers = found.mostly(found.numbers) and note != "codes"
    if numbers and not may_be_id(name):
        return Look(found, note=note)
    distinct = len(np.unique(cells.codes[cells.codes >= 0]))
    unique = distinct == len(cells.codes) >= (3 if may_be_id(name) else _MIN_ROWS_FOR_ID)
    probes = cells.names.take(cells.codes[:ID_PROBES]).to_pylist() if unique and ids else []
    if numbers and not all(value.removesuffix(".0").isdigit() for value in probes):
        probes = []
    return Look(found, distinct, note, tuple(probes))


def judge(name: str, look: Look, found: Profile) -> ColumnNote:
    """The role is `numeric`, `boolean`, `date`, `categorical`, `text` or `ignore`."""
    if found is NUMBERS.profile:
        return ColumnNote(name, "numeric", "numbers")
    return ColumnNote(name, *_role_and_reason(look, found))


def day_first(found: Profile) -> bool | None:
    return None if found.day_first == found.month_first else found.day_first > found.month_first


def holds_dates(found: Profile) -> bool:
    return found.mostly(max(found.day_first, found.month_first))


def holds_booleans(look: Look, found: Profile) -> bool:
    """A column of nothing but F, or of nothing but N, more likely holds codes."""
    both = found.trues and found.falses
    words = found.trues + found.falses
    return 0 < words == found.present and bool(both or look.note != "letters")


def is_number(kind: pa.DataType) -> bool:
    types = pa.types
    return bool(
        types.is_floating(kind)
        or types.is_integer(kind)
        or types.is_decimal(kind)
        or types.is_duration(kind)
    )


def may_be_id(name: str) -> bool:
    return _ID_NAME.fullmatch(name) is not None


def is_index_name(name: str) -> bool:
    return _INDEX_NAME.fullmatch(name) is not None


def _role_and_reason(look: Look, found: Profile) -> tuple[str, str]:
    if look.note == "nested":
        return "ignore", "lists, records or bytes"
    if not found.present:
        return "ignore", "empty"
    if holds_booleans(look, found):
        return "boolean", "true or false, read as 1 or 0"
    if holds_dates(found):
        if found.ambiguous and day_first(found) is None:
            return "ignore", "dates that may have the day or the month first; write YYYY-MM-DD"
        return "date", "dates"
    words = 1 + found.spaces / found.present
    varied = look.distinct is None or 2 * look.distinct > look.profile.present
    many = look.distinct is None or look.distinct > _FEW_LEVELS
    if look.note == "clock" and many:
        return "ignore", "times of day; join them to the date to use them"
    if (words >= 2 and varied) or (words >= 5 and many) or words >= 12:
        return "text", f"about {words:.0f} words a cell"
    if look.probes and found.repeats <= 1.1 * len(look.probes):
        return "ignore", "a row id: every value differs"
    if look.note == "codes":
        return "categorical", "codes with leading zeros or too many digits for a number"
    if look.note == "dictionary":
        return "categorical", "stored as categories"
    if found.mostly(found.numbers):
        return "numeric", "numbers"
    if 2 * found.numbers > found.present:
        return "categorical", "many numbers, but over a tenth of the cells are not"
    return "categorical", "names or codes"


def _marks(names: pa.Array) -> list[Mask]:
    letters = as_mask(pc.equal(pc.binary_length(names), 1))
    return [matches(names, _CODE), matches(names, r"\d+"), matches(names, _CLOCK), letters]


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

"""Dates as seconds since 1970, and the features that are made of them."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxflow.arrays import Floats, Mask
from proxflow.data.table import Coded
from proxflow.ingest.levels import as_mask, cast_all, to_strings

DAY = 86_400
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
PART_NAMES = {
    "month": _MONTHS,
    "weekday": ("Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed"),  # 1970 began on a Thursday
    "hour": tuple(f"{hour:02}" for hour in range(24)),
}
_NAMED_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_WHOLE_MONTH = (
    rf"(?P<month>{'|'.join(_MONTHS)})"
    r"(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
)
_YEAR = r"(?P<year>(?:18|19|20)\d\d)"
_CLOCK = (
    r"(?:(?:T|:|,? +)(?P<hour>\d\d?)[:.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:Z|UTC|GMT)?(?P<zone>[-+]\d\d(?::?\d\d)?)?)?"
)
_UNAMBIGUOUS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    rf"(?:[a-z]+, )?(?P<day>\d\d?)[- ]{_NAMED_MONTH}[-, ]+(?P<year>\d{{4}}|\d\d)",
    rf"(?:[a-z]+, )?{_NAMED_MONTH} (?P<day>\d\d?),? (?P<year>\d{{4}})",
    rf"(?P<day>\d\d?)/?{_WHOLE_MONTH}/?(?P<year>\d{{4}}|\d\d)",
    rf"{_YEAR}[-/ ]{_WHOLE_MONTH}(?:[-/ ](?P<day>\d\d?))?",
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)(?:\.0)?",
    rf"{_YEAR}[\x{{5e74}}\x{{b144}}] ?(?P<month>\d\d?)[\x{{6708}}\x{{c6d4}}]"
    r"(?: ?(?P<day>\d\d?)[\x{65e5}\x{c77c}])?",
    # A month or a quarter stands for its first day.
    rf"{_WHOLE_MONTH}(?:[-/ ]|, )?(?P<year>\d{{4}})",
    rf"{_WHOLE_MONTH}(?:-| ?')(?P<year>\d\d)",
    rf"{_YEAR}[-/](?P<month>\d\d)",
    rf"{_YEAR}m(?P<month>\d\d?)",
    rf"(?P<month>\d\d?)[-/]{_YEAR}",
    rf"{_YEAR}[- ]?q(?P<quarter>[1-4])",
    rf"q(?P<quarter>[1-4])[-/ ]?{_YEAR}",
)
_EITHER_WAY = r"(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/](?P<year>\d{4}|\d\d)"
_LOOKS_LIKE_DATE = (
    r"^(\d+[-/.]\d+[-/.]\d|\d+[- ][A-Za-z]{3}|[A-Za-z]{3,9}[.,]? \w"
    rf"|(?i:\d*/?({'|'.join(_MONTHS)}))"
    r"|(\d\d?[-/]|[Qq]\d.?)(18|19|20)\d\d$|(18|19|20)\d\d([^\d.]|\d{4}($|[T .])))"
)


def is_date(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def typed_seconds(column: pa.Array) -> Floats:
    """Times with a zone are taken in UTC."""
    stamps = column if pa.types.is_timestamp(column.type) else column.cast(pa.timestamp("ms"))
    micro = stamps.cast(pa.timestamp("us", stamps.type.tz), safe=False).cast(pa.int64())
    seconds: Floats = micro.to_numpy(zero_copy_only=False) / 1e6
    return seconds


def read_both_ways(names: pa.Array) -> tuple[Floats, Floats]:
    """Seconds if 01/02/2024 has the day first, and if it has the month first; NaN for no date."""
    seconds = np.full(len(names), np.nan)
    left = as_mask(pc.match_substring_regex(names, _LOOKS_LIKE_DATE))
    if not left.any():
        return seconds, seconds
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            seconds[left] = typed_seconds(cast_all(names.filter(left), pa.timestamp("us", zone)))
            return seconds, seconds
    for pattern in _UNAMBIGUOUS:
        seconds[left] = _read(names.filter(left), pattern)[0]
        left &= np.isnan(seconds)
        if not left.any():
            return seconds, seconds
    day_first, month_first = seconds.copy(), seconds.copy()
    day_first[left], month_first[left] = _read(names.filter(left), _EITHER_WAY)
    return day_first, month_first


def read_dates(names: pa.Array, day_first: bool | None) -> Floats:
    """With no known order, only dates that have one reading are read."""
    by_day, by_month = read_both_ways(names)
    if day_first is not None:
        return by_day if day_first else by_month
    return np.where(np.abs(by_day - by_month) > 0, np.nan, np.fmax(by_day, by_month))


def may_be_compact_dates(numbers: Floats) -> Mask:
    """As 20150115 is."""
    return (numbers >= 1800_01_01) & (numbers <= 2099_12_31)


def begin_a_month(seconds: Floats) -> Mask:
    days = (np.nan_to_num(seconds) // DAY).astype(np.int64).astype("datetime64[D]")
    first: Mask = days == days.astype("datetime64[M]")
    return first


def date_part(seconds: Floats, part: str) -> Coded:
    known = ~np.isnan(seconds)
    whole = np.floor(seconds[known]).astype(np.int64)
    unit = {"month": "M", "weekday": "D", "hour": "h"}[part]
    count = whole.astype("datetime64[s]").astype(f"datetime64[{unit}]").astype(np.int64)
    names = PART_NAMES[part]
    occurring, indices = np.unique(count % len(names), return_inverse=True)
    codes = np.full(len(seconds), -1, np.int32)
    codes[known] = indices
    return Coded(codes, to_strings(pa.array([names[i] for i in occurring], pa.large_string())))


def _read(names: pa.Array, pattern: str) -> Floats:
    """(2, names): seconds as the pattern has it, and with day and month swapped.

    Arrow's own strptime would roll 30 February over into March.
    """
    seconds = np.full((2, len(names)), np.nan)
    found = pc.extract_regex(pc.utf8_lower(names), f"(?i)^{pattern}{_CLOCK}$")
    matched = as_mask(found.is_valid())
    if not matched.any():
        return seconds
    fields = found.filter(matched)
    year, month = _number(fields, "year"), np.stack([_month(fields), _day(fields)])
    year, day = np.where(year < 100, 1969 + (year - 69) % 100, year), month[::-1]
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    first, following = (m.astype("datetime64[D]").astype(np.int64) for m in (months, months + 1))
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    seconds[:, matched] = np.where(valid, (first + day - 1) * DAY + _clock(fields), np.nan)
    return seconds


def _clock(fields: pa.StructArray) -> Floats:
    hour, minute, second = (_number(fields, name) for name in ("hour", "minute", "second"))
    valid = (hour <= 24) & (minute < 60) & (second < 61)
    morning, afternoon = (as_mask(pc.equal(fields.field("half"), half)) for half in ("am", "pm"))
    hour = np.where(morning | afternoon, hour % 12 + 12 * afternoon, hour)
    hhmm = pc.utf8_rpad(pc.replace_substring(fields.field("zone"), ":", ""), 5, "0")
    zone = hhmm.cast(pa.float64()).to_numpy()
    minutes = hour * 60 + minute - (np.trunc(zone / 100) * 60 + np.fmod(zone, 100))
    return np.where(valid, minutes * 60 + second, np.nan)


def _day(fields: pa.StructArray) -> Floats:
    if "day" not in fields.type.names:
        return np.ones(len(fields))
    return np.where(as_mask(pc.equal(fields.field("day"), "")), 1, _number(fields, "day"))


def _month(fields: pa.StructArray) -> Floats:
    if "quarter" in fields.type.names:
        return 3 * _number(fields, "quarter") - 2
    named = pc.index_in(fields.field("month"), pa.array([name.lower() for name in _MONTHS]))
    if named.null_count:
        return _number(fields, "month")
    months: Floats = named.to_numpy() + 1.0
    return months


def _number(fields: pa.StructArray, name: str) -> Floats:
    numbers: Floats = pc.utf8_lpad(fields.field(name), 1, "0").cast(pa.float64()).to_numpy()
    return numbers

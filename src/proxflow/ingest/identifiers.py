"""Whole numbers that are no amounts: counters, row ids and codes."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from proxflow.arrays import Floats

Pattern = Literal["id", "named id", "counter", "time steps", "rising", "named codes", "like codes"]
ID_PATTERNS = ("id", "named id", "counter")
"""A named id is a code if it recurs further down, and the others are then amounts."""

MIN_ROWS = 20
"""Fewer values may all differ, or rise by one, by chance."""
NEARLY_ALL = 0.9

ROWS_SEARCHED = 1000
"""Few enough that the sample of any format has them, so that all formats agree."""

_DISTINCT_IDS = 0.8
"""The share of an id's values that must differ. Real files repeat a few."""
_MIN_ROWS_IN_ANY_ORDER = 50
_LEAST_NEIGHBOURS = 30
_EDGE_COLUMNS = 500

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|(row|record|serial)[\W_]?(id|no|num|number)"
    r"|index|idx|row|rownames?|obs)|.*[a-z](Id|ID)|(ID[a-z]|Id[A-Z]).*"
)
_INDEX_NAME = re.compile(r"Unnamed: \d+|__index_level_\d+__|__null_dask_index__|\.\.\.\d+")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_CODE_WORD = re.compile(r"id|(zip|post|postal|pin|area)?code|zip|plz|fips|naics|sku")
_TIME_WORD = re.compile(
    r"(year|yr|quarter|month|week|day|date|hour|minute|second|time|timestamp|period|epoch|age)s?"
    r"|t|trend"
)


def searched(names: Sequence[str]) -> Sequence[str]:
    """The columns of numbers that are examined. The middle of a wide table holds measurements."""
    if len(names) <= 2 * _EDGE_COLUMNS:
        return names
    return (*names[:_EDGE_COLUMNS], *names[-_EDGE_COLUMNS:])


def may_be_id(name: str) -> bool:
    return _ID_NAME.fullmatch(name) is not None


def is_index_name(name: str) -> bool:
    return _INDEX_NAME.fullmatch(name) is not None


def pattern_of(name: str, values: Floats) -> Pattern | None:
    """What a column's first numbers suggest, in row order and without the missing ones."""
    values = values[:ROWS_SEARCHED]
    if len(values) < 3 or not _are_whole(values[:16]) or not _are_whole(values):
        return None
    distinct = np.unique(values)
    words = [word.lower() for word in _WORD.findall(name)]
    if len(distinct) >= _DISTINCT_IDS * len(values):
        if may_be_id(name):
            return "named id" if _names_a_code(words) else "id"
        is_time = (
            _are_years(distinct)
            or _are_unix_times(distinct)
            or any(map(_TIME_WORD.fullmatch, words))
        )
        if _counts_rows(values, distinct):
            return "time steps" if is_time else "counter"
        if len(values) >= MIN_ROWS and not is_time and (np.diff(values) > 0).mean() >= NEARLY_ALL:
            return "rising"
    if len(distinct) > 2 and _names_a_code(words):
        return "named codes"
    return "like codes" if _look_like_codes(values, distinct) else None


def _are_whole(values: Floats) -> bool:
    return bool(((values == np.trunc(values)) & (values >= 0) & np.isfinite(values)).all())


def _are_years(distinct: Floats) -> bool:
    return bool(distinct[0] >= 1700 and distinct[-1] <= 2100)


def _are_unix_times(distinct: Floats) -> bool:
    return bool(distinct[0] >= 1.1e9 and distinct[-1] <= 2.1e9)


def _counts_rows(values: Floats, distinct: Floats) -> bool:
    """Amounts that lie this close together would often be equal, which these are not."""
    if len(values) < MIN_ROWS:
        return False
    steps = np.diff(values)
    if max((steps == 1).mean(), (steps == -1).mean()) >= 0.7:
        return True
    # Amounts drawn at random have one tie for every two pairs of neighbours.
    neighbours, ties = np.count_nonzero(np.diff(distinct) == 1), len(values) - len(distinct)
    if neighbours == len(values) - 1 or neighbours >= 8 * ties + _LEAST_NEIGHBOURS:
        return True
    if len(values) < _MIN_ROWS_IN_ANY_ORDER:
        return False
    some_rows_removed = (steps > 0).mean() >= 0.99 and np.median(steps) <= 4 and steps.std() > 0
    return bool(some_rows_removed or neighbours >= 0.75 * len(distinct))


def _names_a_code(words: list[str]) -> bool:
    """`store_id` and `ZipCode` do, and `lines_of_code` does not."""
    return bool(words and _CODE_WORD.fullmatch(words[-1]) and "of" not in words)


def _look_like_codes(values: Floats, distinct: Floats) -> bool:
    """They recur and have one length, of four digits or more, yet are neither round nor years."""
    lowest, highest = int(distinct[0]), int(distinct[-1])
    return bool(
        len(values) >= MIN_ROWS
        and 2 < len(distinct) <= len(values) / 3
        and len(str(lowest)) == len(str(highest)) >= 4
        and (distinct % 5 == 0).mean() < 0.75
        and not _are_years(distinct)
    )

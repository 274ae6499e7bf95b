"""The order in which people expect a category's levels."""

import re
from collections.abc import Sequence

from proxflow.split.levels import sorted_levels

_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_MONTHS = "january february march april may june july august september october november december"
_CALENDARS = tuple(
    {spelling: rank for rank, name in enumerate(names.split()) for spelling in (name, name[:3])}
    for names in (_WEEKDAYS, _MONTHS)
)


def natural_order(levels: Sequence[str], declared: Sequence[str] = ()) -> list[str]:
    """As `declared`; else by the calendar, by value, or as text in which 2 comes before 10."""
    if declared:
        ranks = {level: rank for rank, level in enumerate(declared)}
        return sorted(natural_order(levels), key=lambda level: ranks.get(level, len(ranks)))
    for calendar in _CALENDARS:
        if all(level.lower() in calendar for level in levels):
            return sorted(levels, key=lambda level: calendar[level.lower()])
    return sorted_levels(levels) if all(map(_is_number, levels)) else sorted(levels, key=_reading)


def _is_number(level: str) -> bool:
    return re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", level) is not None


def _reading(level: str) -> list[tuple[int, str]]:
    """Runs of text and of digits in turn. Of two runs of digits, the longer is the larger."""
    runs = re.split(r"0*([0-9]+)", level.casefold())
    return [(len(run) if index % 2 else 0, run) for index, run in enumerate(runs)]

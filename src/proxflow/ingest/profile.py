"""Counts of the kinds of cell in a column. They add up over blocks, so they cover every row."""

from dataclasses import dataclass, replace
from operator import add

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxflow.arrays import Array, Floats, Ints
from proxflow.ingest.dates import DAY, begin_a_month, may_be_compact_dates, read_both_ways
from proxflow.ingest.levels import Levels, is_one_of, matches, to_strings
from proxflow.ingest.numbers import (
    NO_NUMBER,
    are_words,
    may_be_numbers,
    read_booleans,
    read_numbers,
)

MOSTLY = 0.9
_STRAYS = 3
_UNSPACED = {
    r"[\p{Han}\p{Hiragana}\p{Katakana}]": 2,
    r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]": 4,
}
"""Scripts with no spaces between words, and about how many characters a word has."""


@dataclass(frozen=True)
class Profile:
    present: int = 0
    """Cells that no spelling of a missing number covers."""
    numbers: int = 0
    trues: int = 0
    falses: int = 0
    day_first: int = 0
    """Dates if the day comes first. Most spellings count here and in `month_first`."""
    month_first: int = 0
    ambiguous: int = 0
    """Dates that have two readings."""
    timed: int = 0
    """Dates with a time of day."""
    daily: int = 0
    """Dates past the first of their month."""
    breaks: int = 0
    """Breaks between words."""
    repeats: int = 0
    """Cells that hold one of the first values of a suspected id."""
    fractions: int = 0
    """Cells of a suspected id that are no whole numbers."""
    listed: int = 0
    """Words or codes within lists."""
    strays: tuple[str, ...] = ()
    """The first few cells that are no numbers, in a column that has some."""

    def __add__(self, other: "Profile") -> "Profile":
        total = Profile(*map(add, vars(self).values(), vars(other).values()))
        return replace(total, strays=tuple(dict.fromkeys(total.strays))[:_STRAYS])

    @property
    def holds_dates(self) -> bool:
        return self.mostly(max(self.day_first, self.month_first))

    def mostly(self, count: int) -> bool:
        return count > 0 and count >= MOSTLY * self.present


def profile(levels: Levels, decimal: str | None) -> Profile:
    counts = kinds(levels.names, decimal)
    strays = levels.names.filter(counts[0] > counts[1])[:_STRAYS].to_pylist()
    return replace(Profile(*(counts @ levels.counts()).tolist()), strays=tuple(strays))


def number_profile(levels: Levels, decimal: str | None) -> Profile:
    """Only `present` and `numbers`: enough to see that categories are still categories."""
    if are_words(levels.names):
        return Profile(int(np.count_nonzero(levels.codes >= 0)))
    counts = levels.counts()
    present = int(counts[~is_one_of(levels.names, NO_NUMBER)].sum())
    if not may_be_numbers(levels.names).any():
        return Profile(present)
    values = _under_either_mark(levels.names, decimal)
    return Profile(present, int(counts[~np.isnan(values)].sum()))


def id_profile(levels: Levels, probes: tuple[str, ...]) -> Profile:
    """Only `repeats` and `fractions`: enough to see that a row id is still one."""
    counts, data = levels.counts(), to_strings(levels.names).data
    repeats = int(counts[is_one_of(levels.names, probes)].sum())
    if not ((data == ord(".")) | (data == ord(","))).any():
        return Profile(repeats=repeats)
    # Three digits after the mark may be thousands.
    fractions = matches(levels.names, r"-?\d*[.,](\d?[1-9]|[1-9]0|\d{3,}[1-9])")
    return Profile(repeats=repeats, fractions=int(counts[fractions].sum()))


def kinds(names: pa.Array, decimal: str | None) -> Array:
    """(the fields of a Profile up to `breaks`, names): what one cell of each name adds."""
    counts = np.zeros((10, len(names)), np.int64)
    counts[0] = present = ~is_one_of(names, NO_NUMBER)
    values = _under_either_mark(names, decimal)
    counts[1] = numbers = ~np.isnan(values)
    others = (present & ~numbers) | may_be_compact_dates(values)
    if others.any():
        words = names.filter(others)
        booleans = read_booleans(words)
        by_day, by_month = read_both_ways(words)
        counts[2:, others] = (
            booleans == 1,
            booleans == 0,
            ~np.isnan(by_day),
            ~np.isnan(by_month),
            np.abs(by_day - by_month) > 0,
            np.fmax(by_day, by_month) % DAY > 0,
            ~begin_a_month(np.fmax(by_day, by_month)),
            _breaks(words),
        )
    return counts


def _breaks(names: pa.Array) -> Ints:
    breaks: Ints = np.sum([pc.count_substring(names, space) for space in " \xa0\u3000"], axis=0)
    if pc.all(pc.string_is_ascii(names)).as_py():
        return breaks
    for script, word_length in _UNSPACED.items():
        characters = pc.count_substring_regex(names, script).to_numpy()
        breaks = np.maximum(breaks, (characters - 1) // word_length)
    return breaks


def _under_either_mark(names: pa.Array, decimal: str | None) -> Floats:
    """A number in the wrong notation is an error, and never a category."""
    values = read_numbers(names, decimal or ".")
    if (unread := np.isnan(values)).any():
        values = values.copy()
        values[unread] = read_numbers(names.filter(unread), "." if decimal == "," else ",")
    return values

"""Counts of the kinds of cell in a column. They add up over blocks, so they cover every row."""

from dataclasses import dataclass
from operator import add

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxflow.arrays import Array
from proxflow.ingest.dates import DAY, read_both_ways
from proxflow.ingest.levels import Levels, is_one_of
from proxflow.ingest.numbers import (
    NO_NUMBER,
    are_words,
    may_be_numbers,
    read_booleans,
    read_numbers,
)

MOSTLY = 0.9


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
    spaces: int = 0
    repeats: int = 0
    """Cells that hold one of the first values of a suspected id."""

    def __add__(self, other: "Profile") -> "Profile":
        return Profile(*map(add, vars(self).values(), vars(other).values()))

    def mostly(self, count: int) -> bool:
        return count > 0 and count >= MOSTLY * self.present


def profile(levels: Levels, decimal: str | None) -> Profile:
    return Profile(*(kinds(levels.names, decimal) @ levels.counts()).tolist())


def number_profile(levels: Levels, decimal: str | None) -> Profile:
    """Only `present` and `numbers`: enough to see that categories are still categories."""
    if are_words(levels.names):
        return Profile(int(np.count_nonzero(levels.codes >= 0)))
    counts = levels.counts()
    present = int(counts[~is_one_of(levels.names, NO_NUMBER)].sum())
    if not may_be_numbers(levels.names).any():
        return Profile(present)
    return Profile(present, int(counts[_is_number(levels.names, decimal)].sum()))


def kinds(names: pa.Array, decimal: str | None) -> Array:
    """(the fields of a Profile up to `spaces`, names): what one cell of each name adds."""
    counts = np.zeros((9, len(names)), np.int64)
    counts[0] = present = ~is_one_of(names, NO_NUMBER)
    counts[1] = numbers = _is_number(names, decimal)
    others = present & ~numbers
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
            sum(pc.count_substring(words, space).to_numpy() for space in " \xa0"),
        )
    return counts


def _is_number(names: pa.Array, decimal: str | None) -> Array:
    """Under either mark: a number in the wrong notation is an error, and never a category."""
    found = ~np.isnan(read_numbers(names, decimal or "."))
    if not found.all():
        other = "." if decimal == "," else ","
        found[~found] = ~np.isnan(read_numbers(names.filter(~found), other))
    return found

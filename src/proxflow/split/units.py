"""Rows that must stay together, a group or a moment in time, counted in bounded memory."""

from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.spans import murmur
from proxflow.data.table import Coded
from proxflow.split.ranks import random_keys

MAX_GROUP_UNITS = 2**14
MAX_TIME_UNITS = 2**18


@dataclass(frozen=True)
class Units:
    """Distinct keys, less the fewest low bits that leave at most `limit` of them.

    That depends on the set of keys alone, so the order of merging does not matter.
    """

    limit: int
    shift: int
    keys: Ints
    """Sorted."""
    rows: Floats
    label_sums: Floats

    @classmethod
    def count(cls, keys: Ints, labels: Ints, limit: int) -> "Units":
        return cls._tally(limit, 0, keys, np.ones(len(keys)), labels.astype(np.float64))

    def merge(self, other: "Units") -> "Units":
        shift = max(self.shift, other.shift)
        return self._tally(
            self.limit,
            shift,
            np.concatenate([units.keys >> shift - units.shift for units in (self, other)]),
            np.concatenate([self.rows, other.rows]),
            np.concatenate([self.label_sums, other.label_sums]),
        )

    def find(self, keys: Ints) -> Ints:
        return np.searchsorted(self.keys, keys >> self.shift)

    @classmethod
    def _tally(cls, limit: int, shift: int, keys: Ints, rows: Floats, sums: Floats) -> "Units":
        distinct = np.sort(keys)
        further = 0
        while np.count_nonzero(np.diff(distinct >> further)) >= limit:
            further += 1
        distinct, unit = np.unique(keys >> further, return_inverse=True)
        totals = [np.bincount(unit, x).astype(np.float64) for x in (rows, sums)]
        return cls(limit, shift + further, distinct, *totals)


def group_keys(group: Coded, seed: int) -> Ints:
    """A seeded 64-bit hash of each row's group."""
    high, low = (murmur(group.levels, int(key)) for key in random_keys(seed, 2) >> 31)
    return (high << 32 | low & 0xFFFFFFFF)[group.codes]


def time_keys(time: Floats) -> Ints:
    """Integers in the same order as the times."""
    bits = np.abs(time).astype(np.float64).view(np.int64)
    return np.where(time < 0, -bits, bits)


def pack_groups(rows: Floats, label_sums: Floats, shares: Floats, seed: int) -> Ints:
    """Put each unit in a bin, so that bins get their `shares` of the rows and of each class.

    Large units go first, each to the bin that is furthest behind. A unit counts towards its
    mean label, which stratifies groups that hold one class each. No bin is left empty.
    """
    strata = np.rint(label_sums / rows).astype(np.int64)
    jitter = 1 + random_keys(seed, len(rows)) / 2**62
    stratum_rows = np.bincount(strata, rows)
    all_rows = rows.sum()
    load = np.zeros((len(stratum_rows), len(shares)))
    total = np.zeros(len(shares))
    bins = np.empty(len(rows), np.int64)
    for done, unit in enumerate(np.argsort(-rows * jitter)):
        stratum, half = strata[unit], rows[unit] / 2
        filled = (total + half) / all_rows + (load[stratum] + half) / stratum_rows[stratum]
        if len(rows) - done <= len(shares) - np.count_nonzero(total):
            filled[total > 0] = np.inf
        bins[unit] = chosen = (filled / shares).argmin()
        load[stratum, chosen] += rows[unit]
        total[chosen] += rows[unit]
    return bins


def cut_times(rows: Floats, shares: Floats) -> Ints:
    """Cut units, in order, into blocks that get their `shares` of the rows. None is left empty."""
    ends = np.cumsum(rows)
    middles = ends - rows / 2
    blocks = np.empty(len(rows), np.int64)
    start = 0
    for block, share in enumerate(shares):
        done = ends[start - 1] if start else 0
        goal = done + (ends[-1] - done) * share / shares[block:].sum()
        room = len(rows) - (len(shares) - 1 - block)
        stop = min(max(int(np.searchsorted(middles, goal)), start + 1), room)
        blocks[start:stop] = block
        start = stop
    return blocks

"""The first sweep of a split: how many rows each class, group, time and named fold has."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from proxflow.arrays import Ints, Mask
from proxflow.data.chunks import Chunk
from proxflow.data.records import unpack
from proxflow.data.table import Labels, Rows, label_indices
from proxflow.split.units import MAX_GROUP_UNITS, MAX_TIME_UNITS, Units, group_keys, time_keys

MAX_FOLDS = 100


@dataclass(frozen=True)
class Census:
    strata: tuple[Ints, ...]
    """For each chunk, its rows of each class."""
    units: Units | None
    fold_names: frozenset[str]

    def merge(self, other: "Census") -> "Census":
        units = self.units and other.units and self.units.merge(other.units)
        return Census(self.strata + other.strata, units, self.fold_names | other.fold_names)


@dataclass(frozen=True)
class RowTraits:
    """Reads from a chunk what the split depends on. Rows of weight 0 are passed over."""

    labels: Labels | None
    seed: int

    def used(self, rows: Rows) -> Mask:
        return np.ones(rows.count, np.bool_) if rows.weight is None else rows.weight > 0

    def strata(self, rows: Rows, used: Mask) -> Ints:
        if self.labels is None or rows.target is None:
            return np.zeros(np.count_nonzero(used), np.int32)
        return label_indices(rows.target, self.labels)[used]

    def unit_keys(self, rows: Rows, used: Mask) -> Ints | None:
        if rows.group is not None:
            return group_keys(rows.group, self.seed)[used]
        return None if rows.time is None else time_keys(rows.time[used])

    def census(self, chunks: Iterable[Chunk]) -> Census:
        return reduce(Census.merge, (self._count(unpack(Rows, c.load())) for c in chunks))

    def _count(self, rows: Rows) -> Census:
        used = self.used(rows)
        strata, keys = self.strata(rows, used), self.unit_keys(rows, used)
        limit = MAX_TIME_UNITS if rows.group is None else MAX_GROUP_UNITS
        return Census(
            (np.bincount(strata, minlength=len(self.labels.names) if self.labels else 1),),
            None if keys is None else Units.count(keys, strata, limit),
            self._fold_names(rows, used),
        )

    def _fold_names(self, rows: Rows, used: Mask) -> frozenset[str]:
        if rows.fold is None:
            return frozenset()
        codes = np.unique(rows.fold.codes[used])
        levels = rows.fold.levels.to_list()
        # One name too many is enough for a refusal.
        return frozenset(levels[code] for code in codes[: MAX_FOLDS + 1])

"""How a model tells new levels from those that it met in training and does not use."""

from dataclasses import dataclass

import numpy as np

from proxflow.data.spans import murmur
from proxflow.data.table import Schema
from proxflow.features.batch import Batch
from proxflow.features.keys import ALL_BITS, KeySet, to_keys
from proxflow.features.sorting import distinct
from proxflow.features.terms.category import Category

_LEAST_BITS = 24
_SPARE_BITS = 10
"""Beyond those that number the levels: at most 1 new level in 1,000 passes for an old one."""


@dataclass(frozen=True)
class Fingerprints:
    """Short hashes of a column's levels, from which no level can be read."""

    column: int
    keys: KeySet

    @classmethod
    def of(cls, category: Category) -> "Fingerprints":
        bits = int(np.clip(category.size.bit_length() + _SPARE_BITS, _LEAST_BITS, ALL_BITS))
        keys = distinct(to_keys(murmur(category.levels, 0), bits))
        return cls(category.column, KeySet(bits, keys))

    def count_unseen(self, batch: Batch) -> int:
        places = self.keys.find(murmur(batch.rows.categorical[self.column].levels, 0))
        if places.min(initial=0) >= 0:
            return 0
        return int(np.append(places < 0, False)[batch.codes(self.column).values].sum())

    def is_sound(self, schema: Schema) -> bool:
        return 0 <= self.column < len(schema.categorical) and self.keys.is_sound()

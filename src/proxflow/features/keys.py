"""Hashed values that get a place only if training met them.

The space of hashes can then be as large as the hash allows, at no cost for its empty part.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from proxflow.arrays import Ints
from proxflow.data.executor import Budget
from proxflow.features.batch import Batch
from proxflow.features.record import Record, are_rising_indices
from proxflow.features.room import require_room
from proxflow.features.sorting import distinct
from proxflow.features.survey import Survey, Surveyed
from proxflow.kernels.hashing import find_keys

ALL_BITS = 31
_BYTES_PER_KEY = 64
"""Well below what any fit needs for a feature, so a refusal here only comes sooner."""


def to_keys(hashes: Ints, bits: int) -> Ints:
    return (np.abs(hashes) & (1 << bits) - 1).astype(np.int32)


@dataclass(frozen=True)
class KeySet(Record):
    """A hash has the key abs(hash) mod 2^bits, and a key has its rank as its place."""

    bits: int
    keys: Ints
    """int32, rising."""

    def __len__(self) -> int:
        return len(self.keys)

    def find(self, hashes: Ints) -> Ints:
        """The int32 place of each hash, or -1."""
        places = np.empty(len(hashes), np.int32)
        find_keys(hashes, self.bits, *self._directory, places)
        return places

    def take(self, places: Ints) -> "KeySet":
        return KeySet(self.bits, self.keys[places])

    def is_sound(self) -> bool:
        return 0 < self.bits <= ALL_BITS and are_rising_indices(self.keys, 1 << self.bits)

    @cached_property
    def _directory(self) -> tuple[int, Ints, Ints]:
        """Keys are evenly spread, so their leading bits leave about one candidate."""
        leading = min(len(self.keys).bit_length(), self.bits)
        shift = self.bits - leading
        starts = np.zeros((1 << leading) + 1, np.int32)
        np.cumsum(np.bincount(self.keys >> shift, minlength=1 << leading), out=starts[1:])
        return shift, starts, np.append(self.keys.astype(np.uint32), np.uint32(1 << ALL_BITS))


@dataclass(frozen=True)
class KeySurvey(Survey[tuple[Ints, ...], KeySet]):
    """What it has seen is runs of distinct keys. They are joined only once the later ones outgrow
    the first, so that each key is sorted a few times in all."""

    hashes: Callable[[Batch], Iterable[Ints]]
    """Those that a batch has, in pieces that fit the budget."""
    bits: int
    budget: Budget

    def observe(self, chunk: Surveyed) -> tuple[Ints, ...]:
        return tuple(distinct(to_keys(each, self.bits)) for each in self.hashes(chunk.batch))

    def merge(self, first: tuple[Ints, ...], second: tuple[Ints, ...]) -> tuple[Ints, ...]:
        runs = first + second
        return runs if sum(map(len, runs)) < 2 * len(runs[0]) else (self._joined(runs),)

    def conclude(self, seen: tuple[Ints, ...]) -> KeySet:
        return KeySet(self.bits, self._joined(seen))

    def _joined(self, runs: tuple[Ints, ...]) -> Ints:
        keys = distinct(np.concatenate(runs))
        require_room(
            self.budget, _BYTES_PER_KEY * len(keys), f"listing {len(keys):,} hashed levels"
        )
        return keys

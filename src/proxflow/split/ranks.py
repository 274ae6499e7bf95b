"""A seeded shuffle of the rows within each class, which any chunk can work out by itself."""

from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.spans import starts_of
from proxflow.kernels.shuffle import shuffle_ranks

_GOLDEN = (5**0.5 - 1) / 2


def random_keys(seed: int, count: int) -> Ints:
    """Non-negative 62-bit integers, the same under every version of NumPy."""
    return (np.random.SeedSequence(seed).generate_state(count, np.uint64) >> 2).astype(np.int64)


def ranks_within(strata: Ints, earlier: Ints, sizes: Ints, keys: Ints) -> Ints:
    """Distinct pseudo-random ranks within each stratum, given its rows in `earlier` chunks."""
    ranks = np.empty(len(strata), np.int64)
    shuffle_ranks(strata, earlier.copy(), sizes, keys, ranks)
    return ranks


@dataclass(frozen=True)
class Deck:
    """The rows in one line: classes in a seeded order, and each class shuffled.

    Dealing from this line balances the classes and the folds at once, since a class carries on
    at the fold where the last one stopped.
    """

    sizes: Ints
    keys: Ints
    offsets: Ints
    """The position of each class's first row."""
    phases: Floats
    """Evenly spread over [0, 1), so that tiny classes are not all rounded the same way."""

    @classmethod
    def shuffled(cls, sizes: Ints, seed: int) -> "Deck":
        keys = random_keys(seed, len(sizes))
        order = np.argsort(keys)
        place = np.argsort(order)
        return cls(sizes, keys, starts_of(sizes[order])[place], (0.5 + place * _GOLDEN) % 1)

    def ranks(self, strata: Ints, earlier: Ints) -> Ints:
        return ranks_within(strata, earlier, self.sizes, self.keys)

    def quantiles(self, strata: Ints, ranks: Ints) -> Floats:
        """Below a given fraction for that fraction of each class."""
        return (ranks + self.phases[strata]) / self.sizes[strata]

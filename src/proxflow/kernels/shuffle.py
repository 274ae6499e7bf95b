"""Seeded permutations that are computed one element at a time, so that none is ever stored."""

import numpy as np

from proxflow.arrays import Ints
from proxflow.kernels.jit import kernel

_ROUNDS = 6


@kernel
def shuffle_ranks(strata: Ints, seen: Ints, sizes: Ints, keys: Ints, ranks: Ints) -> None:
    """Give each row a distinct pseudo-random rank below the size of its stratum.

    `seen` counts the earlier rows of each stratum, and is advanced. That count goes through a
    Feistel network, again and again until the result is in range.
    """
    for row in range(len(strata)):
        stratum = strata[row]
        half = 2
        while 1 << 2 * half < sizes[stratum]:
            half += 1
        mask = (1 << half) - 1
        rank = seen[stratum]
        seen[stratum] += 1
        while True:
            left, right = rank >> half, rank & mask
            for step in range(_ROUNDS):
                mixed = np.uint64(keys[stratum] + right * _ROUNDS + step)
                mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
                mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
                left, right = right, left ^ int(np.int64(mixed >> np.uint64(32))) & mask
            rank = left << half | right
            if rank < sizes[stratum]:
                break
        ranks[row] = rank

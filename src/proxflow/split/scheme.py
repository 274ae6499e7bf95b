"""Which fits there are, and which cells train and validate each of them.

A cell is a set of rows that every fit treats alike. Repeats, outer folds and half-samples all
divide the same cells, so the number of parts does not multiply with them.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Ints
from proxflow.data.design import Resampling

TRAINS, VALIDATES = 1, 2
MAX_FITS = 1000

_ONE_SPLIT = (4, 1)
_LEAST_CELLS, _CELLS_PER_BLOCK = 100, 10
"""For two shuffles to differ about as much as shuffles of single rows would."""

Divide = Callable[[Ints, Ints, int], Ints]
"""Given some cells, the share of each block and the number of a shuffle: each cell's block."""


@dataclass(frozen=True)
class Scheme:
    """A block is a fold's validation rows, or a first block, whose rows only ever train."""

    folds: int
    repeats: int
    outer: int
    half_samples: int
    by_time: bool

    @property
    def fits(self) -> int:
        return (self.folds * self.repeats + 1) * (self.outer + 1) + self.half_samples

    @property
    def is_plain(self) -> bool:
        """Whether the rows are divided only once."""
        return self.fits == self.folds + 1

    @property
    def shares(self) -> Ints:
        """Of each block."""
        return self._shares(self.folds)

    @property
    def cells(self) -> int:
        """A number that every division cuts evenly."""
        turn = int(self.shares.sum()) * max(self.outer, 1)
        if self.repeats == 1 and not self.half_samples:
            return turn
        turn = math.lcm(turn, 2)
        return turn * math.ceil(self.cells_to_shuffle / turn)

    @property
    def cells_to_shuffle(self) -> int:
        return max(_LEAST_CELLS, _CELLS_PER_BLOCK * len(self.shares))

    def parts(self, blocks: Ints, divide: Divide) -> tuple[Resampling, Ints]:
        """With the part of each cell. `blocks` is each cell's block in the first shuffle."""
        cells = np.arange(len(blocks))
        roles = list(self._search(cells, blocks, divide))
        if self.outer:
            outer_blocks = divide(cells, self._shares(self.outer), 0)
            for outer in self._folds(outer_blocks, self.outer):
                kept = np.flatnonzero(outer == TRAINS)
                *inner, _ = self._search(kept, divide(kept, self.shares, 0), divide)
                nested = np.zeros((len(inner), len(cells)), np.int8)
                nested[:, kept] = inner
                roles += [*nested, outer]
        for sample in range(self.half_samples):
            pair, side = divmod(sample, 2)  # Their shuffles are numbered past any repeat's.
            halves = divide(cells, np.ones(2, np.int64), MAX_FITS + pair)
            roles.append(np.where(halves == side, TRAINS, 0))
        return parts_by_role(np.array(roles, np.int8).T, self.outer, self.half_samples)

    def _search(self, cells: Ints, blocks: Ints, divide: Divide) -> Iterator[Ints]:
        """The folds that choose lambda among these cells, and then the fit on them all."""
        yield from self._folds(blocks, self.folds)
        for repeat in range(1, self.repeats):
            yield from self._folds(divide(cells, self.shares, repeat), self.folds)
        yield np.full(len(cells), TRAINS, np.int8)

    def _folds(self, blocks: Ints, count: int) -> Iterator[Ints]:
        for block in range(len(self._shares(count)))[-count:] if count else ():
            trains = blocks < block if self.by_time else blocks != block
            yield (TRAINS * trains + VALIDATES * (blocks == block)).astype(np.int8)

    def _shares(self, folds: int) -> Ints:
        if folds == 1:
            return np.array(_ONE_SPLIT)
        return np.ones(max(folds + self.by_time, 1), np.int64)


def deal_cells(count: int, shares: Ints, keys: Ints | None = None) -> Ints:
    """Blocks in turn. `keys` shuffle each turn, which keeps neighbours in different blocks."""
    turn = np.repeat(np.arange(len(shares)), shares)
    places = np.arange(count) if keys is None else keys.reshape(-1, len(turn)).argsort()
    return np.asarray(turn[places.ravel() % len(turn)])


def parts_by_role(roles: Ints, outer: int = 0, half_samples: int = 0) -> tuple[Resampling, Ints]:
    """From int8 (cells, fits). Cells with the same role in every fit make up a part.

    Parts are numbered in the order of their first cells, and returned for each cell.
    """
    # Bytes sort much faster than rows do under `axis=0`.
    as_bytes = np.ascontiguousarray(roles).view(f"V{roles.shape[1]}").ravel()
    _, first, kind = np.unique(as_bytes, return_index=True, return_inverse=True)
    by_part = roles[np.sort(first)]
    resampling = Resampling(by_part == TRAINS, by_part == VALIDATES, outer, half_samples)
    return resampling, first.argsort().argsort()[kind]

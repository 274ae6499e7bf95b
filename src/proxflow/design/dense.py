"""A block's dense features, which are decoded only as they are used.

The matrix is (1 + features, rows): ones for the intercept, and then the roughly centred columns.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.design import FeatureRows
from proxflow.kernels.calls import decode_calls
from proxflow.kernels.products import select_dense

_WHOLE_CELLS = 1 << 22
"""A larger matrix falls out of the cache between two products, so it is decoded for each."""
_TILE_CELLS = 1 << 17

Tiles = Iterator[tuple[Ints | slice, Floats]]


class DenseRows(Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def matrix(self) -> Floats: ...

    def tiles(self, used: Ints | slice) -> Tiles:
        """Coordinates and their rows of the matrix, which cover those `used`, and at least one.

        A tile is valid until the next one is read.
        """


@dataclass(frozen=True)
class HeldRows:
    matrix: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.matrix), self.matrix.shape[1]

    def tiles(self, used: Ints | slice) -> Tiles:
        yield used, self.matrix[used]


@dataclass(frozen=True)
class MappedRows:
    rows: DenseRows
    function: Callable[[Floats], Floats]
    """It acts on each entry."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape

    @cached_property
    def matrix(self) -> Floats:
        return self.function(self.rows.matrix)

    def tiles(self, used: Ints | slice) -> Tiles:
        if "matrix" in vars(self):
            return HeldRows(self.matrix).tiles(used)
        return ((some, self.function(tile)) for some, tile in self.rows.tiles(used))


@dataclass(frozen=True)
class StoredRows:
    stored: FeatureRows
    run: slice
    features: Ints
    """They rise, so the variants among them come last."""
    centres: Floats
    fill: Floats
    """For each of those variants, the value of a missing call."""
    buffer: Floats
    """Flat, with room for the whole matrix. What is never written takes no memory."""

    @property
    def shape(self) -> tuple[int, int]:
        return 1 + len(self.features), self.run.stop - self.run.start

    @cached_property
    def matrix(self) -> Floats:
        return self._decode(np.arange(len(self.features)))

    def tiles(self, used: Ints | slice) -> Tiles:
        size, rows = self.shape
        if size * rows <= _WHOLE_CELLS or "matrix" in vars(self):
            yield used, self.matrix[used]
            return
        yield slice(1), self._decode(np.arange(0))
        coordinates, step = np.arange(size)[used], max(_TILE_CELLS // rows, 1)
        for first in range(coordinates.searchsorted(1), len(coordinates), step):
            some = coordinates[first : first + step]
            yield some, self._decode(some - 1)[1:]

    def _decode(self, places: Ints) -> Floats:
        """The ones, and then these rising places among `features`."""
        stored, rows = self.stored, self.shape[1]
        out = self.buffer[: (1 + len(places)) * rows].reshape(-1, rows)
        features, centres = self.features[places], self.centres[places]
        plain = int(features.searchsorted(len(stored.dense)))
        select_dense(stored.dense, features[:plain], centres, self.run.start, out)
        if plain < len(places):
            assert stored.calls is not None and stored.people is not None
            variants = features[plain:] - len(stored.dense)
            fill = self.fill[places[plain:] - len(self.features)]
            people = stored.people[self.run]
            decode_calls(stored.calls, variants, people, fill, centres[plain:], out[1 + plain :])
        return out

"""A chunk is an immutable run of rows, held as named arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from proxflow.arrays import Array

Arrays = Mapping[str, Array]


class Chunk(Protocol):
    """A small, picklable handle. Its arrays are read-only and C-contiguous."""

    @property
    def rows(self) -> int: ...

    def load(self) -> Arrays: ...

    def prefetch(self) -> None:
        """Start reading in the background, because `load` comes next."""


class Sink(Protocol):
    """Where a stage puts its chunks. Writing one name twice is harmless, so tasks can be rerun."""

    def write(self, name: str, rows: int, arrays: Arrays) -> Chunk: ...


@dataclass(frozen=True)
class MemoryChunk:
    rows: int
    arrays: Arrays

    def load(self) -> Arrays:
        return self.arrays

    def prefetch(self) -> None:
        pass


@dataclass(frozen=True)
class BorrowingChunk:
    """A chunk with one more array, which stays where another chunk has it."""

    own: Chunk
    lender: Chunk
    theirs: str
    """The array's name there."""
    name: str

    @property
    def rows(self) -> int:
        return self.own.rows

    def load(self) -> Arrays:
        return {**self.own.load(), self.name: self.lender.load()[self.theirs]}

    def prefetch(self) -> None:
        """A pass may need little of what is borrowed."""
        self.own.prefetch()


class MemorySink:
    def write(self, name: str, rows: int, arrays: Arrays) -> Chunk:
        return MemoryChunk(rows, {key: _frozen(array) for key, array in arrays.items()})


def _frozen(array: Array) -> Array:
    """Like a stored array, so that kernels compile once for chunks of both kinds."""
    view = np.asarray(array, order="C").view()
    view.flags.writeable = False
    return view

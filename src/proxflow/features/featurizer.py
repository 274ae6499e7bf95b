"""What was learned about each column, and the sparse addresses that follow from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.data.spans import starts_of
from proxflow.data.table import Strings
from proxflow.features.polynomial import term_count


@dataclass(frozen=True)
class Numbers:
    fill: Floats
    """(columns,) the mean, which stands in for a missing value."""
    flagged: Ints
    """The columns that had missing values, each of which has an indicator."""
    edges: Floats | None
    """(columns, bins - 1), padded with infinity. A value on an edge is in the bin above it."""
    degree: int

    @property
    def lowest_degree(self) -> int:
        """Bins take the place of the linear terms."""
        return 1 if self.edges is None else 2

    @property
    def terms(self) -> int:
        return term_count(len(self.fill), self.lowest_degree, self.degree)

    @property
    def bins(self) -> Ints:
        """(columns,)"""
        if self.edges is None:
            return np.zeros(len(self.fill), np.int64)
        bins: Ints = np.isfinite(self.edges).sum(1) + 1
        return bins


@dataclass(frozen=True)
class Categories:
    levels: Strings | None
    """Sorted. None where the column is hashed."""
    salt: int

    @property
    def dummies(self) -> int:
        return 0 if self.levels is None else len(self.levels.offsets) - 1


@dataclass(frozen=True)
class Block:
    """The addresses of one of a chunk's sparse blocks."""

    kind: Literal["indicators", "text", "libsvm"]
    start: int
    stop: int

    def holds(self, addresses: Ints) -> Mask:
        return (self.start <= addresses) & (addresses < self.stop)


@dataclass(frozen=True)
class Layout:
    """Addresses run through missing-number flags, bins, dummies, hashed levels, text and LIBSVM."""

    bin_starts: Ints
    """(numeric columns + 1,)"""
    dummy_starts: Ints
    """(categorical columns + 1,); a column's last address stands for a missing value."""
    blocks: tuple[Block, ...]

    @property
    def hashed_start(self) -> int:
        return int(self.dummy_starts[-1])

    @property
    def size(self) -> int:
        return self.blocks[-1].stop if self.blocks else 0

    def of_kind(self, kind: str) -> list[Block]:
        return [block for block in self.blocks if block.kind == kind]


@dataclass(frozen=True)
class Featurizer:
    """Holds arrays and numbers only. The names of the columns are in the table's schema."""

    numbers: Numbers
    categories: tuple[Categories, ...]
    drop_first: bool
    hash_bits: int
    texts: int
    ngrams: int
    binary: bool
    libsvm_width: int
    """One more than the largest index."""
    promoted: Ints
    """Sorted LIBSVM indices that every row has. They end the dense block."""

    @property
    def dense(self) -> int:
        return self.numbers.terms + len(self.promoted)

    @cached_property
    def layout(self) -> Layout:
        bin_starts = len(self.numbers.flagged) + starts_of(self.numbers.bins)
        dummies = np.array([column.dummies + 1 for column in self.categories], np.int64)
        dummy_starts = bin_starts[-1] + starts_of(dummies)
        hashed = any(column.levels is None for column in self.categories)
        end = int(dummy_starts[-1]) + (hashed << self.hash_bits)
        blocks = [Block("indicators", 0, end)] if end else []
        for _ in range(self.texts):
            blocks.append(Block("text", end, end := end + (1 << self.hash_bits)))
        if self.libsvm_width:
            blocks.append(Block("libsvm", end, end + self.libsvm_width))
        return Layout(bin_starts, dummy_starts, tuple(blocks))

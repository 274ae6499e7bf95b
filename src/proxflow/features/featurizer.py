"""Terms side by side. Training and prediction both encode their rows here.

Features are numbered through the terms in their order: the dense ones, which end with the
variants, the indicators, and the other sparse ones. A sparse feature's address is its number less
the count of dense features.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.data.table import Csr, Schema
from proxflow.features.batch import Batch
from proxflow.features.record import Record
from proxflow.features.sorting import sort_with_order
from proxflow.features.sparse import counted
from proxflow.features.term import DenseTerm, IndicatorTerm, SparseTerm, Term
from proxflow.features.terms.bins import Bins
from proxflow.features.terms.category import Category
from proxflow.features.terms.genotypes import Genotypes
from proxflow.features.terms.hashed import Hashed
from proxflow.features.terms.interaction import Cross, Product, SparseInteraction
from proxflow.features.terms.libsvm import DenseLibsvm, SparseLibsvm
from proxflow.features.terms.lists import Lists
from proxflow.features.terms.log import Log
from proxflow.features.terms.numbers import MissingFlags, Numbers
from proxflow.features.terms.polynomial import Polynomial
from proxflow.features.terms.spline import Spline
from proxflow.features.terms.words import Words
from proxflow.kernels.indicators import list_indicators

MAX_ADDRESSES = 2**31 - 1

AnyTerm = (
    Numbers | Polynomial | Log | Spline | Product | DenseLibsvm | Genotypes
    | MissingFlags | Bins | Category | Hashed | Cross
    | Lists | SparseInteraction | Words | SparseLibsvm
)  # fmt: skip
"""Spelled out, because stored records are read back by their type hints."""


@dataclass(frozen=True)
class Block:
    """The addresses of one of a chunk's sparse blocks."""

    start: int
    stop: int
    term: SparseTerm | None
    """None for the block that all the indicator terms share."""

    @property
    def is_binary(self) -> bool:
        return self.term is None or self.term.is_binary

    @property
    def has_units(self) -> bool:
        return self.term is not None and self.term.has_units

    @property
    def is_text(self) -> bool:
        return isinstance(self.term, Words)

    def holds(self, addresses: Ints) -> Mask:
        return (self.start <= addresses) & (addresses < self.stop)


@dataclass(frozen=True)
class Encoded:
    order: Ints
    """Which rows these are."""
    dense: Floats
    """(dense features, rows); it may be a view of the input."""
    sparse: tuple[Csr, ...]
    """One for each block."""


@dataclass(frozen=True)
class Share:
    """The features of one term among some given ones."""

    term: AnyTerm
    where: Ints
    """Indices into the given features."""
    places: Ints


@dataclass(frozen=True)
class Featurizer(Record):
    """The names of the columns are in the table's schema."""

    terms: tuple[AnyTerm, ...]

    @classmethod
    def of(cls, terms: Iterable[AnyTerm]) -> "Featurizer":
        return cls(tuple(sorted((term for term in terms if term.size), key=_storage)))

    @cached_property
    def starts(self) -> list[int]:
        """The number of each term's first feature, and then the count of all."""
        return list(accumulate((term.size for term in self.terms), initial=0))

    @cached_property
    def dense(self) -> int:
        return self.starts[len(self._dense_terms)]

    @property
    def dense_has_units(self) -> Mask:
        has_units = np.array([term.has_units for term in self._dense_terms], np.bool_)
        return has_units.repeat([term.size for term in self._dense_terms])

    @property
    def address_space(self) -> int:
        return self.starts[-1] - self.dense

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        end = sum(term.size for term in self._indicator_terms)
        blocks = [Block(0, end, None)] if end else []
        for term in self.terms:
            if isinstance(term, SparseTerm):
                blocks.append(Block(end, end := end + term.size, term))
        return tuple(blocks)

    @property
    def is_plain(self) -> bool:
        """Whether every feature is a numeric column as it stands, or its missing flag."""
        return all(isinstance(term, Numbers | MissingFlags) for term in self.terms)

    @property
    def genotypes(self) -> Genotypes | None:
        return next((term for term in self.terms if isinstance(term, Genotypes)), None)

    def without_genotypes(self) -> "Featurizer":
        """The other features keep their places in the dense block, and their addresses."""
        return Featurizer(tuple(term for term in self.terms if not isinstance(term, Genotypes)))

    @property
    def categories(self) -> list[Category]:
        """Of the columns whose levels are listed."""
        lists = (term.cells.axes[0] for term in self.terms if isinstance(term, Lists))
        return [term for term in (*self.terms, *lists) if isinstance(term, Category)]

    def numbers_of(self, addresses: Ints) -> Ints:
        """The numbers of a design's features, which are the dense ones and then `addresses`."""
        return np.append(np.arange(self.dense), addresses.astype(np.int64) + self.dense)

    def shares(self, features: Ints) -> Iterator[Share]:
        """Distinct features, by their numbers, divided among the terms that have any."""
        features, order = sort_with_order(features)
        cuts = features.searchsorted(self.starts)
        for t in np.flatnonzero(np.diff(cuts)):
            own = slice(cuts[t], cuts[t + 1])
            yield Share(self.terms[t], order[own], features[own] - self.starts[t])

    def pruned(self, features: Ints) -> tuple["Featurizer", Ints]:
        """A featurizer that knows only what these features need, and their numbers in it."""
        terms, start, moved = [], 0, np.empty(len(features), np.int64)
        for share in self.shares(features):
            term, places = share.term.pruned(share.places)
            terms.append(term)
            moved[share.where], start = start + places, start + term.size
        return Featurizer(tuple(terms)), moved

    def is_sound(self, schema: Schema) -> bool:
        kinds = list(map(_storage, self.terms))
        if schema.panel and not schema.panel.is_sound():
            return False
        each = all(term.is_sound(schema) and term.size for term in self.terms)
        return each and kinds == sorted(kinds) and self.address_space <= MAX_ADDRESSES

    def encode(self, batch: Batch, budget: int) -> Iterator[Encoded]:
        """In slices of rows that fit `budget` bytes however wide they are."""
        slices = 1
        if batch.count > 1:
            needed = sum(term.working_bytes(batch.rows) for term in self.terms)
            slices = min(needed * batch.count // (batch.rows.count * budget) + 1, batch.count)
        for piece in batch.split(slices):
            sparse = tuple(self._block(block, piece) for block in self.blocks)
            yield Encoded(piece.order, self._dense(piece), sparse)

    def _dense(self, batch: Batch) -> Floats:
        parts = [term.values(batch) for term in self._dense_terms] or [np.empty((0, batch.count))]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _block(self, block: Block, batch: Batch) -> Csr:
        if block.term is None:
            return self._indicators(batch)
        own = block.term.entries(batch)
        addresses = own.columns + block.start if block.start else own.columns
        return Csr(own.starts, addresses, own.values)

    def _indicators(self, batch: Batch) -> Csr:
        places = np.concatenate([term.places(batch) for term in self._indicator_terms])
        starts, addresses = np.zeros(batch.count + 1, np.int64), np.empty(places.size, np.int32)
        list_indicators(places, self._indicator_origins, starts, addresses)
        if self._may_repeat:
            counted(starts, addresses[: starts[-1]])
        return Csr(starts, addresses[: starts[-1]].copy(), None)

    @cached_property
    def _dense_terms(self) -> list[DenseTerm]:
        return [term for term in self.terms if isinstance(term, DenseTerm)]

    @cached_property
    def _indicator_terms(self) -> list[IndicatorTerm]:
        return [term for term in self.terms if isinstance(term, IndicatorTerm)]

    @cached_property
    def _indicator_origins(self) -> Ints:
        """The first address of each indicator term, once for each row of its places."""
        sizes, widths = np.array([(term.size, term.width) for term in self._indicator_terms]).T
        return np.repeat(np.cumsum(sizes) - sizes, widths)

    @cached_property
    def _may_repeat(self) -> bool:
        return any(term.may_repeat for term in self._indicator_terms)


def _storage(term: Term) -> int:
    if isinstance(term, DenseTerm):
        return int(isinstance(term, Genotypes))
    return 2 if isinstance(term, IndicatorTerm) else 3

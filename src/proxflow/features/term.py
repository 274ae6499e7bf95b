"""A term makes features from some columns, and knows their names, origins and formula.

Its features are its places 0 to `size - 1`, in their natural order. A term is a frozen record of
arrays and numbers, which a saved model stores as it is.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.table import Csr, Rows, Schema
from proxflow.features.batch import Batch
from proxflow.features.formula import Addend
from proxflow.features.record import Record
from proxflow.features.unhash import Naming

NO_PLACE = -1


@dataclass(frozen=True)
class Origins:
    """Of some places of a term. One number stands for all of them."""

    source: Ints | int
    """An index into the numeric, categorical and text columns and the matrix's columns, end to end;
    -1 for several columns."""
    grouped_by: Literal["source", "term", "feature"] = "source"
    is_missing_flag: bool = False
    position: Ints | None = None
    """A bin's rank in its column."""


def matrix_origins(numbers: Ints, schema: Schema) -> Origins:
    """Of variants, genes or LIBSVM features."""
    named = len(schema.numeric) + len(schema.categorical) + len(schema.text)
    return Origins(named + numbers.astype(np.int64), "feature")


class Term(Record, ABC):
    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    def has_units(self) -> bool:
        """Whether its values are in the input's units, which `scaling: auto` divides out."""
        return False

    @property
    def is_hashed(self) -> bool:
        return False

    @property
    def is_itemized(self) -> bool:
        """Whether each feature is a reason of its own for a prediction, as a word is."""
        return False

    @abstractmethod
    def working_bytes(self, rows: Rows) -> int:
        """An upper estimate of what it takes to encode these rows, with working copies."""

    @abstractmethod
    def names(self, places: Ints, naming: Naming) -> list[str]:
        """Here and below, `places` rise strictly and are not empty."""

    @abstractmethod
    def origins(self, places: Ints, schema: Schema) -> Origins: ...

    def subjects(self, places: Ints, schema: Schema) -> list[str]:
        """What each feature is made of: a column, or several as in `geo*ad`."""
        columns = (*schema.numeric, *schema.categorical, *schema.text)
        sources = np.broadcast_to(self.origins(places, schema).source, len(places))
        return [columns[source] for source in sources.tolist()]

    @abstractmethod
    def formula(self, places: Ints, weights: Floats, schema: Schema) -> list[Addend]:
        """The sum of these features times their (places, outputs) weights.

        Raises InexpressibleError if that takes more than arithmetic and comparisons.
        """

    @abstractmethod
    def pruned(self, places: Ints) -> tuple[Self, Ints]:
        """A term that has these features and has forgotten the data behind the others, and their
        places in it."""

    @abstractmethod
    def is_sound(self, schema: Schema) -> bool:
        """Whether a term that was read from a file is safe to encode with."""


class DenseTerm(Term):
    """Every row has a value for every feature."""

    @abstractmethod
    def values(self, batch: Batch) -> Floats:
        """(size, rows) with no NaN; it may be a view of the input."""

    def working_bytes(self, rows: Rows) -> int:
        return 16 * self.size * rows.count


class IndicatorTerm(Term):
    """A row has at most `width` features, each with the value 1."""

    @property
    def width(self) -> int:
        return 1

    @property
    def may_repeat(self) -> bool:
        """Whether a row can list a place twice. It still counts once."""
        return False

    @abstractmethod
    def places(self, batch: Batch) -> Ints:
        """(width, rows) int32, with `NO_PLACE` for none."""

    def working_bytes(self, rows: Rows) -> int:
        return 32 * self.width * rows.count


class SparseTerm(Term):
    """A row has any number of features."""

    @property
    def is_binary(self) -> bool:
        return False

    @property
    def is_itemized(self) -> bool:
        return True

    @abstractmethod
    def entries(self, batch: Batch) -> Csr:
        """Its columns are places."""

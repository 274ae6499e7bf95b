"""The product of several columns' terms: a feature for each combination of their features.

Levels and bins put a row in a cell. Numbers, logarithms and splines are multiplied out, and each
cell has its own copy of those products. The three classes differ in how that is stored.
"""

from dataclasses import dataclass, replace
from math import prod
from typing import Literal, Self

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.data.table import Csr, Rows, Schema
from proxflow.features.batch import Batch
from proxflow.features.formula import Addend, Axis, Quantity
from proxflow.features.sparse import keep_entries
from proxflow.features.term import DenseTerm, IndicatorTerm, Origins, SparseTerm, Term
from proxflow.features.terms.cells import (
    Cells,
    HashedGrid,
    columns_of,
    entry_count,
    lists_error,
    spread,
)
from proxflow.features.terms.hashed import hashed_error
from proxflow.features.terms.log import Log
from proxflow.features.terms.numbers import Numbers
from proxflow.features.terms.spline import Spline
from proxflow.features.unhash import Naming

Factor = Numbers | Log | Spline


@dataclass(frozen=True)
class Interaction(Term):
    """A place is `cell * products + product`."""

    cells: Cells | None
    factors: tuple[Factor, ...]
    is_axis: Mask
    """For each column in the order of the name, whether it is one of the cells' or a factor."""

    @property
    def products(self) -> int:
        return prod(factor.size for factor in self.factors)

    @property
    def size(self) -> int:
        return self.products * (1 if self.cells is None else self.cells.size)

    @property
    def has_units(self) -> bool:
        return any(factor.has_units for factor in self.factors)

    @property
    def is_hashed(self) -> bool:
        return isinstance(self.cells, HashedGrid)

    def names(self, places: Ints, naming: Naming) -> list[str]:
        cells, inverse = np.unique(places // self.products, return_inverse=True)
        labels = [] if self.cells is None else self.cells.labels(cells, naming)
        of_axes = (spread(axis, inverse) for axis in labels)
        of_factors = iter(self._factor_names(places % self.products, naming))
        parts = [next(of_axes if is_axis else of_factors) for is_axis in self.is_axis]
        return list(map("*".join, zip(*parts, strict=True)))

    def origins(self, places: Ints, schema: Schema) -> Origins:
        return Origins(-1, "term")

    def subjects(self, places: Ints, schema: Schema) -> list[str]:
        axes = iter([] if self.cells is None else columns_of(self.cells, schema))
        factors = (factor.subjects(np.arange(1), schema)[0] for factor in self.factors)
        columns = [next(axes) if is_axis else next(factors) for is_axis in self.is_axis]
        return ["*".join(columns)] * len(places)

    def formula(self, places: Ints, weights: Floats, schema: Schema) -> list[Addend]:
        cells, products = np.divmod(places, self.products)
        axes: tuple[Axis, ...] = ()
        located = np.empty((len(places), 0), np.int64)
        if self.cells is not None:
            (subject,) = self.subjects(places[:1], schema)
            if set(columns_of(self.cells, schema)) & set(schema.lists):
                raise lists_error(subject)
            if isinstance(self.cells, HashedGrid):
                raise hashed_error(subject)
            axes = tuple(axis.axis() for axis in self.cells.axes)
            located = np.column_stack(np.unravel_index(cells, self.cells.shape))
        return [
            Addend(axes, located[products == p], weights[products == p], self._quantities(p))
            for p in np.unique(products).tolist()
        ]

    def pruned(self, places: Ints) -> tuple[Self, Ints]:
        if self.cells is None:
            return self, places
        used, inverse = np.unique(places // self.products, return_inverse=True)
        cells, moved = self.cells.pruned(used)
        return replace(self, cells=cells), moved[inverse] * self.products + places % self.products

    def is_sound(self, schema: Schema) -> bool:
        parts = self.factors if self.cells is None else (self.cells, *self.factors)
        stored_right = (self.cells is None) == isinstance(self, DenseTerm)
        return stored_right and bool(parts) and all(part.is_sound(schema) for part in parts)

    def _factor_names(self, products: Ints, naming: Naming) -> list[list[str]]:
        shape = [factor.size for factor in self.factors]
        places = np.unravel_index(products, shape) if shape else ()
        return [
            spread(factor.names(np.arange(factor.size), naming), own)
            for factor, own in zip(self.factors, places, strict=True)
        ]

    def _quantities(self, product: int) -> tuple[Quantity, ...]:
        places = np.unravel_index(product, [factor.size for factor in self.factors])
        return tuple(f.quantity(int(place)) for f, place in zip(self.factors, places, strict=True))

    def _multiplied(self, batch: Batch) -> Floats:
        """(products, rows)"""
        values = self.factors[0].values(batch).astype(np.float64, copy=False)
        # An overflow is reported once the moments show it.
        with np.errstate(over="ignore", invalid="ignore"):
            for factor in self.factors[1:]:
                shape = len(values) * factor.size, batch.count
                values = (values[:, None] * factor.values(batch)).reshape(shape)
        return values


@dataclass(frozen=True)
class Product(Interaction, DenseTerm):
    """Of factors alone."""

    kind: Literal["product"] = "product"

    def values(self, batch: Batch) -> Floats:
        return self._multiplied(batch)


@dataclass(frozen=True)
class Cross(Interaction, IndicatorTerm):
    """Of levels and bins alone, with one cell a row. It is stored like a plain category."""

    cells: Cells
    kind: Literal["cross"] = "cross"

    def places(self, batch: Batch) -> Ints:
        return self.cells.find(batch).values[None]


@dataclass(frozen=True)
class SparseInteraction(Interaction, SparseTerm):
    """Of cells and factors, or with several cells a row."""

    cells: Cells
    kind: Literal["sparse_interaction"] = "sparse_interaction"

    @property
    def is_binary(self) -> bool:
        return not self.factors

    @property
    def is_itemized(self) -> bool:
        return self.is_binary

    def working_bytes(self, rows: Rows) -> int:
        return 64 * self.products * max(entry_count(self.cells, rows), rows.count)

    def entries(self, batch: Batch) -> Csr:
        cells = self.cells.find(batch).indicators()
        if self.is_binary:
            return cells
        values = self._multiplied(batch).T.repeat(np.diff(cells.starts), axis=0).ravel()
        places = np.add.outer(cells.columns * self.products, np.arange(self.products, dtype="i4"))
        return keep_entries(Csr(cells.starts * self.products, places.ravel(), values), values != 0)

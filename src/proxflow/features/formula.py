"""A term's share of the margin, in a form that SQL and ONNX can both be written from.

The margin is a sum of addends. Each is a weight that is looked up by the row's levels and bins,
times a product of numbers. Columns are indices into the schema's list for their role.
"""

from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats, Ints


class InexpressibleError(Exception):
    """A term has no formula."""

    def __init__(self, subject: str, reason: str, remedy: str) -> None:
        super().__init__(f"{subject!r} {reason}. {remedy}.")


@dataclass(frozen=True)
class Filled:
    """A numeric column, with `fill` in place of a missing value."""

    column: int
    fill: float


@dataclass(frozen=True)
class Logarithm:
    """Of a numeric column, with `fill` as the result for a missing value."""

    column: int
    fill: float


@dataclass(frozen=True)
class Piecewise:
    """A polynomial between each pair of `edges`, and one on either side of them all."""

    argument: Filled
    edges: tuple[float, ...]
    origins: tuple[float, ...]
    coefficients: tuple[tuple[float, ...], ...]
    """For each piece, of the powers of `argument - origin`, highest first."""

    @property
    def column(self) -> int:
        return self.argument.column


@dataclass(frozen=True)
class Intervals:
    """A numeric column's place is the number of `edges` that it has reached."""

    column: int
    edges: tuple[float, ...]

    @property
    def missing(self) -> int:
        return len(self.edges) + 1


@dataclass(frozen=True)
class Choices:
    """A categorical column's place is the index of its level. Any other level has none."""

    column: int
    levels: tuple[str, ...]

    @property
    def missing(self) -> int:
        return len(self.levels)


Quantity = Filled | Logarithm | Piecewise
Axis = Intervals | Choices
"""Its last place, `missing`, is that of a missing value."""


@dataclass(frozen=True)
class Addend:
    """The weight of the row's cell times its `quantities`, or 0 if its cell is not listed."""

    axes: tuple[Axis, ...]
    cells: Ints
    """(cells, axes) places, in dictionary order. With no axes there is one cell."""
    weights: Floats
    """(cells, outputs)"""
    quantities: tuple[Quantity, ...] = ()

    @classmethod
    def product(cls, weight: Floats, *quantities: Quantity) -> "Addend":
        return cls((), np.empty((1, 0), np.int64), weight[None], quantities)

    @classmethod
    def lookup(cls, axis: Axis, places: Ints, weights: Floats) -> "Addend":
        return cls((axis,), places[:, None], weights)

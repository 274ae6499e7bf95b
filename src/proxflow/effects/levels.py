"""The levels and bins of a model's terms, reference levels included."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.table import Schema, Table
from proxflow.effects.fitted import Fitted
from proxflow.effects.order import natural_order
from proxflow.features.term import NO_PLACE
from proxflow.features.terms.bins import Bins
from proxflow.features.terms.category import Category
from proxflow.features.terms.cells import Grid
from proxflow.features.terms.interaction import Cross
from proxflow.features.terms.lists import Lists
from proxflow.features.terms.numbers import MissingFlags

MISSING = "(missing)"

Counter = Bins | Category | Cross | Lists | MissingFlags


@dataclass(frozen=True)
class Levels:
    """Of one column or one cross, in their natural order."""

    column: str
    names: list[str]
    places: Ints
    """In the term that counts their rows."""
    coefficients: Floats
    """(levels, outputs)"""
    edges: Floats | None = None
    """Between the ranges of a numeric column."""
    medians: Floats | None = None
    """Of those ranges, where the model takes the column as a number and has no bins."""


@dataclass(frozen=True)
class Listing:
    counter: Counter
    """Unlike the model's term, it has a place for the reference level too."""
    columns: list[Levels]


def listings(fitted: Fitted) -> Iterator[Listing]:
    """Of each term that lists its levels. Words and hashed levels are not listed."""
    table = fitted.table
    for index, term in enumerate(fitted.featurizer.terms):
        match term:
            case Bins():
                columns = ranges(term, fitted.weights_of(index), table.schema)
                yield Listing(term.without_references(), list(columns))
            case Category():
                levels = _crossed((term,), fitted.weights_of(index), table)
                yield Listing(replace(term, reference=NO_PLACE), [levels])
            case Cross(cells=Grid(axes=axes)) | Lists(cells=Grid(axes=axes)):
                counter = replace(term, cells=Grid(tuple(map(_whole, axes))))
                yield Listing(counter, [_crossed(axes, fitted.weights_of(index), table)])


def ranges(bins: Bins, coefficients: Floats, schema: Schema) -> Iterator[Levels]:
    for j, column in enumerate(bins.columns.tolist()):
        edges = bins.edges_of(j)
        places = bins.edge_starts[j] + j + np.arange(len(edges) + 1)
        yield Levels(schema.numeric[column], bins.labels(j), places, coefficients[places], edges)


def _whole(axis: Category | Bins) -> Category | Bins:
    if isinstance(axis, Bins):
        return axis.without_references()
    return replace(axis, reference=NO_PLACE)


def _crossed(axes: tuple[Category | Bins, ...], coefficients: Floats, table: Table) -> Levels:
    """Every combination of the axes' levels, with the last axis running fastest."""
    columns, levels = zip(*(_along(axis, table) for axis in axes), strict=True)
    names = ["*".join(each) for each in product(*([name for name, _ in own] for own in levels))]
    grid = np.ix_(*([place for _, place in own] for own in levels))
    places = np.ravel(np.ravel_multi_index(grid, [axis.size for axis in axes]))
    return Levels("*".join(columns), names, places, coefficients[places])


def _along(axis: Category | Bins, table: Table) -> tuple[str, list[tuple[str, int]]]:
    """The column's name, and each level's name and place."""
    if isinstance(axis, Bins):
        levels = [(label, place) for place, label in enumerate(axis.labels(0))]
        return table.schema.numeric[axis.columns[0]], levels
    column = table.schema.categorical[axis.column]
    places = {level: place for place, level in enumerate(axis.levels.to_list())}
    declared = table.level_orders[column].to_list() if column in table.level_orders else ()
    levels = [(level, places[level]) for level in natural_order(list(places), declared)]
    return column, [*levels, (MISSING, len(places))]

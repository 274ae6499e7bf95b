"""Which terms a table gets. One sweep learns each column's own, and a second the hashed keys."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from proxflow.config.settings import FeatureConfig
from proxflow.data.executor import Executor
from proxflow.data.table import Strings, Table
from proxflow.errors import ProxflowError
from proxflow.features.featurizer import AnyTerm, Featurizer
from proxflow.features.keys import KeySet, KeySurvey
from proxflow.features.request import Request, resolve
from proxflow.features.survey import Survey, run_surveys
from proxflow.features.terms.bins import Bins, BinSurvey
from proxflow.features.terms.category import Category, CategorySurvey
from proxflow.features.terms.cells import Cells, Grid, HashedGrid
from proxflow.features.terms.genotypes import GenotypeSurvey
from proxflow.features.terms.hashed import Hashed, HashedColumn
from proxflow.features.terms.interaction import Cross, Factor, Product, SparseInteraction
from proxflow.features.terms.libsvm import LibsvmSurvey
from proxflow.features.terms.lists import Lists
from proxflow.features.terms.log import Log, LogSurvey
from proxflow.features.terms.numbers import Numbers, NumberSurvey
from proxflow.features.terms.polynomial import MAX_TERMS, Polynomial
from proxflow.features.terms.spline import Spline, SplineSurvey
from proxflow.features.terms.words import Words
from proxflow.split import Split

_Axis = Category | HashedColumn | Bins
_WithCells = Lists | Cross | SparseInteraction


def learn(table: Table, split: Split, features: FeatureConfig, executor: Executor) -> Featurizer:
    request = resolve(features, table.schema)
    results = run_surveys(
        list(_column_surveys(request, table.level_orders)), table, split, executor
    )
    parts = [part for each in results for part in (each if isinstance(each, tuple) else [each])]
    columns = _Columns(request, parts)
    terms = [*columns.terms(), *columns.interactions()]

    # What is hashed, and which bins a cross has, is known only after the first sweep.
    hashed = [p for p in parts if isinstance(p, HashedColumn) and not columns.is_list(p)]
    sources: list[HashedColumn | HashedGrid] = [*hashed, *filter(None, map(_hashed_grid, terms))]
    surveys = [KeySurvey(s.occurring_hashes, request.key_bits, executor.budget) for s in sources]
    keys = iter(run_surveys(surveys, table, split, executor))
    shared = [Hashed.of(hashed, [next(keys) for _ in hashed])] if hashed else []
    return Featurizer.of([*(_with_keys(term, keys) for term in terms), *shared])


def _column_surveys(request: Request, orders: Mapping[str, Strings]) -> Iterator[Survey[Any, Any]]:
    schema, features = request.schema, request.features
    if schema.numeric:
        yield NumberSurvey(np.arange(len(schema.numeric)))
    for column in request.logs:
        yield LogSurvey(np.array([column]), schema.numeric[column])
    for column, coefficients in request.splines.items():
        yield SplineSurvey(np.array([column]), coefficients)
    if request.bins:
        columns, cuts = np.array(list(request.bins)), tuple(request.bins.values())
        yield BinSurvey(columns, cuts, request.reference_values, request.drop_first)
    for column, name in enumerate(schema.categorical):
        # No level of a list follows from the others.
        drop_first = request.drop_first and name not in schema.lists
        reference, order = features.reference.get(name), orders.get(name)
        yield CategorySurvey(column, name, features.max_levels, reference, drop_first, order)
    if schema.sparse:
        yield LibsvmSurvey()
    if schema.has_calls:
        yield GenotypeSurvey()


def _hashed_grid(term: AnyTerm) -> HashedGrid | None:
    cells = term.cells if isinstance(term, _WithCells) else None
    return cells if isinstance(cells, HashedGrid) else None


def _with_keys(term: AnyTerm, keys: Iterator[KeySet]) -> AnyTerm:
    if isinstance(term, _WithCells) and isinstance(term.cells, HashedGrid):
        return replace(term, cells=replace(term.cells, keys=next(keys)))
    return term


@dataclass(frozen=True)
class _Columns:
    """What the first sweep learned. Hashed grids that are made from it have no keys yet."""

    request: Request
    parts: Sequence[AnyTerm | HashedColumn]

    def is_list(self, axis: _Axis) -> bool:
        schema = self.request.schema
        return not isinstance(axis, Bins) and schema.categorical[axis.column] in schema.lists

    def terms(self) -> Iterator[AnyTerm]:
        request, features = self.request, self.request.features
        for part in self.parts:
            if isinstance(part, Numbers):
                yield part.take(request.plain)
                if features.degree > 1:
                    yield Polynomial(part, features.degree)
            elif isinstance(part, Category | HashedColumn) and self.is_list(part):
                yield Lists(part.column, self._cells([part], 1))
            elif not isinstance(part, HashedColumn):
                yield part
        binary = features.text_weighting == "binary"
        for column in range(len(request.schema.text)):
            yield Words(column, request.tokenizer, request.direct_bits, binary)

    def interactions(self) -> Iterator[AnyTerm]:
        features, done = self.request.features, set()
        for names in features.interactions:
            if frozenset(names) in done:
                continue
            done.add(frozenset(names))
            for parts in product(*map(self._parts_of, names)):
                is_plain = all(isinstance(part, Numbers) for part in parts)
                if not (is_plain and len(parts) <= features.degree):  # The polynomial has those.
                    yield self._interaction(names, parts)

    def _parts_of(self, name: str) -> list[_Axis | Factor]:
        """A column takes part in an interaction in each form that it has by itself."""
        request, schema = self.request, self.request.schema
        if name in schema.categorical:
            categorical = [p for p in self.parts if isinstance(p, Category | HashedColumn)]
            return [categorical[schema.categorical.index(name)]]
        column = schema.numeric.index(name)
        forms: list[_Axis | Factor] = []
        for part in self.parts:
            if isinstance(part, Numbers) and column in request.plain:
                forms.append(part.take(np.array([column])))
            elif isinstance(part, Bins) and column in request.bins:
                forms.append(part.only(column))
            elif isinstance(part, Log | Spline) and part.column == column:
                forms.append(part)
        return forms

    def _interaction(self, names: Sequence[str], parts: Sequence[_Axis | Factor]) -> AnyTerm:
        axes = [part for part in parts if isinstance(part, _Axis)]
        factors = tuple(part for part in parts if isinstance(part, Factor))
        is_axis = np.array([isinstance(part, _Axis) for part in parts])
        products = prod(factor.size for factor in factors)
        if products > MAX_TERMS:
            raise ProxflowError(
                f"features.interactions: the splines of {', '.join(map(repr, names))} have "
                f"{products:,} products, and the limit is {MAX_TERMS:,}.\nUse fewer coefficients."
            )
        if not axes:
            return Product(None, factors, is_axis)
        is_cross = not factors and not any(map(self.is_list, axes))
        kind = Cross if is_cross else SparseInteraction
        return kind(self._cells(axes, products), factors, is_axis)

    def _cells(self, axes: Sequence[_Axis], products: int) -> Cells:
        request = self.request
        grid = Grid(tuple(axis for axis in axes if not isinstance(axis, HashedColumn)))
        limit = max(1 << request.direct_bits, request.features.max_levels + 1)
        if len(grid.axes) == len(axes) and grid.size * products <= limit:
            return grid
        no_keys = KeySet(request.key_bits, np.empty(0, np.int32))
        return HashedGrid(tuple(map(self._hashed_axis, axes)), no_keys)

    def _hashed_axis(self, axis: _Axis) -> HashedColumn | Bins:
        if isinstance(axis, Bins):
            return axis.without_references()
        return HashedColumn.of(axis.column, self.request.schema.categorical[axis.column])

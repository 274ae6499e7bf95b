"""A model as nested SELECTs: the cells as they are read, the margins, and then the predictions."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import reduce

import numpy as np
from sqlglot import exp
from sqlglot.dialects import DIALECT_MODULE_NAMES
from sqlglot.errors import ErrorLevel, SqlglotError

from proxflow.arrays import Floats, Ints
from proxflow.errors import ProxflowError
from proxflow.export.margin import addends_of, dates_in, intercept_of, offset_of, refuse
from proxflow.export.sql_reading import DIALECTS_WITH_DATES, SOURCE, Reader, filled
from proxflow.export.sql_syntax import (
    Sql,
    add,
    case,
    cast,
    chain,
    column,
    divide,
    is_null,
    multiply,
    number,
    subtract,
    text,
)
from proxflow.features.formula import (
    Addend,
    Axis,
    Choices,
    Filled,
    InexpressibleError,
    Intervals,
    Logarithm,
    Piecewise,
    Quantity,
)
from proxflow.ingest.spellings import EMPTY
from proxflow.model import Model
from proxflow.model.outputs import PREDICTION, SCORE, kept_names, probability_name

_INNER = "step"
_LEAST_EXPONENT = -700
"""Some databases raise an error where EXP would underflow."""
_MERGING_DIALECTS = (None, "postgres", "sqlite")
"""They merge nested SELECTs, and so would work out a margin anew wherever it is used."""
_NO_LIMIT = 10**18


def write_query(model: Model, table: str, dialect: str | None, keep: Sequence[str]) -> str:
    if dialect is not None and dialect not in DIALECT_MODULE_NAMES:
        known = ", ".join(sorted(DIALECT_MODULE_NAMES))
        raise ProxflowError(f"There is no SQL dialect {dialect!r}. Choose one of {known}.")
    addends = addends_of(model, "SQL")
    if dialect not in DIALECTS_WITH_DATES:
        reason = "holds dates, which each database reads in its own way"
        remedy = f"Choose a dialect from {', '.join(DIALECTS_WITH_DATES)}"
        dates = dates_in(addends, model.description.schema)
        refuse([InexpressibleError(name, reason, remedy) for name in dates], "SQL")

    writer = _Margins(model, addends, dialect)
    margins = writer.margins()
    is_fenced = len(margins) > 1 and dialect in _MERGING_DIALECTS
    query = _Query(_table(table), list(dict.fromkeys(keep)), is_fenced)
    query.step({f"x{i}": cell for i, cell in enumerate(writer.cells.values())})
    margins = query.step({f"margin{i}": margin for i, margin in enumerate(margins)})
    if len(margins) > 1:
        outputs = _of_many_classes(model, margins, query)
    else:
        outputs = (_of_two_classes if model.task.classes else _of_regression)(model, margins[0])
    try:
        tree = query.finish(outputs)
        return str(tree.sql(dialect, pretty=True, unsupported_level=ErrorLevel.RAISE)) + "\n"
    except SqlglotError as error:
        raise ProxflowError(f"This model cannot be written in {dialect}: {error}") from None


def _table(name: str) -> Sql:
    parts = name.split(".")
    if len(parts) > 3 or not all(parts):
        raise ProxflowError(f"{name!r} is not a table: write TABLE, or [CATALOG.]SCHEMA.TABLE.")
    names = (exp.to_identifier(part, quoted=True) for part in reversed(parts))
    alias = exp.TableAlias(this=exp.to_identifier(SOURCE, quoted=True))
    return exp.Table(**dict(zip(("this", "db", "catalog"), names, strict=False)), alias=alias)


class _Query:
    """Each step selects from the one before, and hands on the kept columns."""

    def __init__(self, table: Sql, keep: list[str], is_fenced: bool) -> None:
        self.source, self.keep, self.is_fenced = table, keep, is_fenced
        self.kept = [column(name, SOURCE) for name in keep]

    def step(self, values: Mapping[str, Sql]) -> list[Sql]:
        """Returns the same values, as the next step refers to them."""
        kept = {f"kept{i}": value for i, value in enumerate(self.kept)}
        select = self._select({**kept, **values} or {"nothing": exp.Null()})
        if self.is_fenced:  # A SELECT with an OFFSET is never merged into another.
            select = select.limit(_NO_LIMIT, copy=False).offset(0, copy=False)
        self.source = select.subquery(exp.to_identifier(_INNER, quoted=True), copy=False)
        self.kept = [column(name, _INNER) for name in kept]
        return [column(name, _INNER) for name in values]

    def finish(self, outputs: Mapping[str, Sql]) -> Sql:
        kept = zip(kept_names(self.keep, outputs), self.kept, strict=True)
        return self._select({**dict(kept), **outputs})

    def _select(self, values: Mapping[str, Sql]) -> Sql:
        named = [
            exp.Alias(this=value, alias=exp.to_identifier(name, quoted=True))
            for name, value in values.items()
        ]
        return exp.Select(expressions=named).from_(self.source, copy=False)


class _Margins:
    """Writes the margins, and gathers the `cells` that the step before them has to read."""

    def __init__(self, model: Model, addends: list[Addend], dialect: str | None) -> None:
        self.model, self.addends, self.schema = model, addends, model.description.schema
        self.reader = Reader(model.description, dialect)
        self.cells: dict[Hashable, Sql] = {}
        self._references: dict[Hashable, Sql] = {}
        self._levels: defaultdict[int, set[str]] = defaultdict(set)
        for addend in addends:
            for axis, places in zip(addend.axes, addend.cells.T, strict=True):
                if isinstance(axis, Choices):
                    self._levels[axis.column].update(_level_at(axis, place) for place in places)

    def margins(self) -> list[Sql]:
        offsets = [self._number(name)] if (name := offset_of(self.model)) else []
        if self.schema.exposure:
            offsets.append(exp.Ln(this=self._number(self.schema.exposure)))
        margins = []
        for output, intercept in enumerate(intercept_of(self.model)):
            terms = [self._addend(a, output) for a in self.addends if a.weights[:, output].any()]
            margins.append(add(cast(number(intercept), "double"), *terms, *offsets))
        return margins

    def _addend(self, addend: Addend, output: int) -> Sql:
        used = addend.weights[:, output] != 0
        weight = self._lookup(addend.axes, addend.cells[used], addend.weights[used, output])
        return multiply(weight, *map(self._quantity, addend.quantities))

    def _lookup(self, axes: tuple[Axis, ...], cells: Ints, weights: Floats) -> Sql:
        if not axes:
            return number(weights.item())
        places, starts, counts = np.unique(cells[:, 0], return_index=True, return_counts=True)
        results = {
            place: self._lookup(axes[1:], cells[run, 1:], weights[run])
            for place, run in zip(places.tolist(), map(slice, starts, starts + counts), strict=True)
        }
        match axes[0]:
            case Choices() as axis:
                branches = ((text(_level_at(axis, p)), result) for p, result in results.items())
                return case(branches, number(0), of=self._level(axis.column))
            case Intervals() as axis:
                value = self._number(self.schema.numeric[axis.column])
                *inside, missing = (results.get(p, number(0)) for p in range(axis.missing + 1))
                return _by_interval(value, axis.edges, inside, [(is_null(value), missing)])

    def _quantity(self, quantity: Quantity) -> Sql:
        value = self._number(self.schema.numeric[quantity.column])
        match quantity:
            case Filled(fill=fill):
                return exp.Coalesce(this=value, expressions=[number(fill)])
            case Logarithm(fill=fill):
                return filled(value, exp.Ln(this=value), fill)
            case Piecewise(argument, edges, origins, coefficients):
                x = self._quantity(argument)
                pieces = zip(origins, coefficients, strict=True)
                polynomials = [_horner(subtract(x, number(at)), series) for at, series in pieces]
                return _by_interval(x, edges, polynomials, [])

    def _number(self, name: str) -> Sql:
        if name not in self.cells:
            self._read(name, self.reader.number(name))
        return self._references[name]

    def _level(self, index: int) -> Sql:
        if index not in self.cells:
            self._read(
                index, self.reader.level(self.schema.categorical[index], self._levels[index])
            )
        return self._references[index]

    def _read(self, key: Hashable, cell: Sql) -> None:
        self._references[key] = column(f"x{len(self.cells)}", _INNER)
        self.cells[key] = cell


def _level_at(axis: Choices, place: int) -> str:
    return EMPTY if place == axis.missing else axis.levels[place]


def _by_interval(
    value: Sql, edges: Sequence[float], results: Sequence[Sql], first: list[tuple[Sql, Sql]]
) -> Sql:
    below = [exp.LT(this=value, expression=number(edge)) for edge in edges]
    return case([*first, *zip(below, results, strict=False)], results[-1])


def _horner(x: Sql, coefficients: Sequence[float]) -> Sql:
    terms = list(map(number, np.trim_zeros(coefficients, "f") or [0]))
    return reduce(lambda total, term: add(multiply(total, x), term), terms)


def _of_regression(model: Model, margin: Sql) -> dict[str, Sql]:
    mean = exp.Exp(this=margin) if model.task.family.link.multiplies else margin
    return {PREDICTION: mean, SCORE: margin}


def _of_two_classes(model: Model, score: Sql) -> dict[str, Sql]:
    task, labels, cut = model.task, _labels(model), number(model.task.cut)
    above, other = exp.GT(this=score, expression=cut), exp.LTE(this=score, expression=cut)
    label = case([(above, labels[task.positive]), (other, labels[1 - task.positive])])
    if not task.gives_probabilities:
        return {PREDICTION: label, SCORE: score}
    outputs = {PREDICTION: label}
    for index, name in enumerate(task.classes):
        own = score if index == task.positive else exp.Neg(this=score)
        # 1 / (1 + exp(-own)), written so that EXP cannot overflow either.
        odds = _exp_of_negative(exp.Neg(this=exp.Abs(this=score)))
        numerator = case([(exp.LT(this=own, expression=number(0)), odds)], number(1))
        outputs[probability_name(name)] = divide(numerator, add(number(1), odds))
    return outputs


def _of_many_classes(model: Model, margins: list[Sql], query: _Query) -> dict[str, Sql]:
    # GREATEST is not in every database.
    leads = [
        chain(exp.And, [exp.GTE(this=margin, expression=later) for later in margins[i + 1 :]])
        for i, margin in enumerate(margins[:-1])
    ]
    top = case(zip(leads, margins, strict=False), margins[-1])
    top, *margins = query.step({"top": top} | {f"margin{i}": m for i, m in enumerate(margins)})
    odds = [_exp_of_negative(subtract(margin, top)) for margin in margins]
    label = case(zip(margins, _labels(model), strict=True), of=top)
    values = {"label": label, "total": add(*odds)} | {f"odds{i}": o for i, o in enumerate(odds)}
    label, total, *odds = query.step(values)
    shares = zip(model.task.classes, odds, strict=True)
    return {PREDICTION: label} | {probability_name(name): divide(o, total) for name, o in shares}


def _exp_of_negative(value: Sql) -> Sql:
    underflows = exp.LT(this=value, expression=number(_LEAST_EXPONENT))
    return case([(underflows, number(0))], exp.Exp(this=value))


def _labels(model: Model) -> list[Sql]:
    """Numbers stay numbers, as in a Parquet file of predictions."""
    write = {str: text, int: exp.Literal.number, float: number}
    return [write[type(label)](label) for label in model.classes.tolist()]  # type: ignore[operator]

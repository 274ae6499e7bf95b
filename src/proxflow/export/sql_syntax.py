"""Small pieces of SQL. Names and text become nodes of sqlglot's tree, and are never parsed."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

from sqlglot import exp

Sql = Any
"""A node of the tree. Using one in two places is safe, since the tree is only ever printed."""

_LONGEST_CHAIN = 32
"""Databases limit the depth of an expression, and a + b + c has a level for each term."""


def number(value: float) -> Sql:
    """With an exponent, without which it would be a decimal of limited precision."""
    digits = repr(abs(float(value)))
    literal = exp.Literal(this=digits if "e" in digits else f"{digits}e0", is_string=False)
    return exp.Neg(this=literal) if value < 0 else literal


def text(value: str) -> Sql:
    return exp.Literal.string(value)


def column(name: str, table: str) -> Sql:
    """Qualified, or SQLite would take the name of a column that it lacks for a string."""
    return exp.column(name, table, quoted=True)


def cast(value: Sql, kind: str) -> Sql:
    return exp.Cast(this=value, to=exp.DataType.build(kind))


def case(branches: Iterable[tuple[Sql, Sql]], otherwise: Sql = None, *, of: Sql = None) -> Sql:
    """The result of the first test that holds, or with `of`, of the first value that equals it."""
    ifs = [exp.If(this=test, true=result) for test, result in branches]
    return exp.Case(this=of, ifs=ifs, default=otherwise) if ifs else otherwise


def is_null(value: Sql) -> Sql:
    return exp.Is(this=value, expression=exp.Null())


def is_among(value: Sql, options: Iterable[Sql]) -> Sql:
    return exp.In(this=value, expressions=list(options))


def chain(operator: type[exp.Binary], operands: Sequence[Sql]) -> Sql:
    """`a + b + c`, with brackets around operands that have operators of their own."""
    if len(operands) > _LONGEST_CHAIN:
        starts = range(0, len(operands), _LONGEST_CHAIN)
        return chain(operator, [chain(operator, operands[i : i + _LONGEST_CHAIN]) for i in starts])
    if len(operands) == 1:
        return operands[0]
    bracketed = [exp.Paren(this=o) if isinstance(o, exp.Binary) else o for o in operands]
    return reduce(lambda left, right: operator(this=left, expression=right), bracketed)


def add(*operands: Sql) -> Sql:
    return chain(exp.Add, operands)


def subtract(left: Sql, right: Sql) -> Sql:
    return chain(exp.Sub, [left, right])


def multiply(*operands: Sql) -> Sql:
    return chain(exp.Mul, operands)


def divide(left: Sql, right: Sql) -> Sql:
    return chain(exp.Div, [left, right])

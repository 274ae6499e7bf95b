"""SQL that reads the cells of a table as `predict` does."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlglot import exp

from proxflow.export.spellings import respellings, sentinels
from proxflow.export.sql_syntax import (
    Sql,
    add,
    case,
    cast,
    chain,
    column,
    divide,
    is_among,
    is_null,
    multiply,
    number,
    subtract,
    text,
)
from proxflow.ingest.dates import DAY, PART_NAMES
from proxflow.ingest.numbers import FALSE, NO_NUMBER, TRUE
from proxflow.ingest.spellings import EMPTY
from proxflow.model.description import Description

SOURCE = "source"
DIALECTS_WITH_DATES = ("duckdb", "postgres", "redshift", "snowflake", "spark", "sqlite", "trino")

_JULIAN_DAY_OF_1970 = 2_440_587.5
_DAYS_FROM_MARCH_OF_YEAR_0 = 719_468


@dataclass(frozen=True)
class Reader:
    about: Description
    dialect: str | None

    def number(self, name: str) -> Sql:
        """A double, or NULL."""
        schema = self.about.schema
        if any(date.name == name for date in schema.dates):
            return divide(self._seconds(name), number(DAY))
        # The test is on the text, which finds NaN too, and NA in a column that was loaded as text.
        word, value = exp.Lower(this=_spelled(name)), cast(column(name, SOURCE), "double")
        branches = [(_is_any(word, self._missing), exp.Null())]
        if name in schema.booleans:
            branches += [(_is_any(word, TRUE), number(1)), (_is_any(word, FALSE), number(0))]
        if self.dialect == "sqlite":
            stray = exp.Trim(this=word, expression=text("0123456789+-.e"))
            is_unread = exp.NEQ(this=stray, expression=text(EMPTY))
            branches.append((is_unread, _sqlite_error(f"no number in {name}: ", word)))
        if codes := sentinels(self.about):
            branches.append((is_among(value, map(number, codes)), exp.Null()))
        return case(branches, value)

    def level(self, name: str, levels: Collection[str]) -> Sql:
        """Text, in which each of `levels` has one spelling. A missing value is EMPTY."""
        for date in self.about.schema.dates:
            for part in (part for part in date.parts if name == f"{date.name}.{part}"):
                return self._date_part(date.name, part)
        spelled = exp.Coalesce(this=_spelled(name), expressions=[text(EMPTY)])
        others = respellings(self.about, name, levels).items()
        return case(((text(key), text(level)) for key, level in others), spelled, of=spelled)

    @property
    def _missing(self) -> tuple[str, ...]:
        return (*NO_NUMBER, *self.about.reading.missing)

    def _seconds(self, name: str) -> Sql:
        """Since 1970."""
        if self.dialect != "sqlite":
            return exp.TimeToUnix(this=column(name, SOURCE))
        julian = exp.Anonymous(this="JULIANDAY", expressions=[column(name, SOURCE)])
        seconds = multiply(subtract(julian, number(_JULIAN_DAY_OF_1970)), number(DAY))
        word = exp.Lower(this=_spelled(name))
        is_missing = _is_any(exp.Coalesce(this=word, expressions=[text(EMPTY)]), self._missing)
        unread = case([(is_missing, exp.Null())], _sqlite_error(f"no date in {name}: ", word))
        rounded = exp.Round(this=seconds, decimals=exp.Literal.number(3))
        return exp.Coalesce(this=rounded, expressions=[unread])

    def _date_part(self, name: str, part: str) -> Sql:
        """By arithmetic, since the calendar functions of databases differ."""
        names, seconds = PART_NAMES[part], self._seconds(name)
        count = _quotient(seconds, 3600 if part == "hour" else DAY)
        if part == "month":
            count = _month(count)
        # SQL's remainder is negative before 1970.
        index = _remainder(add(_remainder(count, len(names)), _whole(len(names))), len(names))
        return case(((_whole(i), text(n)) for i, n in enumerate(names)), text(EMPTY), of=index)


def filled(value: Sql, result: Sql, fill: float) -> Sql:
    """`result`, or `fill` where `value` is missing. A `result` that is undefined stays NULL."""
    return case([(is_null(value), number(fill))], result)


def _sqlite_error(problem: str, cell: Sql) -> Sql:
    """SQLite would read bad text as 0 or NULL. It has no function that raises an error, but it
    quotes a bad JSON path in one."""
    message = chain(exp.DPipe, [text(problem), cell])
    return exp.Anonymous(this="JSON_EXTRACT", expressions=[text("{}"), message])


def _month(days: Sql) -> Sql:
    """From 2 for March to 13 for February. 400 years have 146,097 days, 4 years have 1,461, and
    5 months from March on have 153."""
    day = add(days, _whole(_DAYS_FROM_MARCH_OF_YEAR_0))
    for period in (146_097, 1461):
        day = _quotient(_remainder(add(multiply(day, _whole(4)), _whole(3)), period), 4)
    return add(_quotient(add(multiply(day, _whole(5)), _whole(2)), 153), _whole(2))


def _whole(value: int) -> Sql:
    return exp.Literal.number(value)


def _quotient(value: Sql, divisor: int) -> Sql:
    return cast(exp.Floor(this=divide(value, number(divisor))), "bigint")


def _remainder(value: Sql, divisor: int) -> Sql:
    return chain(exp.Mod, [value, _whole(divisor)])


def _spelled(name: str) -> Sql:
    return exp.Trim(this=cast(column(name, SOURCE), "text"))


def _is_any(word: Sql, spellings: Collection[str]) -> Sql:
    """Not with IN, since DuckDB makes a join of each long list: minutes, for 1,000 columns."""
    listed = "|".join(sorted({spelling.lower() for spelling in spellings}))
    pattern = chain(exp.DPipe, [text("%|"), word, text("|%")])
    return exp.Like(this=text(f"|{listed}|"), expression=exp.Paren(this=pattern))

"""Products of numeric columns, by rising degree and then in dictionary order."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from proxflow.arrays import Floats

MAX_TERMS = 50_000


def term_count(columns: int, lowest: int, degree: int) -> int:
    return sum(comb(columns + d - 1, d) for d in range(lowest, degree + 1))


def terms(columns: int, lowest: int, degree: int) -> Iterator[tuple[int, ...]]:
    """The factors of each term, as column indices."""
    for d in range(lowest, degree + 1):
        yield from combinations_with_replacement(range(columns), d)


def term_name(factors: tuple[int, ...], names: Sequence[str]) -> str:
    powers = {j: factors.count(j) for j in factors}.items()
    return "*".join(names[j] if power == 1 else f"{names[j]}^{power}" for j, power in powers)


def expand(x: Floats, degree: int) -> Floats:
    """(terms, rows) of degree 1 to `degree`, from (columns, rows)."""
    if degree == 1:
        return x
    columns = len(x)
    out = np.empty((term_count(columns, 1, degree), x.shape[1]))
    out[:columns] = x
    end = columns
    # An overflow is reported by name once the moments show it.
    with np.errstate(over="ignore", invalid="ignore"):
        for previous in range(1, degree):
            stop = end
            for j in range(columns):
                # The terms that use no column before j are the last ones of their degree.
                count = term_count(columns - j, previous, previous)
                np.multiply(out[stop - count : stop], out[j], out=out[end : end + count])
                end += count
    return out

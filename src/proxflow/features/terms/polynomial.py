"""Powers and products of numeric columns, by rising degree and then in dictionary order."""

from collections import Counter
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb
from typing import Literal

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.table import Schema
from proxflow.features.batch import Batch
from proxflow.features.formula import Addend
from proxflow.features.term import DenseTerm, Origins
from proxflow.features.terms.numbers import Numbers
from proxflow.features.unhash import Naming

MAX_TERMS = 50_000


@dataclass(frozen=True)
class Polynomial(DenseTerm):
    """From degree 2 up."""

    numbers: Numbers
    degree: int
    kind: Literal["polynomial"] = "polynomial"

    @property
    def size(self) -> int:
        return term_count(self.numbers.size, 2, self.degree)

    @property
    def has_units(self) -> bool:
        return True

    def values(self, batch: Batch) -> Floats:
        return _expand(self.numbers.values(batch), self.degree)[self.numbers.size :]

    def names(self, places: Ints, naming: Naming) -> list[str]:
        columns = self.numbers.names(np.arange(self.numbers.size), naming)
        return [
            "*".join(columns[j] + f"^{power}" * (power > 1) for j, power in Counter(each).items())
            for each in self._factors(places)
        ]

    def origins(self, places: Ints, schema: Schema) -> Origins:
        first, last = np.array([(each[0], each[-1]) for each in self._factors(places)]).T
        return Origins(np.where(first == last, self.numbers.columns[first], -1))

    def subjects(self, places: Ints, schema: Schema) -> list[str]:
        columns = self.numbers.subjects(np.arange(self.numbers.size), schema)
        return ["*".join(columns[j] for j in dict.fromkeys(each)) for each in self._factors(places)]

    def formula(self, places: Ints, weights: Floats, schema: Schema) -> list[Addend]:
        return [
            Addend.product(weight, *map(self.numbers.quantity, each))
            for weight, each in zip(weights, self._factors(places), strict=True)
        ]

    def pruned(self, places: Ints) -> tuple["Polynomial", Ints]:
        factors = self._factors(places)
        used = sorted({j for each in factors for j in each})
        place_of = {each: place for place, each in enumerate(_products(used, self.degree))}
        term = Polynomial(self.numbers.take(np.array(used)), self.degree)
        return term, np.array([place_of[each] for each in factors])

    def is_sound(self, schema: Schema) -> bool:
        return self.numbers.is_sound(schema) and 2 <= self.degree <= 10 and self.size <= MAX_TERMS

    def _factors(self, places: Ints) -> list[tuple[int, ...]]:
        every = _products(list(range(self.numbers.size)), self.degree)
        return [every[place] for place in places.tolist()]


def term_count(columns: int, lowest: int, degree: int) -> int:
    return sum(comb(columns + d - 1, d) for d in range(lowest, degree + 1))


def _products(columns: list[int], degree: int) -> list[tuple[int, ...]]:
    return [
        each for d in range(2, degree + 1) for each in combinations_with_replacement(columns, d)
    ]


def _expand(x: Floats, degree: int) -> Floats:
    """(terms, rows) of degree 1 to `degree`, from (columns, rows)."""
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

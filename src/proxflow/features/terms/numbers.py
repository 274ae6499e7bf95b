"""Numeric columns as they are, and indicators of their gaps. One term covers all the columns."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.table import Schema
from proxflow.features.batch import Batch
from proxflow.features.distribution import Distribution, NumericSurvey
from proxflow.features.formula import Addend, Filled, Intervals
from proxflow.features.record import are_finite, are_rising_indices
from proxflow.features.term import NO_PLACE, DenseTerm, IndicatorTerm, Origins
from proxflow.features.unhash import Naming
from proxflow.kernels.moments import COUNT, MEAN


@dataclass(frozen=True)
class Numbers(DenseTerm):
    columns: Ints
    fill: Floats
    """The mean, which stands in for a missing value."""
    kind: Literal["numbers"] = "numbers"

    @property
    def size(self) -> int:
        return len(self.columns)

    @property
    def has_units(self) -> bool:
        return True

    def take(self, places: Ints) -> "Numbers":
        return Numbers(self.columns[places], self.fill[places])

    def values(self, batch: Batch) -> Floats:
        return filled(batch.numbers(self.columns), self.fill)

    def names(self, places: Ints, naming: Naming) -> list[str]:
        return list(map(naming.schema.numeric.__getitem__, self.columns[places].tolist()))

    def origins(self, places: Ints, schema: Schema) -> Origins:
        return Origins(self.columns[places])

    def quantity(self, place: int) -> Filled:
        return Filled(int(self.columns[place]), float(self.fill[place]))

    def formula(self, places: Ints, weights: Floats, schema: Schema) -> list[Addend]:
        return list(map(Addend.product, weights, map(self.quantity, places)))

    def pruned(self, places: Ints) -> tuple["Numbers", Ints]:
        return self.take(places), np.arange(len(places))

    def is_sound(self, schema: Schema) -> bool:
        in_range = are_rising_indices(self.columns, len(schema.numeric))
        return in_range and are_finite(self.fill, self.size)


@dataclass(frozen=True)
class MissingFlags(IndicatorTerm):
    columns: Ints
    """Those that had missing values in training."""
    kind: Literal["missing_flags"] = "missing_flags"

    @property
    def size(self) -> int:
        return len(self.columns)

    @property
    def width(self) -> int:
        return self.size

    def places(self, batch: Batch) -> Ints:
        flags = np.arange(self.size, dtype=np.int32)[:, None]
        return np.where(np.isnan(batch.numbers(self.columns)), flags, NO_PLACE)

    def names(self, places: Ints, naming: Naming) -> list[str]:
        return [missing_name(naming.schema.numeric[j]) for j in self.columns[places].tolist()]

    def origins(self, places: Ints, schema: Schema) -> Origins:
        return Origins(self.columns[places], is_missing_flag=True)

    def formula(self, places: Ints, weights: Floats, schema: Schema) -> list[Addend]:
        axes = [Intervals(column, ()) for column in self.columns[places].tolist()]
        return [
            Addend.lookup(axis, np.array([axis.missing]), weight[None])
            for axis, weight in zip(axes, weights, strict=True)
        ]

    def pruned(self, places: Ints) -> tuple["MissingFlags", Ints]:
        return MissingFlags(self.columns[places]), np.arange(len(places))

    def is_sound(self, schema: Schema) -> bool:
        return are_rising_indices(self.columns, len(schema.numeric))


class NumberSurvey(NumericSurvey[tuple[Numbers, MissingFlags]]):
    def conclude(self, seen: Distribution) -> tuple[Numbers, MissingFlags]:
        has_gaps = seen.moments[:, COUNT] < seen.rows
        numbers = Numbers(self.columns, seen.moments[:, MEAN].copy())
        return numbers, MissingFlags(self.columns[has_gaps])


def filled(values: Floats, fill: Floats) -> Floats:
    """(columns, rows), with no copy unless a value is missing."""
    if np.isnan(values.min(initial=0)):
        return np.where(np.isnan(values), fill[:, None], values)
    return values


def missing_name(column: str) -> str:
    return f"{column} (missing)"

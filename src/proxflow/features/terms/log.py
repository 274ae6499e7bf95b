"""The natural logarithm of a numeric column."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.table import Schema
from proxflow.errors import ProxflowError
from proxflow.features.batch import Batch
from proxflow.features.distribution import Distribution, NumericSurvey
from proxflow.features.formula import Addend, Logarithm
from proxflow.features.record import are_finite
from proxflow.features.survey import Surveyed
from proxflow.features.term import DenseTerm, Origins
from proxflow.features.terms.numbers import filled
from proxflow.features.unhash import Naming
from proxflow.kernels.moments import MEAN


@dataclass(frozen=True)
class Log(DenseTerm):
    column: int
    column_name: str
    fill: Floats
    """(1,) the mean logarithm, which stands in for a missing value."""
    kind: Literal["log"] = "log"

    @property
    def size(self) -> int:
        return 1

    @property
    def has_units(self) -> bool:
        return True

    def values(self, batch: Batch) -> Floats:
        values = batch.numbers(np.array([self.column]))
        return filled(_logarithm(values, self.column_name), self.fill)

    def names(self, places: Ints, naming: Naming) -> list[str]:
        return [f"log({self.column_name})"]

    def origins(self, places: Ints, schema: Schema) -> Origins:
        return Origins(self.column)

    def quantity(self, place: int) -> Logarithm:
        return Logarithm(self.column, self.fill.item())

    def formula(self, places: Ints, weights: Floats, schema: Schema) -> list[Addend]:
        return [Addend.product(weights[0], self.quantity(0))]

    def pruned(self, places: Ints) -> tuple["Log", Ints]:
        return self, places

    def is_sound(self, schema: Schema) -> bool:
        return 0 <= self.column < len(schema.numeric) and are_finite(self.fill, 1)


@dataclass(frozen=True)
class LogSurvey(NumericSurvey[Log]):
    column_name: str

    def values(self, chunk: Surveyed) -> Floats:
        """Holdout rows are checked too, so that they cannot fail a run after its fit."""
        values, weight = super().values(chunk), chunk.batch.rows.weight
        values = values if weight is None else np.where(weight > 0, values, np.nan)
        return _logarithm(values, self.column_name)

    def conclude(self, seen: Distribution) -> Log:
        return Log(int(self.columns[0]), self.column_name, seen.moments[:, MEAN].copy())


def _logarithm(values: Floats, column: str) -> Floats:
    if (undefined := values <= 0).any():
        raise ProxflowError(
            f"features.log: column {column!r} has the value {values[undefined][0]:g}, which has "
            "no logarithm.\nLeave such cells empty, or train with bins or splines for this column."
        )
    logarithms: Floats = np.log(values, dtype=np.float64)
    return logarithms

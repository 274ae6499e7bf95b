"""A cubic B-spline basis of a numeric column, continued linearly outside the training range.

All the B-splines sum to 1, which the intercept already gives. So the first is left out, as in
R's `bs(x, df)`, and the curve is 0 at the column's minimum.
"""

from dataclasses import dataclass
from functools import cached_property
from math import factorial
from typing import Any, ClassVar, Literal

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.table import Schema
from proxflow.features.batch import Batch
from proxflow.features.distribution import Distribution, NumericSurvey, quantile_edges
from proxflow.features.formula import Addend, Piecewise
from proxflow.features.record import are_finite
from proxflow.features.term import DenseTerm, Origins
from proxflow.features.terms.numbers import Numbers
from proxflow.features.unhash import Naming
from proxflow.kernels.moments import HIGH, LOW, MEAN

_DEGREE = 3


@dataclass(frozen=True)
class Spline(DenseTerm):
    number: Numbers
    """Of one column."""
    knots: Floats
    """Rising, from the least training value to the greatest. None at all for a constant."""
    kind: Literal["spline"] = "spline"

    @property
    def column(self) -> int:
        return int(self.number.columns[0])

    @property
    def size(self) -> int:
        return len(self.knots) + _DEGREE - 2 if len(self.knots) else 0

    def values(self, batch: Batch) -> Floats:
        x = self.number.values(batch)[0].astype(np.float64, copy=False)
        inside = np.minimum(np.maximum(x, self.knots[0]), self.knots[-1])
        basis: Floats = self._basis(inside)
        if len(beyond := np.flatnonzero(x != inside)):
            basis[beyond] += (x - inside)[beyond, None] * self._basis(inside[beyond], nu=1)
        return basis.T

    def names(self, places: Ints, naming: Naming) -> list[str]:
        column = naming.schema.numeric[self.column]
        return [f"{column}:spline{place + 1}" for place in places.tolist()]

    def origins(self, places: Ints, schema: Schema) -> Origins:
        return Origins(self.column)

    def quantity(self, place: int) -> Piecewise:
        """Each piece is the B-spline's Taylor series at the knot before it."""
        origins, powers = np.append(self.knots[0], self.knots), range(_DEGREE, -1, -1)
        series = np.array([self._basis(origins, nu=k)[:, place] / factorial(k) for k in powers]).T
        series[[0, -1], :-2] = 0
        edges, coefficients = tuple(self.knots.tolist()), tuple(map(tuple, series.tolist()))
        return Piecewise(self.number.quantity(0), edges, tuple(origins.tolist()), coefficients)

    def formula(self, places: Ints, weights: Floats, schema: Schema) -> list[Addend]:
        return list(map(Addend.product, weights, map(self.quantity, places)))

    def pruned(self, places: Ints) -> tuple["Spline", Ints]:
        return self, places

    def is_sound(self, schema: Schema) -> bool:
        rising = are_finite(self.knots, len(self.knots)) and all(np.diff(self.knots) > 0)
        one_column = self.number.is_sound(schema) and self.number.size == 1
        return rising and len(self.knots) > 1 and one_column

    @cached_property
    def _basis(self) -> Any:
        from scipy.interpolate import BSpline  # Slow to import.

        knots = np.pad(self.knots, _DEGREE, "edge")
        return BSpline(knots, np.eye(self.size + 1)[:, 1:], _DEGREE)


@dataclass(frozen=True)
class SplineSurvey(NumericSurvey[Spline]):
    coefficients: int
    needs_sample: ClassVar[bool] = True

    def conclude(self, seen: Distribution) -> Spline:
        number = Numbers(self.columns, seen.moments[:, MEAN].copy())
        low, high = seen.moments[0, [LOW, HIGH]]
        if not low < high:
            return Spline(number, np.empty(0))
        (sample,), weight = seen.sample()
        values = np.unique(sample[~np.isnan(sample)])
        pieces = min(self.coefficients + 1, len(values)) - _DEGREE
        inner = quantile_edges(sample, weight, pieces)
        if np.count_nonzero(inner < high) < pieces - 1:
            # Ties have merged some knots. The distinct values spread them again.
            inner = quantile_edges(values, np.ones(len(values)), pieces)
        return Spline(number, np.concatenate([[low], inner[inner < high], [high]]))

"""Least squares: (y - z)^2 / 2."""

from typing import Any

from proxflow.arrays import Floats
from proxflow.families.base import Rows, TargetMoments
from proxflow.families.piecewise import PiecewiseQuadratic


class Squared(PiecewiseQuadratic):
    title = "Linear regression"
    likelihood = "with dispersion"
    of_residual = is_quadratic = True
    curvature_bound = 1.0
    pearson_bound = 1.0

    @staticmethod
    def terms(y: Any, z: Any, shape: Any, smoothing: Any) -> tuple[Any, Any, Any]:
        error = z - y
        return 0.5 * error * error, error, 1.0

    def width(self, rows: Rows) -> float:
        return 1.0

    def null_excess(self, target: TargetMoments) -> Floats:
        return target.square


FAMILY = Squared()

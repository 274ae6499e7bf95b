"""The smooth support vector machine: max(0, 1 - yz)^2, with y = +-1."""

from typing import Any

import numpy as np

from proxflow.arrays import Floats
from proxflow.families.base import Rows, TargetMoments, side_of
from proxflow.families.piecewise import PiecewiseQuadratic
from proxflow.kernels.elementary import exp, maximum, minimum


class SquaredHinge(PiecewiseQuadratic):
    title = "Squared-hinge SVM"
    kind = "binary"
    curvature_bound = 2.0
    pearson_bound = 1.0

    @staticmethod
    def terms(y: Any, z: Any, shape: Any, smoothing: Any) -> tuple[Any, Any, Any]:
        signed = 1.0 - y * z
        short = maximum(signed, 0.0)
        return short * short, -2.0 * y * short, 2.0 * exp(minimum(20.0 * signed, 0.0))

    def width(self, rows: Rows) -> float:
        return 0.5

    def domain(self, rows: Rows) -> tuple[Floats, Floats]:
        return side_of(rows.y, np.inf)

    def null_margins(self, target: TargetMoments) -> Floats:
        return np.diff(target.shares)


FAMILY = SquaredHinge()

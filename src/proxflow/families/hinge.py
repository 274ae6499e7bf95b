"""The support vector machine: max(0, 1 - yz), with y = +-1."""

from typing import Any

import numpy as np

from proxflow.arrays import Floats
from proxflow.families.base import Rows, TargetMoments, side_of
from proxflow.families.piecewise import PiecewiseQuadratic
from proxflow.kernels.elementary import maximum, minimum


class Hinge(PiecewiseQuadratic):
    title = "Linear SVM"
    kind = "binary"
    is_smooth = False
    derivative_bound = 1.0

    @staticmethod
    def terms(y: Any, z: Any, shape: Any, smoothing: Any) -> tuple[Any, Any, Any]:
        signed = 1.0 - y * z
        short = maximum(signed, 0.0)
        corner = minimum(short, smoothing)
        pull = corner / smoothing
        away = maximum(maximum(-signed, signed - smoothing), 0.0)
        return pull * (short - 0.5 * corner), -y * pull, 1.0 / (smoothing + 20.0 * away)

    def domain(self, rows: Rows) -> tuple[Floats, Floats]:
        return side_of(rows.y, 1.0)

    def null_margins(self, target: TargetMoments) -> Floats:
        return np.diff(target.shares)

    def null_curvature(self, target: TargetMoments) -> Floats:
        return np.full(len(target.shares), 2.0)


FAMILY = Hinge()

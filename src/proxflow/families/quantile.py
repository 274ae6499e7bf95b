"""Quantile regression: max(q r, (q - 1) r), with r = y - z."""

from typing import Any

import numpy as np

from proxflow.arrays import Floats
from proxflow.families.base import Rows, TargetMoments
from proxflow.families.piecewise import PiecewiseQuadratic
from proxflow.kernels.elementary import absolute, maximum, minimum


class Quantile(PiecewiseQuadratic):
    title = "Quantile regression"
    parameter = "quantile"
    loss_metric = "pinball"
    of_residual = True
    is_smooth = False
    derivative_bound = 1.0

    @staticmethod
    def terms(y: Any, z: Any, shape: Any, smoothing: Any) -> tuple[Any, Any, Any]:
        error = z - y
        corner = minimum(maximum(error, -shape * smoothing), (1.0 - shape) * smoothing)
        pull, away = corner / smoothing, absolute(error - corner)
        return pull * (error - 0.5 * corner), pull, 1.0 / (smoothing + 20.0 * away)

    def domain(self, rows: Rows) -> tuple[Floats, Floats]:
        return -rows.shape, 1 - rows.shape

    def null_margins(self, target: TargetMoments) -> Floats:
        """The target has been centred on a rough median."""
        return np.zeros((len(target.mean), 1))

    def null_curvature(self, target: TargetMoments) -> Floats:
        return 1 / np.where(target.absolute > 0, target.absolute, 1.0)

    def null_excess(self, target: TargetMoments) -> Floats:
        return target.absolute


FAMILY = Quantile(shape=0.5)

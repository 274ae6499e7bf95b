"""Huber's loss of r = y - z: r^2 / 2 where |r| <= delta, and else delta (|r| - delta / 2)."""

from typing import Any

import numpy as np

from proxflow.arrays import Floats
from proxflow.families.base import Rows, TargetMoments
from proxflow.families.piecewise import PiecewiseQuadratic
from proxflow.kernels.elementary import absolute, maximum, minimum

_PER_MEDIAN = 1.345 / 0.6745
"""Of the median |r|. On normal errors, this delta keeps 95% of least squares' efficiency."""
_BINS_PER_OCTAVE, _OCTAVES = 16, 64
"""|r| is counted in bins of its logarithm, on either side of the pilot's delta."""


class Huber(PiecewiseQuadratic):
    title = "Huber regression"
    parameter = "delta"
    of_residual = True
    curvature_bound = 1.0

    @staticmethod
    def terms(y: Any, z: Any, shape: Any, smoothing: Any) -> tuple[Any, Any, Any]:
        error = z - y
        pull = minimum(maximum(error, -shape), shape)
        return pull * (error - 0.5 * pull), pull, shape / (shape + 8.0 * absolute(error - pull))

    def width(self, rows: Rows) -> float:
        return 1.0

    def domain(self, rows: Rows) -> tuple[Floats, Floats]:
        return -rows.shape, rows.shape

    def null_margins(self, target: TargetMoments) -> Floats:
        """The target has been centred on a rough median."""
        return np.zeros((len(target.mean), 1))

    def null_excess(self, target: TargetMoments) -> Floats:
        return np.asarray(np.minimum(target.square, self.shape * target.absolute))

    def first_shape(self, target: TargetMoments) -> Floats:
        return np.where(target.absolute > 0, target.absolute, 1.0)

    def residual_sums(self, y: Floats, z: Floats, weight: Floats) -> Floats:
        """Rows that are fitted exactly say nothing of the scale, and are left out."""
        size, middle = np.abs(y - z) / self.shape, _BINS_PER_OCTAVE * _OCTAVES
        bins = np.log2(np.maximum(size, 1e-300)) * _BINS_PER_OCTAVE + middle
        kept = weight * (size > 1e-12)
        counts = np.bincount(bins.clip(0, 2 * middle).astype(np.intp), kept, 2 * middle + 1)
        return np.asarray(counts, np.float64)

    def estimate(self, sums: Floats) -> float:
        if not sums.any():
            return self.shape
        median = np.searchsorted(sums.cumsum(), sums.sum() / 2) + 0.5
        return float(_PER_MEDIAN * self.shape * 2 ** (median / _BINS_PER_OCTAVE - _OCTAVES))


FAMILY = Huber(shape=1.0)

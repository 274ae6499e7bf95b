"""Losses that are quadratic in one zone and linear outside it.

Each is the maximum of u (z - y) - width u^2 / 2 over an interval of u. That is also its
conjugate, so its Fenchel-Young gap is known exactly.
"""

import numpy as np

from proxflow.arrays import Floats
from proxflow.families.base import Family, Rows

_FADING = 1e13
"""Outside the zone, curvature fades as soon as rounding allows. Slower would make Newton's steps
too short to finish, and with no curvature at all its matrix would be singular."""


class PiecewiseQuadratic(Family):
    def width(self, rows: Rows) -> Floats | float:
        """The inverse of the second derivative inside the zone."""
        return rows.smoothing

    def hessian(self, rows: Rows) -> Floats:
        low, high = self.domain(rows)
        width, error = self.width(rows), rows.z - rows.y
        outside = np.abs(error - np.clip(error, width * low, width * high))
        span = np.where(np.isfinite(high - low), high - low, 1.0)
        return np.asarray(1 / (width + (_FADING * outside / span) ** 2 / width))[..., None]

    def dual_step(self, rows: Rows, move: Floats) -> tuple[Floats, Floats]:
        low, high = self.domain(rows)
        width, error = self.width(rows), rows.z - rows.y
        derivative = np.clip(error / width, low, high)
        weight = self.hessian(rows)[..., 0]
        # Curvature that has faded only guides the step, and must leave no trace in the dual.
        dual = np.clip(derivative + np.where(weight * width > 0.01, weight, 0) * move, low, high)
        return dual, np.abs((derivative - dual) * (error - width * (derivative + dual) / 2))[..., 0]

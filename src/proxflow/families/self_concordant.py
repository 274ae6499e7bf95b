"""Losses whose third derivative is no larger than their second, as sums of exponentials are.

Curvature then changes by at most a factor e while the margin moves by 1. So u + h move is a
derivative that the loss really has, and its Fenchel-Young gap is at most h move^2.
"""

import numpy as np

from proxflow.arrays import Floats
from proxflow.families.base import Family, Rows


class SelfConcordant(Family):
    def dual_step(self, rows: Rows, move: Floats) -> tuple[Floats, Floats]:
        _, derivative, weight = self.terms(rows.y, rows.z, rows.shape, rows.smoothing)
        move = np.clip(move, -1, 1)
        return derivative + weight * move, (weight * move**2)[..., 0]

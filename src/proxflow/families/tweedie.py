"""Tweedie regression with a log link, for amounts that may be 0. The power p is between 1 and 2:

exp((2 - p) z) / (2 - p) + y exp((1 - p) z) / (p - 1)
"""

from typing import Any

import numpy as np

from proxflow.arrays import Floats
from proxflow.families.base import Rows, TargetMoments
from proxflow.families.links import LOG
from proxflow.families.self_concordant import SelfConcordant
from proxflow.kernels.elementary import exp, if_positive


class Tweedie(SelfConcordant):
    title = "Tweedie regression"
    likelihood = "with dispersion"
    link = LOG
    parameter = "power"
    has_deviance = can_diverge = True

    @staticmethod
    def terms(y: Any, z: Any, shape: Any, smoothing: Any) -> tuple[Any, Any, Any]:
        up, down = 2.0 - shape, shape - 1.0
        # Where y is 0, the margin may fall so far that the exponential overflows.
        rising, falling = exp(up * z), y * exp(if_positive(y, -down * z))
        return rising / up + falling / down, rising - falling, up * rising + down * falling

    @property
    def pearson_bound(self) -> float:
        return 1 / min(2 - self.shape, self.shape - 1)

    def saturated(self, y: Floats) -> Floats:
        return np.asarray(y ** (2 - self.shape) / ((2 - self.shape) * (self.shape - 1)))

    def domain(self, rows: Rows) -> tuple[Floats, float]:
        return np.where(rows.y > 0, -np.inf, 0.0), np.inf

    def objection(self, target: TargetMoments) -> str | None:
        return target.lack_of("amounts of 0 or more", "an amount")

    def null_curvature(self, target: TargetMoments) -> Floats:
        return np.asarray(target.mean ** (2 - self.shape))

    def null_excess(self, target: TargetMoments) -> Floats:
        return self.null_curvature(target)


FAMILY = Tweedie(shape=1.5)

"""Poisson regression: exp(z) - yz."""

from typing import Any

import numpy as np

from proxflow.arrays import Floats
from proxflow.families.base import Rows, TargetMoments
from proxflow.families.links import LOG
from proxflow.families.self_concordant import SelfConcordant
from proxflow.kernels.elementary import exp


class Poisson(SelfConcordant):
    title = "Poisson regression"
    likelihood = "exact"
    link = LOG
    has_deviance = can_diverge = True
    pearson_bound = 1.0

    @staticmethod
    def terms(y: Any, z: Any, shape: Any, smoothing: Any) -> tuple[Any, Any, Any]:
        mean = exp(z)
        return mean - y * z, mean - y, mean

    def saturated(self, y: Floats) -> Floats:
        return y - y * np.log(np.where(y > 0, y, 1.0))

    def domain(self, rows: Rows) -> tuple[Floats, float]:
        return -rows.y, np.inf

    def objection(self, target: TargetMoments) -> str | None:
        return target.lack_of("counts", "a count")

    def null_curvature(self, target: TargetMoments) -> Floats:
        return target.mean

    def null_excess(self, target: TargetMoments) -> Floats:
        return target.mean


FAMILY = Poisson()

"""Gamma regression with a log link: y exp(-z) + z, for amounts above 0."""

from typing import Any

import numpy as np

from proxflow.arrays import Floats
from proxflow.families.base import Rows, TargetMoments
from proxflow.families.links import LOG
from proxflow.families.self_concordant import SelfConcordant
from proxflow.kernels.elementary import exp


class Gamma(SelfConcordant):
    title = "Gamma regression"
    likelihood = "with dispersion"
    link = LOG
    has_deviance = True
    pearson_bound = 1.0

    @staticmethod
    def terms(y: Any, z: Any, shape: Any, smoothing: Any) -> tuple[Any, Any, Any]:
        ratio = y * exp(-z)
        return ratio + z, 1.0 - ratio, ratio

    def saturated(self, y: Floats) -> Floats:
        return 1 + np.log(y)

    def domain(self, rows: Rows) -> tuple[float, float]:
        return -np.inf, 1.0

    def objection(self, target: TargetMoments) -> str | None:
        if target.least <= 0:
            return f"needs amounts above 0, but the target holds {target.least:g}."
        return None


FAMILY = Gamma()

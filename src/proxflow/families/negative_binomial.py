"""Counts whose variance is mean + a mean^2, with a log link: (y + 1/a) log(1 + a exp(z)) - yz."""

from typing import Any

import numpy as np

from proxflow.arrays import Floats
from proxflow.families.base import Rows, TargetMoments
from proxflow.families.links import LOG
from proxflow.families.self_concordant import SelfConcordant
from proxflow.kernels.elementary import exp, if_positive, log1p, log1p_unit, maximum, minimum

_LEAST_DISPERSION = 1e-6
"""For counts that vary no more than Poisson's. The loss is then Poisson's to six digits."""


class NegativeBinomial(SelfConcordant):
    title = "Negative binomial regression"
    likelihood = "exact"
    link = LOG
    parameter = "dispersion"
    has_deviance = can_diverge = True
    pearson_bound = 1.0

    @staticmethod
    def terms(y: Any, z: Any, shape: Any, smoothing: Any) -> tuple[Any, Any, Any]:
        """It is the logistic loss of z + log(a), with y successes and 1/a failures."""
        failures = 1.0 / shape
        odds = z + (log1p(maximum(shape - 1.0, 0.0)) - log1p(maximum(failures - 1.0, 0.0)))
        tail = exp(minimum(odds, -odds))
        likelier = 1.0 / (1.0 + tail)
        success = maximum(if_positive(odds, 1.0), tail) * likelier
        failure = maximum(if_positive(-odds, 1.0), tail) * likelier
        value = (y + failures) * (maximum(odds, 0.0) + log1p_unit(tail)) - y * z
        return value, failures * success - y * failure, (y + failures) * success * failure

    def saturated(self, y: Floats) -> Floats:
        logs = np.log(np.where(y > 0, y, 1.0))
        return np.asarray((y + 1 / self.shape) * np.log1p(self.shape * y) - y * logs)

    def domain(self, rows: Rows) -> tuple[Floats, Floats]:
        return -rows.y, 1 / rows.shape

    def objection(self, target: TargetMoments) -> str | None:
        return target.lack_of("counts", "a count")

    def null_curvature(self, target: TargetMoments) -> Floats:
        return target.mean / (1 + self.shape * target.mean)

    def null_excess(self, target: TargetMoments) -> Floats:
        return self.null_curvature(target)

    def first_shape(self, target: TargetMoments) -> Floats:
        excess = (target.square - target.mean) / target.mean**2 - 1
        return np.maximum(excess, _LEAST_DISPERSION)

    def residual_sums(self, y: Floats, z: Floats, weight: Floats) -> Floats:
        """The two sides of E (y - mean)^2 - y = a mean^2, each over that row's variance squared.

        That weighting is the efficient one, as in Breslow's moment estimator.
        """
        mean = LOG.mean(z)
        precision = weight / (1 + self.shape * mean) ** 2
        return np.array([precision @ ((y - mean) ** 2 - y), precision @ mean**2])

    def estimate(self, sums: Floats) -> float:
        return max(float(sums[0] / sums[1]), _LEAST_DISPERSION)


FAMILY = NegativeBinomial(shape=1.0)

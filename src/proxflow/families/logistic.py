"""Logistic regression: log(1 + exp(-yz)), with y = +-1."""

from typing import Any

import numpy as np

from proxflow.arrays import Floats
from proxflow.families.base import Rows, TargetMoments, side_of
from proxflow.families.self_concordant import SelfConcordant
from proxflow.kernels.elementary import exp, if_positive, log1p_unit, maximum, minimum


class Logistic(SelfConcordant):
    title = "Logistic regression"
    likelihood = "exact"
    kind = "binary"
    gives_probabilities = can_diverge = True
    derivative_bound = 1.0
    curvature_bound = 0.25
    pearson_bound = 1.0

    @staticmethod
    def terms(y: Any, z: Any, shape: Any, smoothing: Any) -> tuple[Any, Any, Any]:
        wrong = -y * z
        tail = exp(minimum(z, -z))
        likelier = 1.0 / (1.0 + tail)
        miss = maximum(if_positive(wrong, 1.0), tail) * likelier
        return maximum(wrong, 0.0) + log1p_unit(tail), -y * miss, tail * likelier * likelier

    def domain(self, rows: Rows) -> tuple[Floats, Floats]:
        return side_of(rows.y, 1.0)

    def null_margins(self, target: TargetMoments) -> Floats:
        return np.diff(np.log(target.shares))

    def null_curvature(self, target: TargetMoments) -> Floats:
        return np.asarray(target.shares.prod(axis=1))


FAMILY = Logistic()

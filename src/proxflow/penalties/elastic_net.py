"""sum_j factor_j (l1 |theta_j| + l2 theta_j^2 / 2). Lasso, ridge and none are special cases."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.batch import max_by_model, model_major, sum_by_model, take_models
from proxflow.kernels import shrinkage
from proxflow.penalties.base import NormTerms, Ridge, Uncertainty, ratio
from proxflow.penalties.box import Box


@dataclass(frozen=True)
class ElasticNet:
    factors: Floats
    """(coordinates,)"""
    l1: Floats
    """(columns,), as is `l2`. Each is zero for all models or for none."""
    l2: Floats
    outputs: int
    box: Box | None = None

    def take(self, models: Ints) -> Self:
        l1, l2 = (take_models(part, models, self.outputs) for part in (self.l1, self.l2))
        return replace(self, l1=l1, l2=l2, box=self.box and self.box.take(models, self.outputs))

    def value(self, theta: Floats) -> Floats:
        by_column = shrinkage.elastic_value(theta, self.factors, self.l1, self.l2)
        return sum_by_model(by_column, self.outputs)

    def prox(self, target: Floats, curvature: Floats) -> Floats:
        shrunk = np.empty_like(target)
        shrinkage.elastic_prox(target, curvature, shrunk, self.factors, self.l1, self.l2)
        return self.box.clip(shrunk) if self.box else shrunk

    def residual(self, theta: Floats, gradient: Floats) -> Floats:
        free = np.empty_like(theta)
        shrinkage.elastic_residual(theta, gradient, free, self.factors, self.l1, self.l2)
        return self.box.block(free, theta) if self.box else free

    def subgradient(self, theta: Floats) -> Floats:
        return np.asarray(self.factors[:, None] * (self.l1 * np.sign(theta) + self.l2 * theta))

    def kkt_ratio(self, gradient: Floats) -> Floats:
        return ratio(np.abs(gradient), self.factors[:, None] * self.l1)

    def dual_norm(self, gradient: Floats, uncertainty: Uncertainty) -> Floats:
        if self.l2.all() or not self.l1.all():
            return np.zeros(len(self.l1) // self.outputs)
        pulls = shrinkage.largest_pull(
            gradient, self.factors, uncertainty.deviation, uncertainty.drift
        )
        return max_by_model(pulls / self.l1, self.outputs)

    def fenchel_gap(
        self, theta: Floats, gradient: Floats, uncertainty: Uncertainty, shrink: Floats
    ) -> Floats:
        by_column = shrinkage.elastic_gap(
            theta, gradient, self.factors * ~self.unpenalized(), uncertainty.deviation,
            uncertainty.drift, shrink.repeat(self.outputs), self.l1, self.l2,
        )  # fmt: skip
        return sum_by_model(by_column, self.outputs)

    def unpenalized(self) -> Mask:
        return np.asarray((self.factors == 0) | ~(self.l1.all() | self.l2.all()))

    def corners(self) -> Mask:
        return np.asarray((self.factors > 0) & self.l1.all())

    def ridge(self) -> Ridge | None:
        return Ridge(self.factors, self.l2) if self.l2.all() else None

    def norm_terms(self, coordinates: Ints) -> NormTerms:
        l1, l2 = (self.factors[coordinates, None] * part for part in (self.l1, self.l2))
        ends = np.arange(len(coordinates) * self.outputs + 1)
        return NormTerms(
            ends[:-1], ends, model_major(l1, self.outputs), model_major(l2, self.outputs)
        )

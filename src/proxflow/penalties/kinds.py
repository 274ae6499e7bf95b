"""The config's penalties: what each is made of, and how it is laid over some coordinates."""

from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.config import ModelConfig
from proxflow.penalties.base import Penalty
from proxflow.penalties.box import Box
from proxflow.penalties.elastic_net import ElasticNet
from proxflow.penalties.group_lasso import GroupLasso, Groups


@dataclass(frozen=True)
class Layout:
    """What a penalty needs to know of a batch of models, on some coordinates."""

    factors: Floats
    """(coordinates,), in the precision of the coefficients."""
    group: Ints
    """(coordinates,) from 0, but with gaps. A group is there whole or not at all."""
    lambdas: Floats
    """(models,) as is `target_unit`."""
    target_unit: Floats
    """sd(y) where the loss is in the target's units squared, and else 1."""
    outputs: int
    box: Box | None


@dataclass(frozen=True)
class PenaltyKind:
    """The elastic net, and its special cases."""

    l1_share: float
    """Above 0 it selects features, so working sets apply and a lambda_max exists."""
    acts: bool = True
    ridge_in_target_units: bool = False
    is_separable: bool = True
    """Whether it is a sum over single coordinates. If not, it is a sum over groups."""
    is_adaptive: bool = False
    """Whether each term is divided by the size of a first estimate."""

    def ridge_share(self, target_unit: Floats) -> Floats:
        unit = target_unit if self.ridge_in_target_units else np.ones_like(target_unit)
        return (1 - self.l1_share) / unit

    def build(self, layout: Layout) -> Penalty:
        shares = self.l1_share, self.ridge_share(layout.target_unit)
        l1, l2 = (
            np.repeat(layout.lambdas * share, layout.outputs).astype(layout.factors.dtype)
            for share in shares
        )
        return ElasticNet(layout.factors, l1, l2, layout.outputs, layout.box)


class _Grouped(PenaltyKind):
    def build(self, layout: Layout) -> Penalty:
        if not layout.lambdas.any():
            return super().build(layout)
        _, group, sizes = np.unique(layout.group, return_inverse=True, return_counts=True)
        weights = np.outer(np.bincount(group, layout.factors) / np.sqrt(sizes), layout.lambdas)
        return GroupLasso(Groups(group), weights, layout.outputs, layout.box)


def penalty_kind(model: ModelConfig) -> PenaltyKind:
    return {
        "none": PenaltyKind(0.0, acts=False),
        "lasso": PenaltyKind(1.0),
        "adaptive_lasso": PenaltyKind(1.0, is_adaptive=True),
        "ridge": PenaltyKind(0.0),
        "elastic_net": PenaltyKind(model.l1_ratio, ridge_in_target_units=True),
        "group_lasso": _Grouped(1.0, is_separable=False),
    }[model.penalty]

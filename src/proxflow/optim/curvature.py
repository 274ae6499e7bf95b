"""The metric in which FISTA steps: a diagonal, and a dense block for the busiest columns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.kernels.steps import gradient_step, secant_products
from proxflow.optim.batch import Point, inner, sum_by_model, take_models
from proxflow.optim.factored import FactoredBlock
from proxflow.optim.penalties import Penalty, Ridge
from proxflow.optim.subproblems import DenseBlock, Pace, pose


def _ridge_of(penalty: Penalty, point: Point) -> Ridge:
    """Rare columns that share rows overlap a hundredfold, but weigh nothing beside a ridge."""
    rows, lanes = point.theta.shape
    return penalty.ridge() or Ridge(
        np.zeros(rows, point.theta.dtype), np.zeros(lanes, point.theta.dtype)
    )


@dataclass(frozen=True)
class Metric:
    diagonal: Floats
    """(rows, lanes), positive."""
    block: DenseBlock | FactoredBlock | None = None
    lifetime: float = np.inf
    """Steps after which measuring it again pays."""
    is_exact: bool = False
    """Whether it sees the directions in which the loss is flat."""

    @property
    def is_dense(self) -> bool:
        return self.block is not None and self.block.size == len(self.diagonal)

    @property
    def is_newton(self) -> bool:
        """Whether it is measured anew for every step."""
        return self.lifetime <= 1

    @property
    def doubt(self) -> float:
        """By what factor the gap to the optimum may exceed what the steps so far suggest."""
        if isinstance(self.block, DenseBlock) and self.is_exact:
            return 4.0
        return 10.0 if self.block else 25.0

    def take(self, models: Ints, outputs: int) -> Self:
        block = self.block and self.block.take(models)
        return replace(self, diagonal=take_models(self.diagonal, models, outputs), block=block)

    def step(self, point: Point, pace: Pace, penalty: Penalty) -> Floats:
        """argmin_x gradient.(x - theta) + lipschitz |x - theta|^2 / 2 + penalty(x)"""
        by_lane = np.repeat(pace.lipschitz, point.outputs).astype(point.theta.dtype)
        ridge = _ridge_of(penalty, point)
        # The estimate scales the ridge too, of which the prox supplies one part. Otherwise it
        # could not shorten a step in a direction where the loss looks flat.
        extra = Ridge(ridge.factors, ridge.l2 * np.maximum(by_lane - 1, 0))
        curvature, target = np.empty_like(point.theta), np.empty_like(point.theta)
        gradient_step(
            point.theta,
            point.gradient,
            self.diagonal,
            extra.factors,
            curvature,
            target,
            by_lane,
            extra.l2,
        )
        stepped = penalty.prox(target, curvature)
        if self.block:
            size = self.block.size
            subproblem = pose(point, self.diagonal[:size] * by_lane, penalty, extra)
            stepped[:size] = self.block.minimize(subproblem, pace).reshape(-1, size).T
        return stepped

    def observed_lipschitz(self, old: Point, new: Point, penalty: Penalty) -> Floats:
        """y.y / s.y in this metric, or 0 where the two points do not tell.

        Unlike s.y / s.s, it notices a direction of high curvature before the objective rises.
        """
        size, outputs = self.block.size if self.block else 0, old.outputs
        ridge = _ridge_of(penalty, old)
        by_row = old.theta, old.gradient, new.theta, new.gradient, self.diagonal, ridge.factors
        by_lane = secant_products(*(array[size:] for array in by_row), ridge.l2)  # type: ignore[call-arg]
        sy, yy = (sum_by_model(product, outputs) for product in by_lane)
        with np.errstate(all="ignore"):
            if self.block:
                s = new.theta[:size] - old.theta[:size]
                held = inner(s, np.outer(ridge.factors[:size], ridge.l2) * s, outputs)
                block_sy = held + inner(s, new.gradient[:size] - old.gradient[:size], outputs)
                length = held + self.block.squared_length(s, self.diagonal[:size], outputs)
                # The block has no inverse to hand; Cauchy-Schwarz gives this from below.
                sy, yy = sy + block_sy, yy + np.where(length > 0, block_sy**2 / length, 0)
            ratio = yy / sy
        return np.where((sy > 0) & np.isfinite(ratio), ratio, 0)

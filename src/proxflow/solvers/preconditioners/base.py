"""A preconditioner: a diagonal, and perhaps a dense block over the first coordinates."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.batch import inner, sum_by_model, take_models
from proxflow.design.point import Point
from proxflow.kernels.steps import gradient_step, secant_products
from proxflow.penalties import Penalty, Ridge
from proxflow.solvers.preconditioners.dense import BlockStep, Pace, pose
from proxflow.solvers.preconditioners.tuning import TUNING
from proxflow.solvers.stopping import Patience


class Block(Protocol):
    """Curvature between the first `size` coordinates."""

    @property
    def size(self) -> int: ...

    def take(self, models: Ints) -> Self: ...

    def minimize(self, posed: BlockStep, pace: Pace) -> Floats:
        """The proximal step, in `model_major` order."""

    def squared_length(self, change: Floats, diagonal: Floats, outputs: int) -> Floats:
        """(models,) change' H change"""


def _ridge_of(penalty: Penalty, point: Point) -> Ridge:
    """Rare features that share rows overlap a hundredfold, but weigh nothing beside a ridge."""
    coordinates, columns = point.theta.shape
    return penalty.ridge() or Ridge(
        np.zeros(coordinates, point.theta.dtype), np.zeros(columns, point.theta.dtype)
    )


@dataclass(frozen=True)
class Preconditioner:
    diagonal: Floats
    """(coordinates, columns), positive."""
    block: Block | None = None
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
    def safety(self) -> float:
        """As `stopping` uses it."""
        if self.is_exact:
            return TUNING.exact_safety
        return TUNING.block_safety if self.block else TUNING.diagonal_safety

    @property
    def patience(self) -> Patience:
        fresh = self.is_newton or np.isinf(self.lifetime)
        return TUNING.exact_patience if self.is_exact and fresh else TUNING.patience

    def take(self, models: Ints, outputs: int) -> Self:
        block = self.block and self.block.take(models)
        return replace(self, diagonal=take_models(self.diagonal, models, outputs), block=block)

    def step(self, point: Point, pace: Pace, penalty: Penalty) -> Floats:
        """argmin_x gradient.(x - theta) + lipschitz |x - theta|^2 / 2 + penalty(x)"""
        by_column = np.repeat(pace.lipschitz, point.outputs).astype(point.theta.dtype)
        ridge = _ridge_of(penalty, point)
        # The estimate scales the ridge too, of which the prox supplies one part. Otherwise it
        # could not shorten a step in a direction where the loss looks flat.
        extra = Ridge(ridge.factors, ridge.l2 * np.maximum(by_column - 1, 0))
        curvature, target = np.empty_like(point.theta), np.empty_like(point.theta)
        gradient_step(
            point.theta,
            point.gradient,
            self.diagonal,
            extra.factors,
            curvature,
            target,
            by_column,
            extra.l2,
        )
        stepped = penalty.prox(target, curvature)
        if self.block:
            size = self.block.size
            posed = pose(point, self.diagonal[:size] * by_column, penalty, extra)
            stepped[:size] = self.block.minimize(posed, pace).reshape(-1, size).T
        return stepped

    def observed_lipschitz(self, old: Point, new: Point, penalty: Penalty) -> Floats:
        """y.y / s.y under this preconditioner, or 0 where the two points do not tell.

        Unlike s.y / s.s, it notices a direction of high curvature before the objective rises.
        """
        size, outputs = self.block.size if self.block else 0, old.outputs
        ridge = _ridge_of(penalty, old)
        by_coordinate = (
            old.theta,
            old.gradient,
            new.theta,
            new.gradient,
            self.diagonal,
            ridge.factors,
        )
        by_column = secant_products(*(array[size:] for array in by_coordinate), ridge.l2)  # type: ignore[call-arg]
        sy, yy = (sum_by_model(product, outputs) for product in by_column)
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

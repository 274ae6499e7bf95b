"""The duality gap, from what a gradient pass has summed anyway. It costs no pass of its own.

For any dual point v (one number for each row and output), with g = X'wv, the objective at theta
is at most

    mean(loss(z) + loss*(v) - v z)  +  penalty(theta) + penalty*(-g) + g.theta

above its least. Both parts are Fenchel-Young gaps, and neither is ever negative. The dual point
starts as the loss's derivatives u, whose g is the gradient, and is mended in two steps:

1. The intercept has no penalty, so its g must be 0. Each side's rows are scaled by a number
   within 1 +- c to make it so. That moves no other g_j by more than c rms(u) rms(x_j).
2. All rows are shrunk by s, until penalty* is finite even after the worst such move.

Each row is then u times a number between 1 - t and 1, where t = 1 - s (1 - c). The loss's gap is
at most t (loss - floor) by convexity, and about t^2 mean(u^2 / h) / 2, which
`Family.pearson_bound` makes exact.

Other unpenalized coordinates need more than a scaling. They are left out here, so the result
only predicts their gap, and `newton.proof` proves it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.batch import sum_by_model
from proxflow.design.point import Point
from proxflow.design.training import Training
from proxflow.kernels.pointwise import PEARSON, SIDES, SQUARES
from proxflow.penalties import Penalty, Uncertainty

_INSIDE = 1 + 1e-14
"""Keeps a shrunk point feasible after rounding."""


@dataclass(frozen=True)
class Certificate:
    """Vectors have an entry for each model. `Fit` describes `drift` and `dual_squares`."""

    gap: Floats
    """Absolute."""
    drift: Floats
    dual_squares: Floats
    is_proof: bool
    """False where unpenalized features make the gap a mere prediction."""


@dataclass(frozen=True)
class Certifier:
    penalty: Penalty
    deviation: Floats
    """(coordinates,) as in `View`."""
    floor: Floats
    """(models,) as is `leverage`."""
    leverage: Floats
    pearson_bound: float
    intercept: bool
    is_proof: bool

    @classmethod
    def of(cls, training: Training, folds: Ints, penalty: Penalty, deviation: Floats) -> Self:
        floor, leverage = training.floor[folds], training.class_leverage[folds]
        bound = training.family.pearson_bound
        free = penalty.unpenalized() & (deviation > 0)
        if penalty.box:
            free &= (penalty.box.low < penalty.box.high).any(axis=1)
        return cls(
            penalty, deviation, floor, leverage, bound, training.intercept, not free[1:].any()
        )

    def take(self, models: Ints) -> Self:
        penalty = self.penalty.take(models)
        return replace(
            self, penalty=penalty, floor=self.floor[models], leverage=self.leverage[models]
        )

    def __call__(self, point: Point) -> Certificate:
        outputs, squares = point.outputs, point.duals[SQUARES].reshape(len(point.loss), -1)
        with np.errstate(all="ignore"):
            imbalance = _imbalance(point.duals[SIDES:], outputs) * self.intercept
            drift = imbalance * np.sqrt(squares.max(axis=1) * self.leverage) + point.rounding
            uncertainty = Uncertainty(self.deviation, drift.repeat(outputs))
            shrink, gap = penalty_gap(
                self.penalty, point.theta, point.gradient, uncertainty, 1 + imbalance
            )
            least = shrink * (1 - imbalance)
            gap += self.loss_gap(point, least) + point.noise
            trivial = point.loss - self.floor + self.penalty.value(point.theta)
        useful = gap < trivial  # Otherwise the dual point is 0.
        return Certificate(
            np.maximum(np.where(useful, gap, trivial), 0),
            np.where(useful, drift, 0),
            np.where(useful, least**2 * squares.sum(axis=1), 0),
            self.is_proof,
        )

    def loss_gap(self, point: Point, shrink: Floats, before: Floats | float = 0.0) -> Floats:
        """Once a dual point whose gap was `before` has been multiplied by `shrink`."""
        pearson = self.pearson_bound * sum_by_model(point.duals[PEARSON], point.outputs)
        convex = shrink * before + (1 - shrink) * np.maximum(point.loss - self.floor, 0)
        moved = np.sqrt(max(self.pearson_bound, 1) * before)
        alone = (1 - shrink) ** 2 * np.where(before > 0, 1, 1 - shrink / 2) * pearson
        bound = np.fmin(convex, (moved + np.sqrt(alone)) ** 2)
        return np.where(shrink == 1, before, bound)


def penalty_gap(
    penalty: Penalty, theta: Floats, gradient: Floats, uncertainty: Uncertainty, least: Floats
) -> tuple[Floats, Floats]:
    """The s that makes `gradient` feasible, at most 1 / `least`, and the penalty's gap there."""
    gradient = without_pressure(penalty, theta, gradient)
    shrink = 1 / np.maximum(least, penalty.dual_norm(gradient, uncertainty) * _INSIDE)
    return shrink, penalty.fenchel_gap(theta, gradient, uncertainty, shrink)


def without_pressure(penalty: Penalty, theta: Floats, gradient: Floats) -> Floats:
    """`gradient` less the part that bounds resist, which can gain nothing inside the box."""
    if penalty.box is None:
        return gradient
    own = penalty.subgradient(theta)
    return np.where(penalty.box.presses(gradient + own, theta), -own, gradient)


def _imbalance(sides: Floats, outputs: int) -> Floats:
    """The least c for which factors within 1 +- c make the sides' sums cancel, at most 1."""
    if outputs == 1:
        size = sides[0] - sides[1]
        return np.asarray(np.abs(sides[0] + sides[1]) / np.where(size > 0, size, 1))
    # The sums are the rates of a Markov chain between classes, and the factors its steady state.
    rates = np.nan_to_num(sides.reshape(outputs, -1, outputs).transpose(1, 2, 0))
    rates /= np.maximum(np.abs(rates).max(axis=2, keepdims=True), 1e-300)
    rates[:, -1] = 1
    solvable = np.linalg.det(rates) != 0
    rates[~solvable] = np.eye(outputs)
    factors = np.linalg.inv(rates)[:, :, -1]
    low, high = factors.min(axis=1), factors.max(axis=1)
    return np.where(low > 0, (high - low) / (high + low), 1)

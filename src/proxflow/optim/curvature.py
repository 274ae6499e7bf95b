"""The metric in which FISTA steps: a diagonal, and a dense block for the busiest columns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.kernels.descent import minimize_quadratics
from proxflow.kernels.factored import Factored, minimize_factored
from proxflow.kernels.slabs import in_threads
from proxflow.kernels.steps import gradient_step, secant_products
from proxflow.optim.batch import Point, inner, model_major, sum_by_model, take_models
from proxflow.optim.penalties import NormTerms, Penalty, Ridge

_WORTH_THREADS = 1 << 20


@dataclass(frozen=True)
class Pace:
    """(models,) each."""

    lipschitz: Floats
    negligible: Floats
    """A fall in the objective that is not worth more work on a step."""


def _ridge_of(penalty: Penalty, point: Point) -> Ridge:
    """Rare columns that share rows overlap a hundredfold, but weigh nothing beside a ridge."""
    rows, lanes = point.theta.shape
    return penalty.ridge() or Ridge(
        np.zeros(rows, point.theta.dtype), np.zeros(lanes, point.theta.dtype)
    )


@dataclass(frozen=True)
class Subproblem:
    """A block's part of a proximal step, in `model_major` order."""

    start: Floats
    gradient: Floats
    diagonal: Floats
    terms: NormTerms
    low: Floats
    high: Floats


def _pose(point: Point, diagonal: Floats, penalty: Penalty, extra: Ridge) -> Subproblem:
    """Over as many rows as `diagonal` has. `extra` pulls towards `point`."""
    size = len(diagonal)

    def head(matrix: Floats) -> Floats:
        return model_major(matrix[:size], point.outputs)

    start, pull = head(point.theta), head(np.outer(extra.factors[:size], extra.l2))
    terms, high = penalty.norm_terms(np.arange(size)), np.full_like(start, np.inf)
    low, high = (head(penalty.box.low), head(penalty.box.high)) if penalty.box else (-high, high)
    terms = replace(terms, ridge=terms.ridge + pull)
    return Subproblem(start, head(point.gradient) - pull * start, head(diagonal), terms, low, high)


@dataclass(frozen=True)
class DenseBlock:
    """Correlations among the first `size` rows; each model scales them by its own diagonal."""

    size: int
    correlations: Floats
    """(matrices, blocks, width, width): a block for each output, or one over all of them."""
    owner: Ints
    """(models,) which matrix each model uses."""
    accuracy: float
    """How closely a step is worth solving."""

    def take(self, models: Ints) -> Self:
        return replace(self, owner=self.owner[models])

    def minimize(self, posed: Subproblem, pace: Pace) -> Floats:
        x, scale, terms = posed.start.copy(), np.sqrt(posed.diagonal), posed.terms
        stacked = self.correlations.reshape(len(self.correlations), x.shape[1], -1)

        def solve(models: Ints) -> None:
            minimize_quadratics(
                models, stacked, self.owner, scale, terms.members, terms.starts, terms.weight,
                terms.ridge, posed.low, posed.high, posed.gradient, self.accuracy, pace.negligible, x,
            )  # fmt: skip

        if x.size * self.size > _WORTH_THREADS:
            in_threads(solve, np.arange(len(x))[::-1, None])
        else:
            solve(np.arange(len(x)))
        return x

    def squared_length(self, change: Floats, diagonal: Floats, outputs: int) -> Floats:
        scaled = model_major(change * np.sqrt(diagonal), outputs)
        pieces = scaled.reshape(len(scaled), -1, self.correlations.shape[-1]).swapaxes(0, 1)
        lengths = np.empty(len(scaled))
        for matrix in np.unique(self.owner):
            own = pieces[:, self.owner == matrix]
            lengths[self.owner == matrix] = (own @ self.correlations[matrix] * own).sum(axis=(0, 2))
        return lengths


@dataclass(frozen=True)
class FactoredBlock:
    """Each model's exact Hessian over all rows, as columns * bend * columns'.

    It serves one output, under a penalty without groups, on data too wide for the product.
    """

    size: int
    columns: Floats
    """(matrices, size, data rows)"""
    owner: Ints
    bend: Floats
    """(models, data rows)"""

    def take(self, models: Ints) -> Self:
        return replace(self, owner=self.owner[models], bend=self.bend[models])

    def minimize(self, posed: Subproblem, pace: Pace) -> Floats:
        x, terms, low, high = np.empty_like(posed.start), posed.terms, posed.low, posed.high
        bend = self.bend * pace.lipschitz.astype(self.bend.dtype)[:, None]
        by_model = bend, posed.diagonal, posed.start, posed.gradient, terms.weight, terms.ridge

        def solve(matrix: int) -> None:
            """In order of lambda, so that each model can set out from the one before."""
            models = np.flatnonzero(self.owner == matrix)
            for at, m in enumerate(models):
                own = Factored(self.columns[matrix], *(a[m] for a in (*by_model, low, high)))
                hint = np.clip(x[models[at - 1]] if at else posed.start[m], low[m], high[m])
                minimize_factored(own, hint, pace.negligible[m], x[m])

        in_threads(solve, np.unique(self.owner))
        return x

    def squared_length(self, change: Floats, diagonal: Floats, outputs: int) -> Floats:
        lengths = np.empty(len(self.owner))
        for matrix in np.unique(self.owner):
            own = self.owner == matrix
            lengths[own] = (np.square(change.T[own] @ self.columns[matrix]) * self.bend[own]).sum(
                axis=1
            )
        return lengths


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
            subproblem = _pose(point, self.diagonal[:size] * by_lane, penalty, extra)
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

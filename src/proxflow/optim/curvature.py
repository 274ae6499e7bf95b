"""The metric in which FISTA steps: a diagonal, and a dense block for the busiest columns."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.kernels.descent import minimize_quadratics
from proxflow.kernels.steps import gradient_step, secant_products
from proxflow.optim.batch import Point, inner, model_major, sum_by_model, take_models
from proxflow.optim.penalties import Penalty

_WORTH_THREADS = 1 << 20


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
    threads: int = 1

    def step(self, point: Point, curvature: Floats, penalty: Penalty) -> Floats:
        """The block's rows of the proximal step from `point`."""

        def block(matrix: Floats) -> Floats:
            return model_major(matrix[: self.size], point.outputs)

        x, gradient, scale = block(point.theta), block(point.gradient), np.sqrt(block(curvature))
        high = block(penalty.box.high) if penalty.box else np.full_like(x, np.inf)
        low = block(penalty.box.low) if penalty.box else -high
        terms = penalty.norm_terms(np.arange(self.size))
        stacked = self.correlations.reshape(len(self.correlations), x.shape[1], -1)

        def solve(models: Ints) -> None:
            minimize_quadratics(
                models, stacked, self.owner, scale, terms.members, terms.starts,
                terms.weight, terms.ridge, low, high, gradient, self.accuracy, x,
            )  # fmt: skip

        if self.threads > 1 and x.size * self.size > _WORTH_THREADS:
            with ThreadPoolExecutor(self.threads) as pool:
                list(pool.map(solve, np.arange(len(x))[::-1, None]))
        else:
            solve(np.arange(len(x)))
        return x.reshape(-1, self.size).T

    def squared_length(self, change: Floats, diagonal: Floats, outputs: int) -> Floats:
        scaled = model_major(change * np.sqrt(diagonal), outputs)
        pieces = scaled.reshape(len(scaled), -1, self.correlations.shape[-1]).swapaxes(0, 1)
        lengths = np.empty(len(scaled))
        for matrix in np.unique(self.owner):
            own = pieces[:, self.owner == matrix]
            lengths[self.owner == matrix] = (own @ self.correlations[matrix] * own).sum(axis=(0, 2))
        return lengths


@dataclass(frozen=True)
class Metric:
    diagonal: Floats
    """(rows, lanes), positive."""
    block: DenseBlock | None = None
    lifetime: float = np.inf
    """Steps after which measuring it again pays."""
    is_exact: bool = False
    """Whether it sees the directions in which the loss is flat."""

    @property
    def is_dense(self) -> bool:
        return self.block is not None and self.block.size == len(self.diagonal)

    def take(self, models: Ints, outputs: int) -> Self:
        block = self.block and replace(self.block, owner=self.block.owner[models])
        return replace(self, diagonal=take_models(self.diagonal, models, outputs), block=block)

    def step(self, point: Point, lipschitz: Floats, penalty: Penalty) -> Floats:
        """argmin_x gradient.(x - theta) + lipschitz |x - theta|^2 / 2 + penalty(x)"""
        by_lane = np.repeat(lipschitz, point.outputs).astype(point.theta.dtype)
        target, curvature = gradient_step(point.theta, point.gradient, self.diagonal, by_lane)
        stepped = penalty.prox(target, curvature)
        if self.block:
            stepped[: self.block.size] = self.block.step(point, curvature, penalty)
        return stepped

    def observed_lipschitz(self, old: Point, new: Point) -> Floats:
        """y.y / s.y in this metric, or 0 where the two points do not tell.

        Unlike s.y / s.s, it notices a direction of high curvature before the objective rises.
        """
        size, outputs = self.block.size if self.block else 0, old.outputs
        matrices = old.theta, old.gradient, new.theta, new.gradient, self.diagonal
        sy, yy = (sum_by_model(p, outputs) for p in secant_products(*(m[size:] for m in matrices)))
        with np.errstate(all="ignore"):
            if self.block:
                s = new.theta[:size] - old.theta[:size]
                block_sy = inner(s, new.gradient[:size] - old.gradient[:size], outputs)
                length = self.block.squared_length(s, self.diagonal[:size], outputs)
                # The block has no inverse to hand; Cauchy-Schwarz gives this from below.
                sy, yy = sy + block_sy, yy + np.where(length > 0, block_sy**2 / length, 0)
            ratio = yy / sy
        return np.where((sy > 0) & np.isfinite(ratio), ratio, 0)

"""The block for data with few rows, which holds the rows themselves."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.kernels.factored import Factored, minimize_factored
from proxflow.kernels.slabs import in_threads
from proxflow.penalties import NormTerms
from proxflow.solvers.preconditioners.dense import BlockStep, DenseBlock, Pace, as_correlation

_MOST_ATTEMPTS = 12
_LARGEST_PRODUCT = 2048
_NEAR = 0.99
"""Of its threshold, above which a zero is solved for along with the non-zeros."""
_ACCURACY = 1e-6


@dataclass(frozen=True)
class FactoredBlock:
    """Each model's exact Hessian over all coordinates, as columns * hessian_weights * columns'.

    It serves one output, under a penalty without groups, on data too wide for the product.
    """

    size: int
    columns: Floats
    """(matrices, size, data rows)"""
    owner: Ints
    hessian_weights: Floats
    """(models, data rows)"""

    def take(self, models: Ints) -> Self:
        return replace(self, owner=self.owner[models], hessian_weights=self.hessian_weights[models])

    def minimize(self, posed: BlockStep, pace: Pace) -> Floats:
        x, terms, low, high = np.empty_like(posed.start), posed.terms, posed.low, posed.high
        weights = self.hessian_weights * pace.lipschitz.astype(self.hessian_weights.dtype)[:, None]
        by_model = weights, posed.diagonal, posed.start, posed.gradient, terms.weight, terms.ridge

        def solve(matrix: int) -> None:
            """In order of lambda, so that each model can set out from the one before."""
            models = np.flatnonzero(self.owner == matrix)
            for at, m in enumerate(models):
                own = Factored(self.columns[matrix], *(a[m] for a in (*by_model, low, high)))
                hint = np.clip(x[models[at - 1]] if at else posed.start[m], low[m], high[m])
                for attempt in range(_MOST_ATTEMPTS):
                    hint = _solved_near_support(own, x[m]) if attempt else hint
                    if minimize_factored(own, hint, pace.negligible[m], x[m]):
                        break

        in_threads(solve, np.unique(self.owner))
        return x

    def squared_length(self, change: Floats, diagonal: Floats, outputs: int) -> Floats:
        lengths = np.empty(len(self.owner))
        for matrix in np.unique(self.owner):
            own = self.owner == matrix
            lengths[own] = (
                np.square(change.T[own] @ self.columns[matrix]) * self.hessian_weights[own]
            ).sum(axis=1)
        return lengths


def _solved_near_support(q: Factored, x: Floats) -> Floats:
    """On correlated columns coordinate descent crawls, but their product allows Newton steps."""
    moved = (x - q.start).astype(q.columns.dtype) @ q.columns
    gradient = q.gradient + q.columns @ (q.hessian_weights * moved)
    some, solved = np.flatnonzero((x != 0) | (np.abs(gradient) > _NEAR * q.weight)), x.copy()
    if not 0 < len(some) <= _LARGEST_PRODUCT:
        return solved
    rooted = q.columns[some] * np.sqrt(q.hessian_weights, dtype=np.float64)
    correlation, diagonal = as_correlation(rooted @ rooted.T, q.diagonal[some] / 2, 0)
    start, pull, weight, ridge, low, high = (
        a[None, some] for a in (x, gradient, q.weight, q.ridge, q.low, q.high)
    )
    ends = np.arange(len(some) + 1)
    terms = NormTerms(ends[:-1], ends, weight, ridge)
    block = DenseBlock(len(some), correlation[None, None], np.zeros(1, np.int64), _ACCURACY)
    solved[some] = block.minimize(
        BlockStep(start, pull, diagonal[None], terms, low, high),
        Pace(np.ones(1), np.zeros(1)),
    )[0]
    return solved

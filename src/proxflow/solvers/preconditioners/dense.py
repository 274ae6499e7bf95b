"""A dense block, under which a proximal step is a small penalized quadratic."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.batch import model_major
from proxflow.design.point import Point
from proxflow.kernels.descent import minimize_quadratics
from proxflow.kernels.slabs import in_threads
from proxflow.penalties import NormTerms, Penalty, Ridge

_WORTH_THREADS = 1 << 20


@dataclass(frozen=True)
class Pace:
    """(models,) each."""

    lipschitz: Floats
    negligible: Floats
    """A fall in the objective that is not worth more work on a step."""


@dataclass(frozen=True)
class BlockStep:
    """A block's part of a proximal step, in `model_major` order."""

    start: Floats
    gradient: Floats
    diagonal: Floats
    terms: NormTerms
    low: Floats
    high: Floats


def pose(point: Point, diagonal: Floats, penalty: Penalty, extra: Ridge) -> BlockStep:
    """Over as many coordinates as `diagonal` has. `extra` pulls towards `point`."""
    size = len(diagonal)

    def head(matrix: Floats) -> Floats:
        return model_major(matrix[:size], point.outputs)

    start, pull = head(point.theta), head(np.outer(extra.factors[:size], extra.l2))
    terms, high = penalty.norm_terms(np.arange(size)), np.full_like(start, np.inf)
    low, high = (head(penalty.box.low), head(penalty.box.high)) if penalty.box else (-high, high)
    terms = replace(terms, ridge=terms.ridge + pull)
    return BlockStep(start, head(point.gradient) - pull * start, head(diagonal), terms, low, high)


def as_correlation(gram: Floats, least: Floats, damping: float) -> tuple[Floats, Floats]:
    """Scale (..., n, n) in place to a unit diagonal. Also gives the old one, at least `least`."""
    measured = np.diagonal(gram, axis1=-2, axis2=-1)
    diagonal = np.maximum(measured * (1 + damping), least)
    inverse = 1 / np.sqrt(diagonal)
    gram *= inverse[..., :, None]
    gram *= inverse[..., None, :]
    np.einsum("...ii->...i", gram)[...] = 1
    return gram, diagonal


@dataclass(frozen=True)
class DenseBlock:
    """Correlations among the first `size` coordinates, which each model scales by its diagonal."""

    size: int
    correlations: Floats
    """(matrices, blocks, width, width): a block for each output, or one over all of them."""
    owner: Ints
    """(models,) which matrix each model uses."""
    accuracy: float
    """How closely a step is worth solving."""

    def take(self, models: Ints) -> Self:
        return replace(self, owner=self.owner[models])

    def minimize(self, posed: BlockStep, pace: Pace) -> Floats:
        x, scale, terms = posed.start.copy(), np.sqrt(posed.diagonal), posed.terms
        stacked = self.correlations.reshape(len(self.correlations), x.shape[1], -1)

        def solve(models: Ints) -> None:
            minimize_quadratics(
                models, stacked, self.owner, scale, terms.members, terms.starts, terms.weight,
                terms.ridge, posed.low, posed.high, posed.gradient, self.accuracy,
                pace.negligible, x,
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

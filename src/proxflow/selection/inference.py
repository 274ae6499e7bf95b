"""Standard errors of a model with no penalty, as R's `glm` and `sandwich` give them.

With W the row weights, h the expected Hessian weights and u the derivatives, the covariance is

    classic:  dispersion (X'WhX)^-1
    robust:   (X'WhX)^-1 X'(Wu)^2 X (X'WhX)^-1

A model whose features were selected gets none, because these formulas would not hold for it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from proxflow.arrays import Floats, Ints
from proxflow.design.blocks import Span
from proxflow.design.curvature import add_half_grams
from proxflow.design.passes import Additive, Models
from proxflow.selection.accuracy import path_accuracy
from proxflow.selection.outcome import FinalFit
from proxflow.solvers import Fit, Problem, Subproblem
from proxflow.solvers.subproblem import Batch

_CONFIDENCE = 0.95
_LEAST_EIGENVALUE = 1e-11
"""Of the information's correlations. Below it, a variance would have under four digits."""


@dataclass(frozen=True)
class Inference:
    """The intercept comes first, if there is one. Values are per stored value of a feature."""

    features: Ints
    """-1 for the intercept."""
    coefficient: Floats
    std_error: Floats
    low: Floats
    high: Floats
    p_value: Floats


@dataclass(frozen=True)
class _Sums(Additive):
    halves: Floats
    """(2, size, size) of the information, and of the scores' squares."""
    pearson: float


def infer(problem: Problem, final: FinalFit) -> Inference | None:
    """One pass. None where the loss is no likelihood of one output, or the model is too large."""
    family, training, is_plain = problem.family, problem.training, problem.outputs == 1
    applies = (
        family.likelihood and is_plain and final.converged and not problem.regularizer.kind.acts
    )
    constrained = problem.regularizer.bounds is not None or training.class_weights is not None
    if not applies or constrained or not problem.memory.holds_hessian(len(problem.coordinates)):
        return None
    view, fit = problem.view(problem.coordinates).uncentred(), _as_fit(problem, final)
    batch = Batch(problem, view, [Subproblem(0.0, path_accuracy(problem), fit)], np.float64)
    work = partial(_sums, batch.objective.models(batch.theta()))
    sums = problem.sweep.run("information", work, problem.sweep.rows * (50 + 0.06 * view.size**2))

    alive, unit = np.flatnonzero(view.multiplier[:, fit.fold]), training.response.mean_weight
    information, scores = (sums.halves + sums.halves.mT)[:, alive[:, None], alive]
    freedom = problem.scaling.totals.training_rows(problem.design.folds)[fit.fold] - len(alive)
    if freedom < 1 or (inverse := _inverse(information * unit)) is None:
        return None
    estimated = family.likelihood == "with dispersion"
    covariance = inverse * (unit * sums.pearson / freedom if estimated else 1)
    if problem.model.errors == "robust":
        covariance = inverse @ (scores * unit**2) @ inverse

    # The sums are about the origin, and the intercept is reported at zero.
    to_input, origin = np.eye(len(alive)), np.zeros(view.size)
    origin[1 : 1 + problem.design.dense] = training.origin
    to_input[0] -= origin[alive]
    error = np.sqrt(np.einsum("ij,jk,ik->i", to_input, covariance, to_input))
    value = np.append(final.intercept, final.weights)[alive]
    with np.errstate(all="ignore"):
        statistic = -np.abs(value / error)
    tail = (1 + _CONFIDENCE) / 2
    reach, p = (
        (stdtrit(freedom, tail), stdtr(freedom, statistic))
        if estimated
        else (ndtri(tail), ndtr(statistic))
    )
    return Inference(alive - 1, value, error, value - reach * error, value + reach * error, 2 * p)


def _as_fit(problem: Problem, final: FinalFit) -> Fit:
    full, used = problem.design.folds.full, np.flatnonzero(final.weights)
    theta = final.weights[used] / problem.scaling.multiplier[used, full, None]
    intercept = final.intercept + problem.training.origin @ final.weights[: problem.design.dense]
    return Fit(full, 0.0, used + 1, theta, intercept, np.empty(0))


def _sums(models: Models, spans: Iterable[Span]) -> _Sums:
    family, size, pearson = models.response.family, models.features.size, 0.0
    halves, fits = np.zeros((2, size, size)), models.fit_of_column[[0, 0]]
    for block, margins in models.margins(spans):
        rows, weights = models.family_rows(block, margins)
        y, z, shape, weight = rows.y.ravel(), rows.z.ravel(), rows.shape.item(), weights[:, 0]
        z = np.where(weight > 0, z, 0)
        derivative = family.terms(y, z, shape, 0.0)[1]
        # The Hessian weight is linear in y, so its expectation is its value at the mean.
        expected = family.link.mean(z) if family.kind == "regression" else y
        curvature = np.broadcast_to(family.terms(expected, z, shape, 0.0)[2], z.shape)
        add_half_grams(
            block, np.array([weight * curvature, (weight * derivative) ** 2]), fits, halves
        )
        pearson += float(weight @ (derivative**2 / np.maximum(curvature, 1e-300)))
    return _Sums(halves, pearson)


def _inverse(matrix: Floats) -> Floats | None:
    scale = np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    values, vectors = np.linalg.eigh(matrix / np.where(scale > 0, scale, 1))
    if not len(values) or values[0] < _LEAST_EIGENVALUE:
        return None
    return np.asarray(vectors / values @ vectors.T / scale)

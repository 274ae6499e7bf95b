"""The passes of Newton's method and of its proof, in float64 on uncentred views.

Each takes the margins from `models`, and reads the same rows on some `other` features beside them.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from proxflow.arrays import Floats
from proxflow.design.blocks import Block, Features, Span
from proxflow.design.curvature import add_half_grams, fit_of_pair, output_pairs
from proxflow.design.passes import Accumulator, Additive, Models
from proxflow.kernels.lanes import lane_array

_QR_CELLS = 1 << 20
_TRACE = 1e-14


@dataclass(frozen=True)
class Largest:
    """Joins as a sum does, but keeps the maximum."""

    values: Floats

    def __add__(self, other: Self) -> Self:
        return type(self)(np.maximum(self.values, other.values))


@dataclass(frozen=True)
class Triangles:
    """(matrices, size, size) factors R of some rows. Two join into the factor of all their rows."""

    values: Floats

    def __add__(self, other: Self) -> Self:
        return type(self)(triangle(np.hstack([self.values, other.values])))


@dataclass(frozen=True)
class DualSums(Additive):
    """Of the dual point v = u + h X d. Vectors have an entry for each model."""

    gradient: Floats
    """X' w v"""
    magnitude: Floats
    """|X|' w |v| on the models' own features. The rounding of `gradient` is in proportion."""
    loss: Floats
    fenchel_gap: Floats
    squares: Floats
    """The sum of w v^2."""
    blur: Floats
    """The sum of (w u |x|.|theta|)^2, to whose root the rounding of the loss is proportional."""
    reach: Largest
    """The largest move of a training row's margin."""


def triangle(rows: Floats) -> Floats:
    """The R of a QR factorization."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


def dual_sums(models: Models, step: Floats, other: Features, spans: Iterable[Span]) -> DualSums:
    """`step` is d, laid out like the models' weights."""
    family, losses = models.response.family, models.columns.no_sums()
    gradient, magnitude = (Accumulator(f.size, step, f) for f in (other, models.features))
    gap, squares, blur, reach = np.zeros((4, models.count))
    sizes, step_sizes = np.abs(models.weights), np.abs(step)
    for block, margins, beside in models.margins_beside(other, spans):
        rows, weight = models.family_rows(block, margins)
        trains, absolute = weight[..., None] > 0, block.mapped(np.abs)
        move = np.where(trains, models.by_model(_product(block, step)), 0)
        rows = replace(rows, z=np.where(trains, rows.z, 0))
        dual, row_gap = family.dual_step(rows, move)
        derivative = np.abs(family.dual_step(rows, 0 * move)[0])
        # A row that is fitted exactly needs a dual of exactly 0, where rounding leaves a trace.
        curvature = np.einsum("imkk->imk", family.hessian(rows))
        terms = derivative + curvature * models.by_model(_product(absolute, step_sizes))
        dual = np.where((np.abs(dual) <= _TRACE * terms).all(axis=2, keepdims=True), 0, dual)
        by_row = _padded(weight[..., None] * dual)
        gradient.add(beside, by_row)
        magnitude.add(absolute, np.abs(by_row))
        gap += (weight * row_gap).sum(axis=0)
        squares += (weight[..., None] * dual**2).sum(axis=(0, 2))
        cancelling = models.by_model(_product(absolute, sizes)) * weight[..., None]
        blur += np.square(np.maximum(derivative, np.abs(dual)) * cancelling).sum(axis=(0, 2))
        spread = np.ptp(move, axis=2) if models.outputs > 1 else np.abs(move[..., 0])
        reach = np.maximum(reach, spread.max(axis=0))
        models.derive(block, margins, False, losses)
    return DualSums(gradient.total(), magnitude.total(), losses, gap, squares, blur, Largest(reach))


def half_hessians(models: Models, other: Features, spans: Iterable[Span]) -> Floats:
    """(models * output pairs, size, size)"""
    fits = fit_of_pair(models, everyone := np.arange(models.count))
    halves = np.zeros((len(fits), other.size, other.size))
    for block, margins, beside in models.margins_beside(other, spans):
        add_half_grams(beside, output_pairs(models, block, margins, everyone), fits, halves)
    return halves


def hessian_factors(models: Models, other: Features, spans: Iterable[Span]) -> Triangles:
    """R'R is each model's Hessian. It comes from a QR factorization, so no digits are squared."""
    width = models.outputs * other.size
    factors = np.zeros((models.count, width, width))
    step = max(_QR_CELLS // (width * models.outputs), width)
    for block, margins, beside in models.margins_beside(other, spans):
        rows, weight = models.family_rows(block, margins)
        roots = models.response.family.hessian_root(rows)
        for model in range(models.count):
            x = beside.matrix(other.size, models.fit_of_column[model * models.outputs])
            trained = np.flatnonzero(weight[:, model])
            for first in range(0, len(trained), step):
                some = trained[first : first + step]
                scaled = x[some] * np.sqrt(weight[some, model, None])
                more = (roots[some, model, :, :, None] * scaled[:, None, None]).reshape(-1, width)
                factors[model] = triangle(np.vstack([factors[model], more]))
    return Triangles(factors)


def hessian_products(models: Models, vectors: Floats | None, spans: Iterable[Span]) -> Floats:
    """X' w h X vectors, or without `vectors` the diagonal of X' w h X."""
    sums = Accumulator(len(models.weights), models.weights, models.features)
    for block, margins in models.margins(spans):
        rows, weight = models.family_rows(block, margins)
        trains = weight[..., None, None] > 0
        hessian = np.where(trains, models.response.family.hessian(rows), 0)
        if vectors is None:
            block, by_row = block.mapped(np.square), np.einsum("imkk->imk", hessian)
        else:
            by_row = np.einsum("imkl,iml->imk", hessian, models.by_model(_product(block, vectors)))
        sums.add(block, _padded(weight[..., None] * by_row))
    return sums.total()


def ray_extremes(models: Models, ray: Floats, spans: Iterable[Span]) -> Largest:
    """(3, models) over the training rows, along a ray of coefficients: the largest move that
    lowers a loss for ever, the largest that raises one in the end, and the largest of the latter
    as a share of its own terms |x|.|ray|."""
    family, extremes = models.response.family, np.zeros((3, models.count))
    for block, margins in models.margins(spans):
        rows, weight = models.family_rows(block, margins)
        move = models.by_model(_product(block, ray)) * (weight[..., None] > 0)
        terms = models.by_model(_product(block.mapped(np.abs), np.abs(ray))).max(axis=2)
        rise, fall = (family.rise(rows, way).max(axis=2) for way in (move, -move))
        share = rise / np.where(terms > 0, terms, 1)
        extremes = np.maximum(extremes, np.max([fall, rise, share], axis=1))
    return Largest(extremes)


def _product(block: Block, weights: Floats) -> Floats:
    out = lane_array(block.dense_rows.shape[1], weights.shape[1], weights.dtype)
    return block.margins(weights, slice(block.dense_rows.shape[0]), None, out)


def _padded(by_model: Floats) -> Floats:
    flat = by_model.reshape(len(by_model), -1)
    out = lane_array(*flat.shape, np.float64)
    out[:, : flat.shape[1]] = flat
    return out

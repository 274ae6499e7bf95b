"""Passes that measure curvature: X' diag(h) X or its diagonal, with h the rows' Hessian weights."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.design.blocks import Block, Span
from proxflow.design.passes import Accumulator, Additive, Models
from proxflow.families.base import Rows
from proxflow.kernels.hessians import add_cross_products
from proxflow.kernels.lanes import lane_array

_STACK_CELLS = 1 << 17


@dataclass(frozen=True)
class CurvatureSums(Additive):
    total: Floats
    """(columns,) the sum of h."""
    first: Floats
    """(coordinates, columns) X' h"""
    second: Floats
    """(coordinates, columns) (X * X)' h"""
    halves: Floats
    """(matrices, size, size) of X' diag(h) X."""


@dataclass(frozen=True)
class Curvatures:
    """Hessians of some `columns` over the first `size` coordinates, and if any coordinates are
    left, every column's diagonal. `coupled` Hessians are for those models' `output_pairs`."""

    models: Models
    size: int
    columns: Ints
    coupled: bool
    stride: int
    """The Hessians take every row in so many."""

    def __call__(self, spans: Iterable[Span]) -> CurvatureSums:
        models = self.models
        owners = self.columns[:: models.outputs] // models.outputs
        fits = fit_of_pair(models, owners) if self.coupled else models.fit_of_column[self.columns]
        halves = np.zeros((len(fits), self.size, self.size))
        total, losses = np.zeros(models.weights.shape[1]), models.columns.no_sums()
        length = len(models.weights) * (self.size < len(models.weights))
        first, second = (Accumulator(length, models.weights, models.features) for _ in range(2))
        for block, margins in models.margins(spans):
            pairs = (
                output_pairs(models, block, margins, owners, self.stride) if self.coupled else None
            )
            weights = models.derive(block, margins, True, losses)
            total += np.ones(len(weights), weights.dtype) @ weights
            if length:
                first.add(block, weights)
                second.add(block.mapped(np.square), weights)
            if self.size:
                sampled = np.array(weights[:: self.stride].T[self.columns], np.float64)
                head = block.head(self.size, self.stride)
                add_half_grams(head, sampled if pairs is None else pairs, fits, halves)
        return CurvatureSums(total, first.total(), second.total(), halves)


def rows_and_weights(models: Models, spans: Iterable[Span]) -> list[tuple[Floats, Floats]]:
    """Copies of the dense blocks, and their weighted Hessian weights (columns, rows)."""
    losses = models.columns.no_sums()
    return [
        (block.dense.copy(), models.derive(block, margins, True, losses).T.copy())
        for block, margins in models.margins(spans)
    ]


def fit_of_pair(models: Models, some: Ints) -> Ints:
    fits = models.fit_of_column[some * models.outputs]
    return fits.repeat(models.outputs * (models.outputs + 1) // 2)


def output_pairs(
    models: Models, block: Block, margins: Floats, some: Ints, stride: int = 1
) -> Floats:
    """(some models * pairs, every `stride`-th row): Hessian weights between outputs k <= l.

    Between different outputs they are never positive. `join_outputs` gives them their sign back.
    """
    rows, weight = models.family_rows(block, margins)
    rows = Rows(rows.y[::stride], rows.z[::stride, some], rows.shape[some], rows.smoothing[some])
    weight, (first, second) = weight[::stride, some], np.triu_indices(models.outputs)
    pairs = np.abs(models.response.family.hessian(rows)[..., first, second])
    weighted = np.where(weight[..., None] > 0, pairs, 0) * weight[..., None]
    return np.ascontiguousarray(weighted.reshape(len(weight), -1).T)


def join_outputs(pairs: Floats, outputs: int) -> Floats:
    """From (models, pairs k <= l, size, size) to one matrix for each model, output by output."""
    first, second = np.triu_indices(outputs)
    models, _, size, _ = pairs.shape
    whole = np.empty((models, outputs, outputs, size, size))
    signed = pairs * np.where(first == second, 1, -1)[:, None, None]
    whole[:, first, second] = whole[:, second, first] = signed
    return whole.swapaxes(2, 3).reshape(models, outputs * size, outputs * size)


def add_half_grams(block: Block, weights: Floats | None, fits: Ints, halves: Floats) -> None:
    """For each row of `weights` (none negative), add half of X' diag(weights) X, in float64."""
    dense, count = block.dense.shape
    step = max(_STACK_CELLS // block.dense.size, 1)
    for first in range(0, len(halves), step):
        some = slice(first, first + step)
        rooted = block.dense if weights is None else block.dense * np.sqrt(weights[some, None])
        # NumPy spots the transpose, and does half the work.
        halves[some, :dense, :dense] += 0.5 * (rooted @ rooted.swapaxes(-1, -2))
    for at in range(len(halves) if block.sparse else 0):
        weight = np.ones(count) if weights is None else weights[at]
        _add_sparse_half(block, weight, fits[at], halves[at])


def _add_sparse_half(block: Block, weight: Floats, fit: int, half: Floats) -> None:
    dense, count = block.dense.shape
    weighted, cross = lane_array(count, dense, float), lane_array(len(half), dense, float)
    weighted[:, :dense] = (block.dense * weight).T
    factors = [rows.column_factors(np.full(weighted.shape[1], fit)) for rows in block.sparse]
    replace(block, factors=factors).add_sparse_transposed(weighted, cross)
    half[:, :dense] += cross[:, :dense]
    for left, right in combinations_with_replacement(block.sparse, 2):
        scales = [rows.factors[:, fit] for rows in (left, right) if rows.factors is not None]
        add_cross_products(
            left.starts, left.slots, left.values, right.starts, right.slots, right.values,
            math.prod(scales, start=weight), left is right, half,
        )  # fmt: skip

"""Loops that apply a loss to a block of margins, in place.

Each overwrites `margins` (rows, lanes) with a weighted derivative of the loss: the first, or the
second if `second`. Row i weighs w = `weight[i] * table[stratum[i], lane]`, so a fold is a pattern
of zeros in `table`. The loss itself, times `weight[i]` alone, is added to `losses[stratum[i]]`.

With u the first derivative and h the second, `duals` gathers what a duality gap needs: the sums
of w u^2 and of w u^2 / h, and then of w u over each side. A row's side is the sign of u, or
under the softmax its class.
"""

import functools
import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import register_jitable

import proxflow.kernels.vector_math  # noqa: F401  # Lets the formulas take vectors.
from proxflow.arrays import Floats, Ints
from proxflow.kernels.elementary import exp, if_positive, maximum, minimum
from proxflow.kernels.jit import kernel, variant
from proxflow.kernels.lanes import LANES, load, spread, store, widen

Terms = Callable[[Any, Any, Any, Any], tuple[Any, Any, Any]]
"""(y, margin, shape, smoothing) -> (value, derivative, Hessian weight)"""
SQUARES, PEARSON, SIDES = range(3)
"""The rows of `duals`. Those from `SIDES` on are one for each side."""

_TILE = 3 * LANES
"""Several vectors at a time hide the latency of the polynomials."""
_RUN = 32
"""Rows that are summed in the margins' own precision, before the sum moves to float64."""
_TINY = 1e-30


@functools.cache
def compile_terms(terms: Terms) -> Callable[..., None]:
    """The loop for a loss of one output. `parameters` is (2, lanes): shape and smoothing."""
    register_jitable(terms)
    # Named after the formula, since numba's cache would miss an edit to it.
    code = terms.__code__
    formula = code.co_code + repr((code.co_names, code.co_consts)).encode()

    @variant(hashlib.sha256(formula).hexdigest()[:16])
    def derive(
        margins: Floats,
        y: Floats,
        weight: Floats,
        stratum: Ints,
        table: Floats,
        parameters: Floats,
        second: bool,
        losses: Floats,
        duals: Floats,
    ) -> None:
        def add(row: int, lane: int, width: int, total: Any) -> None:
            store(duals, row, lane, load(duals, row, lane, width) + widen(total))

        def tile(first: int, lane: int, width: int) -> None:
            shape, smoothing = load(parameters, 0, lane, width), load(parameters, 1, lane, width)
            squares = pearson = above = below = spread(0, shape)
            for i in range(first, min(first + _RUN, len(y))):
                z = load(margins, i, lane, width)
                value, derivative, hessian = terms(spread(y[i], z), z, shape, smoothing)
                share = load(table, stratum[i], lane, width) * weight[i]
                # A row that a model does not train on may overflow, and must still count as 0.
                derivative = if_positive(share, derivative)
                hessian = if_positive(share, spread(hessian, z))
                pull = share * derivative
                store(margins, i, lane, share * hessian if second else pull)
                total = load(losses, stratum[i], lane, width) + widen(value) * weight[i]
                store(losses, stratum[i], lane, total)
                square = pull * derivative
                squares, pearson = squares + square, pearson + square / maximum(hessian, _TINY)
                above, below = above + maximum(pull, 0.0), below + minimum(pull, 0.0)
            add(SQUARES, lane, width, squares)
            add(PEARSON, lane, width, pearson)
            add(SIDES, lane, width, above)
            add(SIDES + 1, lane, width, below)

        tiled = margins.shape[1] // _TILE * _TILE
        for first in range(0, len(y), _RUN):
            for lane in range(0, tiled, _TILE):
                tile(first, lane, _TILE)
            for lane in range(tiled, margins.shape[1], LANES):
                tile(first, lane, LANES)

    return derive


@kernel
def derive_softmax(
    margins: Floats,
    y: Floats,
    weight: Floats,
    stratum: Ints,
    table: Floats,
    classes: int,
    second: bool,
    losses: Floats,
    duals: Floats,
) -> None:
    """Each model has `classes` neighbouring lanes. Its loss and Pearson sum go in the first."""
    models = margins.shape[1] // classes
    one = margins.dtype.type(1)
    true_margin = np.empty(models, margins.dtype)
    for i in range(len(y)):
        row, label = margins[i], int(y[i])
        for model in range(models):
            own = row[model * classes : (model + 1) * classes]
            top = own[0]
            for k in range(classes):
                top = max(top, own[k])
            for k in range(classes):
                own[k] -= top
            true_margin[model] = own[label]
        for lane in range(0, len(row), LANES):
            store(margins, i, lane, exp(load(margins, i, lane, LANES)))
        for model in range(models):
            first = model * classes
            own = row[first : first + classes]
            # The other classes are summed apart, or a confident row's 1 - p would be all rounding.
            true, own[label], others = own[label], 0, 0.0
            for k in range(classes):
                others += own[k]
            excess = others if true_margin[model] == 0 else others + true - 1
            losses[stratum[i], first] += weight[i] * (np.log1p(excess) - true_margin[model])
            share = margins.dtype.type(weight[i] * table[stratum[i], first])
            inverse = margins.dtype.type(1 / (others + true))
            for k in range(classes):
                p = own[k] * inverse
                own[k] = share * (p * (one - p) if second else p)
            own[label] = share * others * inverse * (true * inverse if second else -one)
            duals[PEARSON, first] += share * others / true
        row[models * classes :] = 0
        for lane in range(0, len(row), LANES):
            pull = widen(load(margins, i, lane, LANES))
            shares = maximum(widen(load(table, stratum[i], lane, LANES)) * weight[i], 1e-300)
            store(duals, SQUARES, lane, load(duals, SQUARES, lane, LANES) + pull * pull / shares)
            store(duals, SIDES + label, lane, load(duals, SIDES + label, lane, LANES) + pull)

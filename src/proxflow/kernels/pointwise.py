"""Loops that apply a loss to a block of margins, in place.

Each overwrites `margins` (rows, lanes) with a weighted derivative of the loss: the first, or the
second if `second`. Row i weighs w = `weight[i] * table[stratum[i], lane]`, so a fold is a pattern
of zeros in `table`.

With u the first derivative and h the second, `sums` gathers w times: the loss; u^2 and u^2 / h,
which a duality gap needs; and u over each side. A row's side is the sign of u, or under the
softmax its class.
"""

import functools
import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import register_jitable

import proxflow.kernels.vector_math  # noqa: F401  # Lets the formulas take vectors.
from proxflow.arrays import Floats, Ints
from proxflow.kernels.elementary import exp, if_positive, log1p, maximum, minimum
from proxflow.kernels.jit import inlined, kernel, variant
from proxflow.kernels.lanes import LANES, load, spread, store, widen

Terms = Callable[[Any, Any, Any, Any], tuple[Any, Any, Any]]
"""(y, margin, shape, smoothing) -> (value, derivative, Hessian weight)"""
LOSS, SQUARES, PEARSON, SIDES = range(4)
"""The rows of `sums`. Those from `SIDES` on are one for each side."""

_WIDE = 2 * LANES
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
        sums: Floats,
    ) -> None:
        def add(row: int, lane: int, width: int, total: Any) -> None:
            store(sums, row, lane, load(sums, row, lane, width) + widen(total))

        def tile(first: int, lane: int, width: int) -> None:
            shape, smoothing = load(parameters, 0, lane, width), load(parameters, 1, lane, width)
            loss = squares = pearson = above = below = spread(0, shape)
            for i in range(first, min(first + _RUN, len(y))):
                share = load(table, stratum[i], lane, width) * weight[i]
                # A row that a model does not train on might overflow, and must still count as 0.
                z = if_positive(share, load(margins, i, lane, width))
                value, derivative, hessian = terms(spread(y[i], z), z, shape, smoothing)
                pull, hessian = share * derivative, spread(hessian, z)
                store(margins, i, lane, share * hessian if second else pull)
                loss, square = loss + share * value, pull * derivative
                squares, pearson = squares + square, pearson + square / maximum(hessian, _TINY)
                above, below = above + maximum(pull, 0.0), below + minimum(pull, 0.0)
            add(LOSS, lane, width, loss)
            add(SQUARES, lane, width, squares)
            add(PEARSON, lane, width, pearson)
            add(SIDES, lane, width, above)
            add(SIDES + 1, lane, width, below)

        lanes = margins.shape[1]
        wide = lanes // _WIDE * _WIDE
        for first in range(0, len(y), _RUN):
            for lane in range(0, wide, _WIDE):
                tile(first, lane, _WIDE)
            if wide < lanes:
                tile(first, wide, LANES)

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
    sums: Floats,
) -> None:
    """Each model has `classes` neighbouring lanes. Its loss and Pearson sum go in the first.

    Rows are turned so that a vector holds one class of several models.
    """
    models = margins.shape[1] // classes
    width = -(-models // LANES) * LANES
    turned = np.zeros((classes, width), margins.dtype)
    shares = np.zeros((len(table), width), margins.dtype)
    shares[:, :models] = table[:, : models * classes : classes]
    totals = np.zeros((len(sums) * classes, width))
    for i in range(len(y)):
        for model in range(np.uint64(models)):
            for k in range(np.uint64(classes)):
                turned[k, model] = margins[i, model * np.uint64(classes) + k]
        for lane in range(0, width, LANES):
            share = load(shares, stratum[i], lane, LANES) * weight[i]
            _softmax(turned, lane, int(y[i]), share, second, totals)
        for model in range(np.uint64(models)):
            for k in range(np.uint64(classes)):
                margins[i, model * np.uint64(classes) + k] = turned[k, model]
        margins[i, models * classes :] = 0
    for row in range(len(sums)):
        for k in range(classes):
            sums[row, k : models * classes : classes] += totals[row * classes + k, :models]


@inlined
def _softmax(
    turned: Floats, lane: int, label: int, share: Any, second: bool, totals: Floats
) -> None:
    """Row `r * classes + k` of `totals` is row r of `sums`, for class k."""

    def add(row: int, value: Any) -> None:
        store(totals, row, lane, load(totals, row, lane, LANES) + widen(value))

    classes, true = len(turned), load(turned, label, lane, LANES)
    top = true
    for k in range(classes):
        top = maximum(top, load(turned, k, lane, LANES))
    # The other classes are summed apart, or a confident row's 1 - p would be all rounding.
    own, others = exp(true - top), spread(0, top)
    for k in range(classes):
        if k != label:
            odds = exp(load(turned, k, lane, LANES) - top)
            store(turned, k, lane, odds)
            others = others + odds
    inverse = 1.0 / (own + others)
    add(LOSS * classes, if_positive(share, share * (log1p(others + (own - 1.0)) + (top - true))))
    add(PEARSON * classes, share * others / own)
    store(turned, label, lane, -others)
    for k in range(classes):
        derivative = load(turned, k, lane, LANES) * inverse
        pull = share * derivative
        add(SQUARES * classes + k, pull * derivative)
        add((SIDES + label) * classes + k, pull)
        hessian = -pull * own * inverse if k == label else pull * (1.0 - derivative)
        store(turned, k, lane, hessian if second else pull)

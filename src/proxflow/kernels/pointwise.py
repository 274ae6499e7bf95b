"""Loops that apply a loss to a block of margins, in place.

Each overwrites `margins` (rows, lanes) with a weighted derivative of the loss: the slope, or the
curvature if `second`. Row i weighs `weight[i] * table[stratum[i], lane]`, so a fold is a pattern
of zeros in `table`. The loss itself, times `weight[i]` alone, is added to `sums[stratum[i]]`.
"""

import functools
import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import register_jitable

from proxflow.arrays import Floats, Ints
from proxflow.kernels.elementary import exp
from proxflow.kernels.jit import kernel, variant
from proxflow.kernels.lanes import LANES, load, spread, store, widen

Terms = Callable[[Any, Any, Any], tuple[Any, Any, Any]]
"""(y, margin, smoothing) -> (value, slope, curvature)"""
_TILE = 3 * LANES
"""Several vectors at a time hide the latency of the polynomials."""


@functools.cache
def compile_terms(terms: Terms) -> Callable[..., None]:
    """The loop for a loss of one output. `smoothing` is (1, lanes)."""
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
        smoothing: Floats,
        second: bool,
        sums: Floats,
    ) -> None:
        def tile(lane: int, width: int) -> None:
            for i in range(len(y)):
                z = load(margins, i, lane, width)
                value, slope, bend = terms(spread(y[i], z), z, load(smoothing, 0, lane, width))
                share = load(table, stratum[i], lane, width) * weight[i]
                store(margins, i, lane, share * (spread(bend, z) if second else slope))
                total = load(sums, stratum[i], lane, width) + widen(value) * weight[i]
                store(sums, stratum[i], lane, total)

        tiled = margins.shape[1] // _TILE * _TILE
        for lane in range(0, tiled, _TILE):
            tile(lane, _TILE)
        for lane in range(tiled, margins.shape[1], LANES):
            tile(lane, LANES)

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
    """Each model has `classes` neighbouring lanes, and its loss is summed in the first."""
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
            sums[stratum[i], first] += weight[i] * (np.log1p(excess) - true_margin[model])
            share = margins.dtype.type(weight[i] * table[stratum[i], first])
            inverse = margins.dtype.type(1 / (others + true))
            for k in range(classes):
                p = own[k] * inverse
                own[k] = share * (p * (one - p) if second else p)
            own[label] = share * others * inverse * (true * inverse if second else -one)
        row[models * classes :] = 0

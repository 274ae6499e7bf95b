"""Column statistics and row products of dense and sparse rows, always in float64.

Sparse kernels find an address's place in their other arrays through `slots`, where slot 0 takes
every address that is of no interest. An empty `values` or `weight` stands for all ones.
"""

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.kernels.jit import inlined, kernel
from proxflow.kernels.lanes import LANES, load, store

COUNT, WEIGHT, MEAN, SQUARES, LOW, HIGH = range(6)
"""The last axis of an array of moments. `SQUARES` is the weighted sum of (x - mean)^2."""


@inlined
def _join(
    out: Floats, count: float, weight: float, mean: float, squares: float, low: float, high: float
) -> None:
    """Chan's update, which is Welford's for a single value."""
    if count:
        step = mean - out[MEAN]
        share = weight / (out[WEIGHT] + weight) if weight else 0.0
        out[SQUARES] += squares + step * out[WEIGHT] * share * step
        out[MEAN] += step * share
        out[COUNT] += count
        out[WEIGHT] += weight
        out[LOW] = min(out[LOW], low)
        out[HIGH] = max(out[HIGH], high)


@kernel
def add_moments(others: Floats, moments: Floats) -> None:
    """Join `others` into `moments`, both (columns, 6)."""
    for j in range(len(moments)):
        m = others[j]
        _join(moments[j], m[COUNT], m[WEIGHT], m[MEAN], m[SQUARES], m[LOW], m[HIGH])


@kernel
def add_dense_moments(dense: Floats, part_starts: Ints, weight: Floats, moments: Floats) -> None:
    """Add (columns, rows) to `moments` (parts, columns, 6), leaving out NaN and rows of weight 0.

    Sums are taken around a column's first value, so that a huge mean costs no precision.
    """
    for j in range(dense.shape[0]):
        for part in range(len(part_starts) - 1):
            column = dense[j, part_starts[part] : part_starts[part + 1]]
            weights = weight[part_starts[part] : part_starts[part + 1]]
            count = 0
            origin = total = first = second = 0.0
            low, high = np.inf, -np.inf
            for i in range(len(column)):
                x = np.float64(column[i])
                w = weights[i] if len(weight) else 1.0
                if x != x or w == 0:
                    continue
                if count == 0:
                    origin = x
                count += 1
                total += w
                first += w * (x - origin)
                second += w * (x - origin) * (x - origin)
                low = x if x < low else low
                high = x if x > high else high
            shift = first / total
            _join(moments[part, j], count, total, origin + shift, second - first * shift, low, high)


@kernel
def add_sparse_moments(
    starts: Ints,
    columns: Ints,
    values: Floats,
    slots: Ints,
    part_starts: Ints,
    weight: Floats,
    moments: Floats,
) -> None:
    """Add the stored entries to `moments` (parts, slots, 6)."""
    for part in range(len(part_starts) - 1):
        for row in range(part_starts[part], part_starts[part + 1]):
            w = weight[row] if len(weight) else 1.0
            for k in range(starts[row], starts[row + 1]):
                x = np.float64(values[k]) if len(values) else 1.0
                _join(moments[part, slots[columns[k]]], 1.0, w, x, 0.0, x, x)


@kernel
def add_occurrences(
    starts: Ints, columns: Ints, slots: Ints, part_starts: Ints, weight: Floats, totals: Floats
) -> None:
    """Add the weight of the rows in which each column occurs to `totals` (parts, slots)."""
    for part in range(len(part_starts) - 1):
        out = totals[part]
        for row in range(part_starts[part], part_starts[part + 1]):
            w = weight[row] if len(weight) else 1.0
            for k in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                out[np.uint32(slots[np.uint32(columns[k])])] += w


@kernel
def add_products(
    starts: Ints, columns: Ints, values: Floats, slots: Ints, matrix: Floats, out: Floats
) -> None:
    """Add the product of sparse rows and `matrix` (slots, lanes) to `out` (rows, lanes)."""
    for row in range(len(starts) - 1):
        for lane in range(out.shape[1]):
            total = 0.0
            for k in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                x = np.float64(values[k]) if len(values) else 1.0
                total += x * matrix[np.uint32(slots[np.uint32(columns[k])]), lane]
            out[row, lane] += total


@kernel
def add_quadratics(
    starts: Ints,
    columns: Ints,
    values: Floats,
    slots: Ints,
    linear: Floats,
    square: Floats,
    sums: Floats,
) -> None:
    """For each entry x, add `linear[row] * x + square[row] * x^2` to its row of `sums`.

    All three are lane arrays of one width.
    """
    for row in range(len(starts) - 1):
        for lane in range(0, sums.shape[1], LANES):
            a, b = load(linear, row, lane, LANES), load(square, row, lane, LANES)
            for k in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                x, slot = values[k], np.uint32(slots[np.uint32(columns[k])])
                store(sums, slot, lane, load(sums, slot, lane, LANES) + (a + b * x) * x)


@kernel
def widen_ranges(
    starts: Ints, columns: Ints, values: Floats, slots: Ints, factors: Floats, ranges: Floats
) -> None:
    """Widen `ranges` (slots, 2, lanes) to hold each entry times its row's non-zero `factors`."""
    for row in range(len(starts) - 1):
        for k in range(starts[row], starts[row + 1]):
            out = ranges[slots[columns[k]]]
            for lane in range(factors.shape[1]):
                if factors[row, lane]:
                    out[0, lane] = min(out[0, lane], values[k] * factors[row, lane])
                    out[1, lane] = max(out[1, lane], values[k] * factors[row, lane])

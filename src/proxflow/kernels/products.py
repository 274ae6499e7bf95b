"""Products of a block of rows with many models at once.

A block is first narrowed to the working set by a `select_*` kernel. Its sparse form is `starts`,
`slots` (rows of the coefficient matrix) and `values`. `factors` scales each row by lane, and is
(rows, lanes), or (1, lanes) for all rows alike.
"""

from collections.abc import Callable

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.kernels.jit import inlined, kernel
from proxflow.kernels.lanes import LANES, load, prefetch, spread, store

# 48 float32 sums fill six AVX2 registers; the narrower tiles take what is left of a row.
_WIDE, _HALF = 6 * LANES, 3 * LANES
_CACHE_BYTES = 1 << 20
LOOKAHEAD = 24
"""With coefficients beyond the cache, kernels read this far past the end of `slots`."""


@kernel
def select_dense(dense: Floats, columns: Ints, centres: Floats, first: int, out: Floats) -> None:
    """out[1 + j] = dense[columns[j], first:] - centres[j], under the intercept's row of ones."""
    out[0] = 1
    for j in range(len(columns)):
        column, centre = columns[j], centres[j]
        for i in range(np.uint64(out.shape[1])):
            out[1 + j, i] = dense[column, np.uint64(first) + i] - centre


@kernel
def select_sparse(
    starts: Ints,
    columns: Ints,
    values: Floats | None,
    slot_of: Ints,
    out_starts: Ints,
    out_slots: Ints,
    out_values: Floats,
) -> None:
    """Keep the entries whose slot is not 0. Without `values`, `out_values` is left alone."""
    kept = np.uint64(0)
    out_starts[0] = 0
    for i in range(len(starts) - 1):
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            slot = slot_of[np.uint32(columns[at])]
            out_slots[kept] = slot
            if values is not None:
                out_values[kept] = values[at]
            kept += np.uint64(slot != 0)  # a branch here would be mispredicted
        out_starts[i + 1] = kept


@kernel
def select_head(
    starts: Ints, slots: Ints, values: Floats, size: int, stride: int
) -> tuple[Ints, Ints, Floats]:
    """Every `stride`-th row of a narrowed block, on the slots below `size`, in float64."""
    rows = (len(starts) - 2) // stride + 1
    room = LOOKAHEAD
    for i in range(rows):
        room += starts[i * stride + 1] - starts[i * stride]
    out_starts, out_slots = np.zeros(rows + 1, np.int64), np.empty(room, np.uint32)
    out_values, kept = np.empty(room), np.uint64(0)
    for i in range(rows):
        for at in range(np.uint64(starts[i * stride]), np.uint64(starts[i * stride + 1])):
            out_slots[kept], out_values[kept] = slots[at], values[at]
            kept += np.uint64(slots[at] < size)
        out_starts[i + 1] = kept
    return out_starts, out_slots[:kept], out_values[:kept]


@kernel
def spread_fits(by_fit: Floats, fit_of_lane: Ints, out: Floats) -> None:
    """out[i, lane] = by_fit[i, fit_of_lane[lane]]"""
    for i in range(len(by_fit)):
        for lane in range(len(fit_of_lane)):
            out[i, lane] = by_fit[i, np.uint32(fit_of_lane[lane])]


def _gather_tile(width: int) -> Callable[..., int]:
    @inlined
    def gather(
        starts: Ints, slots: Ints, values: Floats, factors: Floats, w: Floats, z: Floats, lane: int
    ) -> int:
        by_row, far = len(factors) > 1, w.nbytes > _CACHE_BYTES
        while lane + width <= w.shape[1]:
            for i in range(len(starts) - 1):
                before = load(z, i, lane, width)
                total = spread(0, before)
                for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                    if far:
                        prefetch(w, slots[at + np.uint64(LOOKAHEAD)], lane, width)
                    total = total + load(w, slots[at], lane, width) * values[at]
                store(z, i, lane, before + total * load(factors, i * by_row, lane, width))
            lane += width
        return lane

    return gather


def _scatter_tile(width: int) -> Callable[..., int]:
    @inlined
    def scatter(
        starts: Ints, slots: Ints, values: Floats, factors: Floats, r: Floats, g: Floats, lane: int
    ) -> int:
        by_row, far = len(factors) > 1, g.nbytes > _CACHE_BYTES
        while lane + width <= g.shape[1]:
            for i in range(len(starts) - 1):
                slope = load(r, i, lane, width) * load(factors, i * by_row, lane, width)
                for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                    if far:
                        prefetch(g, slots[at + np.uint64(LOOKAHEAD)], lane, width)
                    slot = slots[at]
                    store(g, slot, lane, load(g, slot, lane, width) + slope * values[at])
            lane += width
        return lane

    return scatter


_gather_wide, _gather_half, _gather_rest = map(_gather_tile, (_WIDE, _HALF, LANES))
_scatter_wide, _scatter_half, _scatter_rest = map(_scatter_tile, (_WIDE, _HALF, LANES))


@kernel
def add_product(
    starts: Ints, slots: Ints, values: Floats, factors: Floats, w: Floats, z: Floats
) -> None:
    """z += factors * (X w)"""
    lane = _gather_wide(starts, slots, values, factors, w, z, 0)
    lane = _gather_half(starts, slots, values, factors, w, z, lane)
    _gather_rest(starts, slots, values, factors, w, z, lane)


@kernel
def add_transposed_product(
    starts: Ints, slots: Ints, values: Floats, factors: Floats, r: Floats, g: Floats
) -> None:
    """g += X' (factors * r)"""
    lane = _scatter_wide(starts, slots, values, factors, r, g, 0)
    lane = _scatter_half(starts, slots, values, factors, r, g, lane)
    _scatter_rest(starts, slots, values, factors, r, g, lane)

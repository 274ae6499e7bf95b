"""Products of a block of rows with many models at once.

A block is first narrowed to the working set by a `select_*` kernel. Its sparse form is `starts`,
`slots` (rows of the coefficient matrix) and `values`. `factors` scales each row by lane, and is
(rows, lanes), or (1, lanes) for all rows alike.
"""

from collections.abc import Callable

import numpy as np

from proxflow.arrays import Array, Floats, Ints
from proxflow.kernels.jit import kernel, variant
from proxflow.kernels.lanes import LANES, load, prefetch, spread, store

_Tile = Callable[..., None]

_WIDEST = 6 * LANES
"""So many float32 sums fill six AVX2 registers."""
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


def _gather(width: int) -> _Tile:
    @variant(width)
    def gather(
        lane: int,
        starts: Ints,
        slots: Ints,
        values: Floats,
        factors: Floats,
        w: Floats,
        base: Floats,
        z: Floats,
    ) -> None:
        by_row, far = len(factors) > 1, w.nbytes > _CACHE_BYTES
        for i in range(len(starts) - 1):
            before = load(base, i * (len(base) > 1), lane, width)
            total = spread(0, before)
            for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                if far:
                    prefetch(w, slots[at + np.uint64(LOOKAHEAD)], lane, width)
                total = total + load(w, slots[at], lane, width) * values[at]
            store(z, i, lane, before + total * load(factors, i * by_row, lane, width))

    return gather


def _scatter(width: int) -> _Tile:
    @variant(width)
    def scatter(
        lane: int, starts: Ints, slots: Ints, values: Floats, factors: Floats, r: Floats, g: Floats
    ) -> None:
        by_row, far = len(factors) > 1, g.nbytes > _CACHE_BYTES
        for i in range(len(starts) - 1):
            slope = load(r, i, lane, width) * load(factors, i * by_row, lane, width)
            for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                if far:
                    prefetch(g, slots[at + np.uint64(LOOKAHEAD)], lane, width)
                slot = slots[at]
                store(g, slot, lane, load(g, slot, lane, width) + slope * values[at])

    return scatter


def _tiled(tile_of: Callable[[int], _Tile]) -> Callable[..., None]:
    """Covers the lanes with the fewest tiles. A width is compiled when it is first needed."""
    tiles = {width: tile_of(width) for width in range(LANES, _WIDEST + 1, LANES)}

    def product(*arrays: Array) -> None:
        lanes = arrays[-1].shape[1]
        for lane in range(0, lanes, _WIDEST):
            tiles[min(lanes - lane, _WIDEST)](lane, *arrays)

    return product


add_product = _tiled(_gather)
"""(starts, slots, values, factors, w, base, z): z = base + factors * (X w)

Like `factors`, `base` may have one row for all.
"""
add_transposed_product = _tiled(_scatter)
"""(starts, slots, values, factors, r, g): g += X' (factors * r)"""

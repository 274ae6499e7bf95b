"""From numbers to bins, and from each row's places to sparse rows."""

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.kernels.jit import kernel

_u64 = np.uint64


@kernel
def find_bins(values: Floats, edges: Floats, starts: Ints, left_out: Ints, places: Ints) -> None:
    """Number the bins of all columns end to end, and note the bin of each (column, row).

    Column j has `edges[starts[j]:starts[j + 1]]`. NaN and the column's bin `left_out[j]` get -1.
    """
    for j in range(len(values)):
        own = edges[starts[j] : starts[j + 1]]
        for i in range(values.shape[1]):
            x, rank, open_edges = values[j, i], 0, len(own)
            # A binary search with no branch on the data, which would be mispredicted.
            while open_edges > 1:
                half = open_edges >> 1
                rank += half * (own[_u64(rank + half - 1)] <= x)
                open_edges -= half
            if open_edges:
                rank += own[_u64(rank)] <= x
            places[j, i] = -1 if (x != x) | (rank == left_out[j]) else starts[j] + j + rank


@kernel
def list_indicators(places: Ints, origins: Ints, starts: Ints, columns: Ints) -> None:
    """Sparse rows from (width, rows), adding `origins` (width,) and leaving out negative places."""
    k = _u64(0)
    for row in range(places.shape[1]):
        for j in range(places.shape[0]):
            columns[k] = origins[j] + places[j, row]
            k += _u64(places[j, row] >= 0)
        starts[row + 1] = k

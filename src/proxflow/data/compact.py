"""Matrices of small whole numbers, stored at one byte a value."""

import numpy as np

from proxflow.arrays import Array, Floats

_WORTH_IT = 1 << 16
"""Fewer values save less than it costs to compile the kernels for another type."""


def compacted(matrix: Floats) -> Array:
    """(columns, rows) as bytes, if that loses nothing."""
    if matrix.size < _WORTH_IT or (matrix[:, 0] != np.trunc(matrix[:, 0])).any():
        return matrix
    with np.errstate(invalid="ignore"):
        small = matrix.astype(np.int8 if matrix.min() < 0 else np.uint8)
    return small if np.array_equal(small, matrix) else matrix


def as_floats(matrix: Array) -> Floats:
    """For arithmetic, in which bytes would overflow."""
    return matrix if matrix.dtype.kind == "f" else matrix.astype(np.float32)

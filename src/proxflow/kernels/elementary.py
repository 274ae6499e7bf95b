"""The functions that a loss's formula may use.

They work on NumPy arrays and, through `vector_math`, on the vectors inside kernels. This module
needs no compiler, so that a saved model loads without one.
"""

from typing import Any

import numpy as np


def maximum(a: Any, b: Any) -> Any:
    return np.maximum(a, b)


def minimum(a: Any, b: Any) -> Any:
    return np.minimum(a, b)


def absolute(a: Any) -> Any:
    return np.abs(a)


def if_positive(test: Any, value: Any) -> Any:
    """`value` where `test > 0`, else 0."""
    return np.where(test > 0, value, 0.0)


def exp(a: Any) -> Any:
    """On vectors it saturates near the ends of the range, and never overflows."""
    return np.exp(a)


def log1p(a: Any) -> Any:
    """log(1 + a), for a >= 0."""
    return np.log1p(a)


def log1p_unit(a: Any) -> Any:
    """The same for a in [0, 1], which is cheaper."""
    return np.log1p(a)

"""The one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}


def kernel(function: F) -> F:
    """Compile on first use, keep the result on disk, and run without the GIL."""
    return cast(F, numba.njit(function, **_OPTIONS))


def reordered(function: F) -> F:
    """A kernel whose sums may be added up in any order, so that they vectorize."""
    return cast(F, numba.njit(function, fastmath={"reassoc", "contract"}, **_OPTIONS))


def inlined(function: F) -> F:
    """A piece of a kernel, compiled into its callers."""
    return cast(F, numba.njit(function, inline="always", error_model="numpy"))

"""The one way in which kernels are compiled."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import NullCache

from proxflow.kernels.disk_cache import cache_for

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use, keep the result on disk if possible, and run without the GIL."""
    return _compiled(function)


def variant(label: object) -> Callable[[F], F]:
    """For kernels made by a factory. numba names cache files and symbols after the function, so
    without labels one variant could be loaded in place of another."""

    def compile_as(function: F) -> F:
        function.__qualname__ += f"_{label}"
        return kernel(function)

    return compile_as


def reordered(function: F) -> F:
    """A kernel whose sums may be added up in any order, so that they vectorize."""
    return _compiled(function, fastmath={"reassoc", "contract"})


def inlined(function: F) -> F:
    """A piece of a kernel, compiled into its callers."""
    return cast(F, numba.njit(function, inline="always", error_model="numpy"))


def _compiled(function: F, **options: Any) -> F:
    dispatcher: Any = numba.njit(function, nogil=True, error_model="numpy", **options)
    dispatcher._cache = cache_for(function)
    return cast(F, dispatcher)


class _Notice(event.Listener):
    """Says once why a first run is slow."""

    def on_start(self, _: event.Event) -> None:
        self._say()

    def on_end(self, _: event.Event) -> None:
        pass

    @staticmethod
    @cache
    def _say() -> None:
        outlook = "Later runs skip this."
        if isinstance(cache_for(kernel), NullCache):
            outlook = "To keep them for later runs, set NUMBA_CACHE_DIR to a writable folder."
        logging.getLogger("proxflow").info("Compiling kernels for this machine. %s", outlook)


event.register("numba:compile", _Notice())

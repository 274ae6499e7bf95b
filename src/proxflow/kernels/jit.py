"""The one way in which kernels are compiled."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}


def kernel(function: F) -> F:
    """Compile on first use, keep the result on disk, and run without the GIL."""
    return cast(F, numba.njit(function, **_OPTIONS))


def variant(label: object) -> Callable[[F], F]:
    """For kernels made by a factory. numba names cache files and symbols after the function, so
    without labels one variant could be loaded in place of another."""

    def compile_as(function: F) -> F:
        function.__qualname__ += f"_{label}"
        return kernel(function)

    return compile_as


def reordered(function: F) -> F:
    """A kernel whose sums may be added up in any order, so that they vectorize."""
    return cast(F, numba.njit(function, fastmath={"reassoc", "contract"}, **_OPTIONS))


def inlined(function: F) -> F:
    """A piece of a kernel, compiled into its callers."""
    return cast(F, numba.njit(function, inline="always", error_model="numpy"))


class _Notice(event.Listener):
    """Says once why a first run is slow."""

    def on_start(self, _: event.Event) -> None:
        self._say()

    def on_end(self, _: event.Event) -> None:
        pass

    @staticmethod
    @cache
    def _say() -> None:
        logging.getLogger("proxflow").info(
            "Compiling kernels for this machine. Later runs skip this."
        )


event.register("numba:compile", _Notice())

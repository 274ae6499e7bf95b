"""Spreads the driver's own arithmetic over the cores, which idle between passes."""

import functools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
R = TypeVar("R")

_LEAST_SLAB = 1 << 16
"""Fewer values take longer to hand to a thread than to work on."""
_crew: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("crew", default=None)


@contextmanager
def driver_threads(count: int) -> Iterator[None]:
    """Outside this context, everything here runs on the caller's thread."""
    with ThreadPoolExecutor(count, thread_name_prefix="proxflow-driver") as pool:
        token = _crew.set((pool, count) if count > 1 else None)
        try:
            yield
        finally:
            _crew.reset(token)


def in_threads(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    crew = _crew.get()
    return list(crew[0].map(work, items) if crew else map(work, items))


def by_slabs(sliced: int) -> Callable[[F], F]:
    """Run a kernel on slabs of the rows of its first `sliced` arguments, and add up its results."""

    def decorate(kernel: F) -> F:
        @functools.wraps(kernel, updated=())
        def run(*arguments: Any) -> Any:
            crew, rows = _crew.get(), len(arguments[0])
            slabs = min(crew[1], arguments[0].size // _LEAST_SLAB) if crew else 1
            if slabs < 2:
                return kernel(*arguments)

            def on(edges: tuple[int, int]) -> Any:
                return kernel(*(a[slice(*edges)] for a in arguments[:sliced]), *arguments[sliced:])

            sums = in_threads(on, pairwise(rows * at // slabs for at in range(slabs + 1)))
            return None if sums[0] is None else sum(sums)

        return cast(F, run)

    return decorate

"""An executor on plain threads, for work that needs no cluster."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from functools import reduce as fold
from itertools import chain, islice
from typing import Any

from threadpoolctl import ThreadpoolController

from proxflow.data.executor import Budget, P, R, T, divide, in_order, read_ahead
from proxflow.data.machine import local_budget


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, since our tasks already fill the cores.

    MKL has a limit for each thread, and the OpenBLAS of NumPy's wheels one for the process.
    """
    with _process_limit, _blas().limit(limits=1):
        yield


class _ProcessLimit:
    """Set by the first one in, and restored by the last one out."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                with _passing_control():
                    self._limit = _blas().select(threading_layer="pthreads").limit(limits=1)
            self._inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                with _passing_control():
                    self._limit.restore_original_limits()


_process_limit = _ProcessLimit()


def _passing_control() -> Any:
    """threadpoolctl ignores other threads until the one that set a limit has left a `with`."""
    return _blas().select(user_api=[]).limit()


def _blas() -> ThreadpoolController:
    return _find_blas("scipy.linalg" in sys.modules)


@cache
def _find_blas(with_scipy: bool) -> ThreadpoolController:
    """Finding the libraries is slow. SciPy brings its own, so they are found again after it."""
    return ThreadpoolController().select(user_api="blas")


class ThreadExecutor:
    """Needs no closing: threads start on first use and end when the executor is collected."""

    def __init__(self, threads: int | None = None, memory: int | None = None) -> None:
        self.budget: Budget = local_budget(threads, memory)
        self._pool = ThreadPoolExecutor(self.budget.slots, thread_name_prefix="proxflow")

    @classmethod
    def within(cls, budget: Budget) -> "ThreadExecutor":
        """With a share of a budget that has been divided already."""
        executor = cls(budget.slots)
        executor.budget = budget
        return executor

    def reduce(
        self,
        name: str,
        pieces: Sequence[P],
        work: Callable[[Iterable[P]], R],
        merge: Callable[[R, R], R],
    ) -> R:
        runs = map(read_ahead, divide(pieces, self.budget.slots))
        return fold(merge, self.map(name, runs, work))

    def map(self, name: str, items: Iterable[T], work: Callable[[T], R]) -> Iterator[R]:
        items = iter(items)
        first = deque(islice(items, min(2, self.budget.slots)))
        alone = len(first) < 2
        items = chain((first.popleft() for _ in range(len(first))), items)
        if alone:
            return (_serially(work, item) for item in items)

        @contextmanager
        def start(item: T) -> Iterator[Callable[[], R]]:
            task = self._pool.submit(_serially, work, item)
            try:
                yield task.result
            finally:
                task.cancel()

        return in_order(items, start, self.budget.slots)


def _serially(work: Callable[[T], R], item: T) -> R:
    with serial_blas():
        return work(item)

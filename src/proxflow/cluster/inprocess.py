"""The executor for a worker in our own process. Dask schedules the tasks, but carries no data."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from functools import reduce as fold
from typing import Any

import distributed

from proxflow.cluster.graph import Call, Outcome, attempt, submit_reduction, unique
from proxflow.cluster.waiting import Watch
from proxflow.data.executor import Budget, P, R, T, divide, in_order, read_ahead
from proxflow.errors import ProxflowError

SHORT_SECONDS = 0.1
"""Dask spends about 10 ms on a graph, which is too much beside tasks shorter than this."""
FEW_ROWS = 50_000
"""A first pass over no more is taken to be short."""


@dataclass
class _Job:
    """What tasks find under their ticket, so that none of it is pickled or copied."""

    parts: Sequence[Callable[[], Any]]
    merge: Callable[[Any, Any], Any] = lambda first, second: first
    outcomes: dict[int, Outcome[Any]] = field(default_factory=dict)
    done: Future[Outcome[Any]] = field(default_factory=Future)

    def total(self) -> Any:
        return fold(self.merge, [self.outcomes.pop(at).unwrap() for at in range(len(self.parts))])


_jobs: dict[str, _Job] = {}


def _run_part(ticket: str, index: int) -> None:
    if job := _jobs.get(ticket):
        job.outcomes[index] = attempt(job.parts[index])


def _finish(ticket: str, *after: None) -> None:
    if job := _jobs.get(ticket):
        job.done.set_result(attempt(job.total))


def _run_whole(ticket: str) -> None:
    _run_part(ticket, 0)
    _finish(ticket)


@dataclass
class InProcessExecutor:
    """Work goes through Dask, unless the last task of its name took under `short` seconds.

    It then goes straight to the worker's `threads`, divided and merged in the same way.
    """

    client: distributed.Client
    threads: ThreadPoolExecutor
    budget: Budget
    watch: Watch
    short: float
    _seconds: dict[str, float] = field(default_factory=dict)
    _latest: object = None

    def reduce(
        self,
        name: str,
        pieces: Sequence[P],
        work: Callable[[Iterable[P]], R],
        merge: Callable[[R, R], R],
    ) -> R:
        if sum(piece.rows for piece in pieces) <= FEW_ROWS:
            self._seconds.setdefault(name, 0)
        runs = map(self._until_closed, divide(pieces, self.budget.slots))
        job = _Job([partial(self._timed, name, work, run) for run in runs], merge)
        with self._started(name, job) as wait:
            result: R = wait()
            return result

    def map(self, name: str, items: Iterable[T], work: Callable[[T], R]) -> Iterator[R]:
        jobs = (_Job([partial(self._timed, name, work, item)]) for item in items)
        return in_order(jobs, partial(self._started, name), self.budget.slots)

    @contextmanager
    def _started(self, name: str, job: _Job) -> Iterator[Callable[[], Any]]:
        """Gives the wait for the result. Tasks that start after the context is left do nothing."""

        def check() -> None:
            if task.done() and not job.done.done():
                raise ProxflowError("The local Dask cluster stopped. Run the command again.")

        self.watch.check_open()
        short = self._seconds.get(name, math.inf) < self.short
        _jobs[ticket := unique(name)] = job
        try:
            parts = range(len(job.parts))
            task = self._to_threads(ticket, parts) if short else self._to_dask(name, ticket, parts)
            yield lambda: self.watch.result(job.done, check).take()
        finally:
            del _jobs[ticket]

    def _to_threads(self, ticket: str, parts: range) -> Future[None]:
        if len(parts) == 1:
            return self.threads.submit(_run_whole, ticket)
        blocks = [self.threads.submit(_run_part, ticket, index) for index in parts]
        return self.threads.submit(lambda: _finish(ticket, *map(Future.result, blocks)))

    def _to_dask(self, name: str, ticket: str, parts: range) -> distributed.Future[None]:
        task: distributed.Future[None]
        if len(parts) == 1:
            task = self.client.submit(_run_whole, ticket, key=unique(name))
        else:
            blocks, finish = (
                [Call(_run_part, (ticket, at)) for at in parts],
                Call(_finish, (ticket,)),
            )
            task = submit_reduction(self.client, name, blocks, finish, fan_in=len(parts))
        # Dask holds a message back for 10 ms after another, so the graph before is released only
        # once this one is on its way.
        self._latest = task
        return task

    def _timed(self, name: str, work: Callable[[T], R], item: T) -> R:
        start = time.monotonic()
        result = work(item)
        self._seconds[name] = time.monotonic() - start
        return result

    def _until_closed(self, run: Sequence[P]) -> Iterator[P]:
        for piece in read_ahead(run):
            self.watch.check_open()
            yield piece

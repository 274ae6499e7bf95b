"""The executor for a worker in our own process. Dask schedules the tasks, but carries no data."""

# mypy: allow-untyped-calls

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from functools import reduce as fold
from typing import Any

import distributed
from dask.task_spec import Task

from proxflow.cluster.graph import Outcome, attempt, unique
from proxflow.cluster.waiting import Watch
from proxflow.data.executor import Budget, P, R, T, divide, in_order, read_ahead
from proxflow.errors import ProxflowError

IN_PLACE_ROWS = 50_000
"""A lone piece this small is done sooner than Dask could schedule it."""
_FAILED = ("error", "cancelled")


@dataclass
class _Job:
    """What tasks find under their ticket, so that none of it is pickled or copied."""

    parts: Sequence[Callable[[], Any]]
    merge: Callable[[Any, Any], Any] = lambda first, second: first
    outcomes: dict[int, Outcome[Any]] = field(default_factory=dict)
    done: Future[Outcome[Any]] = field(default_factory=Future)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def run(self, index: int) -> None:
        """The last part to end merges them all, which saves a round trip to the scheduler."""
        outcome = attempt(self.parts[index])
        with self.lock:
            self.outcomes[index] = outcome
            if len(self.outcomes) == len(self.parts):
                self.done.set_result(attempt(self._total))

    def _total(self) -> Any:
        return fold(self.merge, [self.outcomes[at].take() for at in range(len(self.parts))])


_jobs: dict[str, _Job] = {}


def _run_part(ticket: str, index: int) -> None:
    if job := _jobs.get(ticket):
        job.run(index)


class InProcessExecutor:
    def __init__(self, client: distributed.Client, budget: Budget, watch: Watch) -> None:
        self.budget = budget
        self._client = client
        self._watch = watch
        self._latest: Sequence[distributed.Future[None]] = ()

    def reduce(
        self,
        name: str,
        pieces: Sequence[P],
        work: Callable[[Iterable[P]], R],
        merge: Callable[[R, R], R],
    ) -> R:
        self._watch.check_open()
        if len(pieces) <= 1 and sum(piece.rows for piece in pieces) <= IN_PLACE_ROWS:
            return work(iter(pieces))
        runs = map(self._until_closed, divide(pieces, self.budget.slots))
        with self._started(name, _Job([partial(work, run) for run in runs], merge)) as wait:
            result: R = wait()
            return result

    def map(self, name: str, items: Iterable[T], work: Callable[[T], R]) -> Iterator[R]:
        jobs = (_Job([partial(work, item)]) for item in items)
        return in_order(jobs, partial(self._started, name), self.budget.slots)

    @contextmanager
    def _started(self, name: str, job: _Job) -> Iterator[Callable[[], Any]]:
        """Gives the wait for the result. Tasks that start after the context is left do nothing."""

        def check() -> None:
            if any(task.status in _FAILED for task in tasks) and not job.done.done():
                raise ProxflowError("The local Dask cluster stopped. Run the command again.")

        self._watch.check_open()
        _jobs[ticket := unique(name)] = job
        keys = [(ticket, index) for index in range(len(job.parts))]
        graph = {key: Task(key, _run_part, ticket, key[1]) for key in keys}
        try:
            # Dask holds a message back for 10 ms after another, so the graph before is released
            # only once this one is on its way.
            tasks = self._latest = self._client.get(graph, keys, sync=False)
            yield lambda: self._watch.result(job.done, check).take()
        finally:
            del _jobs[ticket]

    def _until_closed(self, run: Sequence[P]) -> Iterator[P]:
        for piece in read_ahead(run):
            self._watch.check_open()
            yield piece

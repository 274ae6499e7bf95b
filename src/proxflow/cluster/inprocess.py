"""The executor for a worker in our own process. Dask schedules the tasks, but carries no data."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import distributed

from proxflow.cluster.graph import Call, Outcome, attempt, merged, submit_reduction, unique
from proxflow.cluster.waiting import Watch
from proxflow.data.executor import Budget, P, R, T, divide, in_order, read_ahead
from proxflow.errors import ProxflowError

IN_PLACE_ROWS = 50_000
"""A lone piece this small is done sooner than Dask could schedule it."""


@dataclass
class _Job:
    """What tasks find under their ticket, so that none of it is pickled or copied."""

    parts: Sequence[Callable[[], Any]]
    merge: Callable[[Any, Any], Any] = lambda first, second: first
    done: Future[Outcome[Any]] = field(default_factory=Future)


_jobs: dict[str, _Job] = {}


def _run_part(ticket: str, index: int) -> Outcome[Any]:
    return attempt(lambda: _jobs[ticket].parts[index]())


def _finish(ticket: str, *parts: Outcome[Any]) -> None:
    if job := _jobs.get(ticket):
        outcome = merged(job.merge, *parts)
        for part in parts:
            part.value = None
        job.done.set_result(outcome)


def _run_whole(ticket: str) -> None:
    _finish(ticket, _run_part(ticket, 0))


class InProcessExecutor:
    def __init__(self, client: distributed.Client, budget: Budget, watch: Watch) -> None:
        self.budget = budget
        self._client = client
        self._watch = watch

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
        runs = divide(pieces, self.budget.slots)
        job = _Job([partial(work, self._until_closed(run)) for run in runs], merge)
        with _posted(name, job) as ticket:
            blocks = [Call(_run_part, (ticket, index)) for index in range(len(runs))]
            finish = Call(_finish, (ticket,))
            tasks = submit_reduction(self._client, name, blocks, finish, fan_in=len(runs))
            result: R = self._await(job, tasks)
            return result

    def map(self, name: str, items: Iterable[T], work: Callable[[T], R]) -> Iterator[R]:
        @contextmanager
        def start(item: T) -> Iterator[Callable[[], R]]:
            self._watch.check_open()
            with _posted(name, job := _Job([partial(work, item)])) as ticket:
                task = self._client.submit(_run_whole, ticket, key=unique(name))
                yield partial(self._await, job, task)

        return in_order(items, start, self.budget.slots)

    def _until_closed(self, run: Sequence[P]) -> Iterator[P]:
        for piece in read_ahead(run):
            self._watch.check_open()
            yield piece

    def _await(self, job: _Job, task: distributed.Future[Any]) -> Any:
        def check() -> None:
            if task.status in ("error", "cancelled") and not job.done.done():
                raise ProxflowError("The local Dask cluster stopped. Run the command again.")

        return self._watch.result(job.done, check).take()


@contextmanager
def _posted(name: str, job: _Job) -> Iterator[str]:
    """Tasks that start after the ticket is withdrawn do nothing."""
    _jobs[ticket := unique(name)] = job
    try:
        yield ticket
    finally:
        del _jobs[ticket]

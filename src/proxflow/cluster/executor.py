"""The one executor on Dask, for threads, processes and machines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from typing import Any, Protocol

from dask.task_spec import Task

from proxflow.cluster.reduction import Graph, Outcome, lone_task, reduction
from proxflow.cluster.waiting import Watch
from proxflow.data.executor import Budget, P, R, T, in_order

Wait = Callable[[], Outcome[Any]]


class Transport(Protocol):
    """How work reaches the workers, and its result comes back. Each task gives an `Outcome`."""

    def slots(self) -> int:
        """Tasks that can run at once just now."""

    def blocks(
        self, pieces: Sequence[P], work: Callable[[Iterable[P]], R], merge: Callable[[R, R], R]
    ) -> Sequence[Task]:
        """A task for each run of the pieces."""

    def calls(self, name: str, work: Callable[[T], R]) -> Callable[[T], Task]:
        """Gives the task for an item."""

    def start(self, name: str, graph: Graph) -> AbstractContextManager[Wait]:
        """Leaving the context abandons the tasks."""

    def compute(self, name: str, graph: Graph) -> Outcome[Any]:
        """A pass, for which the caller waits."""


@dataclass(frozen=True)
class DaskExecutor:
    transport: Transport
    budget: Budget
    watch: Watch
    in_place_rows: int = -1
    """A lone piece with at most so many rows is done sooner than Dask could schedule it."""

    def reduce(
        self,
        name: str,
        pieces: Sequence[P],
        work: Callable[[Iterable[P]], R],
        merge: Callable[[R, R], R],
    ) -> R:
        self.watch.check_open()
        if len(pieces) <= 1 and sum(piece.rows for piece in pieces) <= self.in_place_rows:
            return work(iter(pieces))
        blocks = self.transport.blocks(pieces, work, merge)
        result: R = self.transport.compute(name, reduction(name, len(blocks)).bind(blocks)).take()
        return result

    def map(self, name: str, items: Iterable[T], work: Callable[[T], R]) -> Iterator[R]:
        call = self.transport.calls(name, work)

        def start(item: T) -> AbstractContextManager[Wait]:
            self.watch.check_open()
            return self.transport.start(name, lone_task(name, call(item)))

        with closing(in_order(items, start, self.transport.slots())) as outcomes:
            for outcome in outcomes:
                yield outcome.take()

"""The transport to a worker in our own process. Dask schedules the tasks, and copies no data."""

# mypy: allow-untyped-calls

import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import dask.local
import dask.threaded
from dask.task_spec import DataNode, Task
from distributed import Client

from proxflow.arrays import Array
from proxflow.cluster.executor import Wait
from proxflow.cluster.reduction import Graph, Outcome, attempt, submit
from proxflow.cluster.waiting import Watch
from proxflow.data.executor import P, R, T, divide, read_ahead
from proxflow.errors import ProxflowError

IN_PLACE_ROWS = 50_000
BRIEF_SECONDS = 0.2
"""The cluster's scheduler costs a pass 5 ms and 10 ms of CPU, which only a longer one can hide."""
_FAILED = ("error", "cancelled")


class _Call:
    """A call that is pickled as a reference to itself. Once its owner has let go, it is void."""

    _alive: ClassVar[WeakValueDictionary[str, "_Call"]] = WeakValueDictionary()

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, uuid.uuid4().hex
        self._alive[self.name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (_call_if_alive, self.name)

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


def _call_if_alive(name: str, *arguments: Any) -> Any:
    call = _Call._alive.get(name)
    return call(*arguments) if call else Outcome(error=ProxflowError("The task was abandoned."))


class SharedMemory:
    """A pass that was brief the last time runs on Dask's threaded scheduler, in a third of the
    time that the cluster's takes. It is the same graph, but the dashboard does not show it."""

    def __init__(self, client: Client, threads: int, watch: Watch, brief_seconds: float) -> None:
        self._client = client
        self._threads = threads
        self._watch = watch
        self._brief_seconds = brief_seconds
        self._seconds: dict[str, float] = {}
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="proxflow")
        self._latest: object = None

    def slots(self) -> int:
        return self._threads

    def blocks(
        self, pieces: Sequence[P], work: Callable[[Iterable[P]], R], merge: Callable[[R, R], R]
    ) -> list[Task]:
        def block(run: Sequence[P]) -> Outcome[R]:
            return attempt(lambda: work(self._until_closed(run)), merge)

        return [Task(None, _Call(partial(block, run))) for run in divide(pieces, self._threads)]

    def calls(self, name: str, work: Callable[[T], R]) -> Callable[[T], Task]:
        return lambda item: Task(None, _Call(partial(attempt, partial(work, item))))

    def compute(self, name: str, graph: Graph) -> Outcome[Any]:
        started = time.perf_counter()
        if self._seconds.get(name, self._brief_seconds) < self._brief_seconds:
            (outcome,) = dask.threaded.get(graph.tasks, graph.root, pool=self._pool, chunksize=1)
        else:
            with self.start(name, graph) as wait:
                outcome = wait()
        self._seconds[name] = time.perf_counter() - started
        return outcome  # type: ignore[no-any-return]

    @contextmanager
    def start(self, name: str, graph: Graph) -> Iterator[Wait]:
        """Blocks hand over their results, which Dask would copy through a socket. Joining them
        takes less time than a round through the scheduler, so the rest of the graph runs here."""

        def check() -> None:
            if any(task.status in _FAILED for task in tasks):
                raise ProxflowError("The local Dask cluster stopped. Run the command again.")

        def wait() -> Outcome[Any]:
            results = {key: DataNode(key, self._watch.result(done[key], check)) for key in done}
            return dask.local.get_sync({**graph.tasks, **results}, graph.root)[0]  # type: ignore[no-any-return]

        done = {key: Future[Array]() for key, task in graph.tasks.items() if not task.dependencies}
        blocks = {key: Task(key, _Call(done[key].set_result), graph.tasks[key]) for key in done}
        # Dask holds a message back for 10 ms after another, so the graph before is released only
        # once this one is on its way.
        tasks = self._latest = submit(self._client, blocks, list(blocks))
        yield wait

    def _until_closed(self, run: Sequence[P]) -> Iterator[P]:
        for piece in read_ahead(run):
            self._watch.check_open()
            yield piece

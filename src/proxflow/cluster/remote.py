"""The executor for workers in other processes. Only `work` and its results travel each pass."""

# mypy: allow-untyped-calls

import io
import pickle
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle
import dask
from dask.task_spec import DataNode, TaskRef
from distributed import Client, Future, KilledWorker

from proxflow.cluster.graph import Call, Outcome, attempt, merged, submit_reduction, unique
from proxflow.cluster.roster import Roster
from proxflow.cluster.waiting import Watch, in_background
from proxflow.data.chunks import MemoryChunk
from proxflow.data.executor import Budget, P, R, T, divide, in_order, read_ahead
from proxflow.errors import ProxflowError

INLINE_BYTES = 64_000
"""Larger `work` becomes a key of its own, which each worker fetches once for all its tasks."""
FAN_IN = 8

_submitting = threading.Lock()


@dataclass(frozen=True)
class _Parcel:
    """A value that Dask passes on without looking inside."""

    content: Any

    def size(self) -> int:
        buffers: list[pickle.PickleBuffer] = []
        head = cloudpickle.dumps(self.content, protocol=5, buffer_callback=buffers.append)
        return len(head) + sum(memoryview(buffer).nbytes for buffer in buffers)


class _RunPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Sets aside the chunks that live in memory, because they are to travel only once."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.chunks: list[MemoryChunk] = []

    def persistent_id(self, value: object) -> int | None:
        if not isinstance(value, MemoryChunk):
            return None
        self.chunks.append(value)
        return len(self.chunks) - 1


class _RunUnpickler(pickle.Unpickler):
    def __init__(self, run: bytes, chunks: Sequence[_Parcel]) -> None:
        super().__init__(io.BytesIO(run))
        self.chunks = chunks

    def persistent_load(self, index: int) -> Any:
        return self.chunks[index].content


def _work_on_run(work: _Parcel, run: bytes, *chunks: _Parcel) -> Outcome[Any]:
    return attempt(lambda: work.content(read_ahead(_RunUnpickler(run, chunks).load())))


def _work_on_item(work: _Parcel, item: _Parcel) -> Outcome[Any]:
    return attempt(lambda: work.content(item.content))


def _merge(merge: _Parcel, *parts: Outcome[Any]) -> Outcome[Any]:
    return merged(merge.content, *parts)


def _hold(parcel: _Parcel) -> _Parcel:
    return parcel


class RemoteExecutor:
    """All inputs are part of the graph, so the scheduler can redo whatever a lost worker held."""

    def __init__(self, client: Client, roster: Roster, budget: Budget, watch: Watch) -> None:
        self.budget = budget
        self._client = client
        self._roster = roster
        self._watch = watch
        self._resident: dict[int, Future[Any]] = {}

    def reduce(
        self,
        name: str,
        pieces: Sequence[P],
        work: Callable[[Iterable[P]], R],
        merge: Callable[[R, R], R],
    ) -> R:
        slots = self._roster.slots()
        runs = divide(pieces, len(slots))
        homes = [slots[index * len(slots) // len(runs)] for index in range(len(runs))]
        parcel, key = _Parcel(work), unique(f"{name}-input")
        inputs = {key: DataNode(key, parcel)} if parcel.size() > INLINE_BYTES else {}
        with _large_graphs():
            blocks = [
                self._block(TaskRef(key) if inputs else parcel, run, home)
                for run, home in zip(runs, homes, strict=True)
            ]
            future = submit_reduction(
                self._client,
                name,
                blocks,
                Call(_merge, (_Parcel(merge),)),
                fan_in=FAN_IN,
                inputs=inputs,
                homes=homes,
            )
        result: R = self._await(name, future)
        return result

    def map(self, name: str, items: Iterable[T], work: Callable[[T], R]) -> Iterator[R]:
        slots = len(self._roster.slots())
        shared: Any = _Parcel(work)
        if shared.size() > INLINE_BYTES:
            with _large_graphs():
                shared = self._client.submit(_hold, shared, key=unique(f"{name}-input"))

        @contextmanager
        def start(item: T) -> Iterator[Callable[[], R]]:
            with _large_graphs():
                task = self._client.submit(_work_on_item, shared, _Parcel(item), key=unique(name))
            try:
                yield partial(self._await, name, task)
            finally:
                task.release()

        return in_order(items, start, slots)

    def _block(self, work: _Parcel | TaskRef, run: Sequence[P], home: str) -> Call:
        pickler = _RunPickler(file := io.BytesIO())
        pickler.dump(run)
        chunks = [TaskRef(self._settled(chunk, home).key) for chunk in pickler.chunks]
        return Call(_work_on_run, (work, file.getvalue(), *chunks))

    def _settled(self, chunk: MemoryChunk, home: str) -> Future[Any]:
        """The cluster keeps its copy for as long as we keep ours."""
        if id(chunk) not in self._resident:
            self._resident[id(chunk)] = self._client.submit(
                _hold,
                _Parcel(MemoryChunk(chunk.rows, chunk.arrays)),
                key=unique("chunk"),
                workers=[home],
                allow_other_workers=True,
            )
            weakref.finalize(chunk, self._resident.pop, id(chunk))
        return self._resident[id(chunk)]

    def _await(self, name: str, future: Future[Any]) -> Any:
        try:
            outcome = self._watch.result(in_background(future.result), self._roster.slots)
        except KilledWorker:
            raise ProxflowError(
                f"Workers died again and again during {name}, most likely for lack of memory. "
                "Check their logs, and that each really has cluster.memory to itself."
            ) from None
        except (CancelledError, OSError):
            raise ProxflowError(
                f"The connection to the Dask scheduler was lost during {name}. "
                "Run the command again to resume."
            ) from None
        except RuntimeError as error:  # Those of our own tasks arrive as values.
            raise ProxflowError(
                f"The Dask scheduler cannot load the tasks of {name}. "
                "Start it from the same environment as the workers."
            ) from error
        if outcome.error is not None:
            self._roster.slots()  # A worker that has just joined may be the true cause.
        return outcome.take()


@contextmanager
def _large_graphs() -> Iterator[None]:
    """Coefficients are in the graph on purpose. Dask's config is global, hence the lock."""
    with _submitting, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
        yield

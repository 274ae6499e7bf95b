"""The transport to workers in other processes. Only `work` and its results travel each pass."""

# mypy: allow-untyped-calls

import io
import math
import pickle
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import cloudpickle
import dask
from dask.task_spec import Task, TaskRef
from distributed import Client, Future, KilledWorker

from proxflow.cluster.executor import Wait
from proxflow.cluster.reduction import Graph, Outcome, attempt, submit, unique
from proxflow.cluster.roster import Roster
from proxflow.cluster.waiting import Watch, in_background
from proxflow.data.chunks import MemoryChunk
from proxflow.data.executor import P, R, T, divide, read_ahead
from proxflow.errors import ProxflowError

INLINE_BYTES = 64_000
INLINE_COPIES = 4
"""Work that exceeds both becomes a key of its own, which the workers fetch from each other. That
takes a round through the scheduler, and spares it a copy for each task."""

_submitting = threading.Lock()


@dataclass(frozen=True)
class _Parcel:
    """A pickled value. The scheduler passes it on without loading it, or proxflow's kernels."""

    head: bytes
    buffers: Sequence[Any]

    @classmethod
    def of(cls, value: object) -> "_Parcel":
        buffers: list[pickle.PickleBuffer] = []
        return cls(cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append), buffers)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self.head, list(map(pickle.PickleBuffer, self.buffers)))

    @property
    def nbytes(self) -> int:
        return len(self.head) + sum(memoryview(buffer).nbytes for buffer in self.buffers)

    @cached_property
    def content(self) -> Any:
        return pickle.loads(self.head, buffers=self.buffers)


@dataclass(frozen=True)
class _Spooled:
    """A parcel in a file that every worker sees, which is gone once the sender lets go of this."""

    path: Path

    @classmethod
    def of(cls, parcel: _Parcel, folder: Path) -> "_Spooled":
        spooled = cls(folder / unique("work"))
        weakref.finalize(spooled, spooled.path.unlink, missing_ok=True)
        spooled.path.touch(0o644, exist_ok=False)
        with spooled.path.open("wb") as file:
            pickle.dump(parcel, file, protocol=5)
        return spooled

    @property
    def content(self) -> Any:
        with self.path.open("rb") as file:
            return pickle.load(file).content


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
    def __init__(self, run: bytes, chunks: Sequence[MemoryChunk]) -> None:
        super().__init__(io.BytesIO(run))
        self.chunks = chunks

    def persistent_load(self, index: int) -> Any:
        return self.chunks[index]


def _work_on_run(
    work: _Parcel | _Spooled, merge: _Parcel, run: bytes, *chunks: MemoryChunk
) -> Outcome[Any]:
    return attempt(
        lambda: work.content(read_ahead(_RunUnpickler(run, chunks).load())), merge.content
    )


def _work_on_item(work: _Parcel, item: _Parcel) -> Outcome[Any]:
    return attempt(lambda: work.content(item.content))


@dataclass(frozen=True)
class _Runs:
    """Pieces as they travel, for as long as all of them live."""

    arguments: list[tuple[Any, ...]]
    watchers: list[object] = field(default_factory=list)


class Network:
    """Each input is in a graph or a file, so the scheduler can redo what a lost worker held.

    `spool` is a folder of ours that the workers see. Large work goes through it, since the
    scheduler and then one worker would have to send it to all the others.
    """

    def __init__(
        self, client: Client, roster: Roster, watch: Watch, spool: Path | None = None
    ) -> None:
        self._spool = spool
        self._client = client
        self._roster = roster
        self._watch = watch
        self._resident: dict[int, Future[Any]] = {}
        self._runs: dict[tuple[int, ...], _Runs] = {}
        self._latest: object = None

    def slots(self) -> int:
        return len(self._roster.slots())

    def blocks(
        self, pieces: Sequence[P], work: Callable[[Iterable[P]], R], merge: Callable[[R, R], R]
    ) -> list[Task]:
        runs = self._packed(pieces).arguments
        parcel, joining = _Parcel.of(work), _Parcel.of(merge)
        shared: object
        if self._spool is not None and parcel.nbytes > INLINE_BYTES:
            shared = _Spooled.of(parcel, self._spool)
        else:
            shared = self._shared("work", parcel, len(runs))
        return [Task(None, _work_on_run, shared, joining, *run) for run in runs]

    def calls(self, name: str, work: Callable[[T], R]) -> Callable[[T], Task]:
        shared = self._shared(name, _Parcel.of(work), copies=math.inf)
        return lambda item: Task(None, _work_on_item, shared, _Parcel.of(item))

    def compute(self, name: str, graph: Graph) -> Outcome[Any]:
        with self.start(name, graph) as wait:
            return wait()

    @contextmanager
    def start(self, name: str, graph: Graph) -> Iterator[Wait]:
        homes = self._homes(1 + max(graph.block_of.values(), default=0))
        placed = {key: homes[block] for key, block in graph.block_of.items()}
        with _large_graphs():
            # Dask holds a message back for 10 ms after another, so the graph before is released
            # only once this one is on its way.
            (task,) = self._latest = submit(self._client, graph.tasks, [graph.root], placed)
        yield partial(self._await, name, task)

    def _homes(self, runs: int) -> list[str]:
        """A run stays with its worker, which has verified and mapped its chunks."""
        slots = self._roster.slots()
        return [slots[index * len(slots) // runs] for index in range(runs)]

    def _shared(self, name: str, parcel: _Parcel, copies: float) -> _Parcel | TaskRef:
        if parcel.nbytes <= INLINE_BYTES or copies <= INLINE_COPIES:
            return parcel
        with _large_graphs():
            return self._client.submit(_kept, parcel, key=unique(f"{name}-input"))

    def _packed(self, pieces: Sequence[P]) -> _Runs:
        """A solver passes over the same thousands of pieces again and again."""
        slots = self.slots()
        identity = (slots, *map(id, pieces))
        if packed := self._runs.get(identity):
            return packed
        runs = divide(pieces, slots)
        packed = _Runs(list(map(self._arguments, runs, self._homes(len(runs)))))
        with suppress(TypeError):  # Pieces without weak references are packed each time.
            forget = partial(self._runs.pop, identity)
            packed.watchers.extend(weakref.ref(piece, forget) for piece in pieces)
            self._runs[identity] = packed
        return packed

    def _arguments(self, run: Sequence[P], home: str) -> tuple[Any, ...]:
        pickler = _RunPickler(file := io.BytesIO())
        pickler.dump(run)
        return file.getvalue(), *(TaskRef(self._settled(c, home).key) for c in pickler.chunks)

    def _settled(self, chunk: MemoryChunk, home: str) -> Future[Any]:
        """The cluster keeps its copy for as long as we keep ours."""
        if id(chunk) not in self._resident:
            with _large_graphs():
                self._resident[id(chunk)] = self._client.submit(
                    _opened,
                    _Parcel.of(chunk),
                    key=unique("chunk"),
                    workers=[home],
                    allow_other_workers=True,
                )
            weakref.finalize(chunk, self._resident.pop, id(chunk))
        return self._resident[id(chunk)]

    def _await(self, name: str, task: Future[Any]) -> Outcome[Any]:
        try:
            (outcome,) = self._watch.result(in_background(task.result), self._roster.refresh)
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
            self._roster.refresh()  # A worker that has just joined may be the true cause.
        return outcome  # type: ignore[no-any-return]


def _opened(parcel: _Parcel) -> Any:
    return parcel.content


def _kept(parcel: _Parcel) -> _Parcel:
    return parcel


@contextmanager
def _large_graphs() -> Iterator[None]:
    """Coefficients are in the graph on purpose. Dask's config is global, hence the lock."""
    with _submitting, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
        yield

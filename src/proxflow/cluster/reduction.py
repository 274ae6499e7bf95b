"""A pass over the data as a Dask array reduction, which is built and optimized once.

The array has one element, and one block, for each run of chunks. An element is the call that folds
its run, so a pass binds new elements to the same graph and changes nothing else.
"""

# mypy: allow-untyped-calls

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from functools import reduce as fold
from typing import Any, Generic, TypeVar

import numpy as np
from dask.core import toposort
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task
from dask.typing import Key
from distributed import Client, Future

from proxflow.arrays import Array
from proxflow.data.threads import serial_blas

T = TypeVar("T")

FAN_IN = 8
"""Results that one task joins."""


@dataclass
class Outcome(Generic[T]):
    """What a task returns. An error is a value, so that workers log no traceback for it."""

    value: T | None = None
    error: Exception | None = None
    merge: Callable[[T, T], T] | None = None
    """How it joins its neighbours."""

    def unwrap(self) -> T:
        if self.error is not None:
            raise self.error
        return self.value  # type: ignore[return-value]

    def take(self) -> T:
        """Unwrap, and let go of the value, which Dask would hold a little longer."""
        value, self.value = self.unwrap(), None
        return value


@dataclass(frozen=True)
class Graph:
    """Tasks under keys that no other graph has."""

    tasks: Mapping[Key, Any]
    root: Key
    """It gives an array of one `Outcome`."""
    block_of: Mapping[Key, int]
    """For each task, the first of the blocks that it depends on."""


@dataclass(frozen=True)
class Reduction:
    inputs: Sequence[Key]
    tasks: Mapping[Key, Any]
    """Each comes after those that it depends on, so the root is last."""
    block_of: Mapping[Key, int]

    def bind(self, blocks: Sequence[Task]) -> Graph:
        """Each of `blocks` gives an `Outcome`, and becomes part of the task that reads it."""
        suffix = uuid.uuid4().hex[:8]
        keys: dict[Key, Any] = {key: (f"{key[0]}{suffix}", key[1]) for key in self.tasks}  # type: ignore[index]
        bound = keys | {
            key: Task(key, _boxed, block) for key, block in zip(self.inputs, blocks, strict=True)
        }
        tasks = {
            keys[key]: task.substitute(bound, key=keys[key]) for key, task in self.tasks.items()
        }
        block_of = {keys[key]: self.block_of[key] for key in self.tasks}
        return Graph(tasks, next(reversed(tasks)), block_of)


@lru_cache(maxsize=128)
def reduction(name: str, blocks: int) -> Reduction:
    """The dashboard files its tasks under `name`."""
    import dask.array as da  # Slow to import, and a small run never gets here.

    outcomes = da.empty(blocks, chunks=1, dtype=object)
    total = da.reduction(
        outcomes,
        chunk=_merged,
        aggregate=_merged,
        keepdims=True,
        dtype=object,
        split_every=FAN_IN,
        name=name,
        meta=np.empty(0, object),
    )
    inputs = outcomes.__dask_keys__()
    # Asking for the inputs too keeps them from being fused away.
    graph = dict(da.optimize(total.__dask_graph__(), [*total.__dask_keys__(), *inputs]))
    block_of = {key: block for block, key in enumerate(inputs)}
    tasks = {key: graph[key] for key in toposort(graph) if key not in block_of}
    for key, task in tasks.items():
        block_of[key] = min(block_of[needed] for needed in task.dependencies)
    return Reduction(inputs, tasks, block_of)


def lone_task(name: str, block: Task) -> Graph:
    key = unique(name)
    return Graph({key: Task(key, _boxed, block)}, key, {})


def submit(
    client: Client,
    tasks: Mapping[Key, Any],
    keys: list[Key],
    homes: Mapping[Key, str] | None = None,
) -> list[Future[Array]]:
    """A task prefers its home. They go as a layer, as Dask would hash all in a plain mapping."""
    placing = {"workers": homes.get, "allow_other_workers": True} if homes else None
    name = unique("pass")
    graph = HighLevelGraph({name: MaterializedLayer(tasks, annotations=placing)}, {name: set()})
    return list(client.get(graph, keys, sync=False))


def unique(name: str) -> str:
    """A key that the dashboard files under `name`."""
    return f"{name}-{uuid.uuid4().hex}"


def attempt(work: Callable[[], T], merge: Callable[[T, T], T] | None = None) -> Outcome[T]:
    try:
        with serial_blas():
            return Outcome(work(), merge=merge)
    except Exception as error:
        return Outcome(error=error)


def _boxed(outcome: Outcome[Any]) -> Array:
    return np.array([outcome], object)


def _merged(outcomes: Array, axis: object, keepdims: bool) -> Array:
    """In order, so that the sum is the same whichever task ends first."""
    if outcomes.size < 2:
        return outcomes
    merge = outcomes[0].merge
    return _boxed(attempt(lambda: fold(merge, [part.unwrap() for part in outcomes]), merge))

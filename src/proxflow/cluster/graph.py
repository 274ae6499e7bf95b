"""A pass over the data, on workers in other processes, as a Dask array reduction.

The graph is the one that `dask.array.reduction` arrives at once it is optimised: a task for each
block and a tree of merges. Writing it down directly saves 10 ms a pass.
"""

# mypy: allow-untyped-calls

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce as fold
from typing import Any, Generic, TypeVar

import numpy as np
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef
from dask.typing import Key
from distributed import Client, Future

from proxflow.data.threads import serial_blas

T = TypeVar("T")


@dataclass
class Outcome(Generic[T]):
    """What a task returns. An error is a value, so that workers log no traceback for it."""

    value: T | None = None
    error: Exception | None = None

    def unwrap(self) -> T:
        if self.error is not None:
            raise self.error
        return self.value  # type: ignore[return-value]

    def take(self) -> T:
        """Unwrap, and let go of the value, which Dask would hold a little longer."""
        value, self.value = self.unwrap(), None
        return value


def attempt(work: Callable[[], T]) -> Outcome[T]:
    try:
        with serial_blas():
            return Outcome(work())
    except Exception as error:
        return Outcome(error=error)


def merged(merge: Callable[[T, T], T], *parts: Outcome[T]) -> Outcome[T]:
    return attempt(lambda: fold(merge, [part.unwrap() for part in parts]))


def unique(name: str) -> str:
    """A key that the dashboard files under `name`."""
    return f"{name}-{uuid.uuid4().hex}"


@dataclass(frozen=True)
class Call:
    """A task without a key. A `TaskRef` among its arguments stands for that task's result."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def task(self, key: Key, *more: Any) -> Task:
        return Task(key, self.function, *self.arguments, *more)


def submit_reduction(
    client: Client,
    name: str,
    blocks: Sequence[Call],
    merge: Call,
    *,
    fan_in: int,
    inputs: Mapping[str, Any] | None = None,
    homes: Sequence[str] = (),
) -> Future[Any]:
    """`merge` joins up to `fan_in` neighbours at a time. Block i prefers the worker `homes[i]`."""
    from dask.array import Array  # Slow to import, and local threads never get here.

    prefix = unique(name)
    level: list[Key] = [(prefix, index) for index in range(len(blocks))]
    tasks = {key: block.task(key) for key, block in zip(level, blocks, strict=True)}
    placed = {key: [home] for key, home in zip(level, homes, strict=False)}
    while len(level) > fan_in:
        prefix = unique(f"{name}-combine")
        groups = [level[start : start + fan_in] for start in range(0, len(level), fan_in)]
        level = [(prefix, index) for index in range(len(groups))]
        for key, group in zip(level, groups, strict=True):
            tasks[key] = merge.task(key, *map(TaskRef, group))
    total = unique(f"{name}-aggregate")
    tasks[total,] = merge.task((total,), *map(TaskRef, level))

    placement = {"workers": placed.get, "allow_other_workers": True} if homes else None
    layer = MaterializedLayer({**(inputs or {}), **tasks}, annotations=placement)
    graph = HighLevelGraph({total: layer}, {total: set()})
    array = Array(graph, total, chunks=(), meta=np.empty((), object))
    # `Client.compute` would add a task to finalise the array, and a third to the cost of a pass.
    future: Future[Any]
    (future,) = client.get(array.__dask_graph__(), array.__dask_keys__(), sync=False)
    return future

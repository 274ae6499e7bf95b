"""The user's own Dask objects: the active client, and arrays and frames cut into partitions."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import dask
import numpy as np
from dask.base import compute, is_dask_collection
from dask.delayed import Delayed, delayed
from distributed import Client, default_client, get_client, get_worker

from proxflow.arrays import Array
from proxflow.data.mapped import release_folder
from proxflow.errors import ProxflowError

T = TypeVar("T")

_AS_PARTITIONED = {"optimization.tune.active": False}
"""Dask would merge more of a frame's files the fewer columns it reads, and so cut X unlike y."""


def active_client() -> Client | None:
    """None inside a task too: a task that waits for other tasks can block the cluster."""
    try:
        get_worker()
    except ValueError:
        try:
            client: Client = default_client()
        except ValueError:
            return None
        return None if client.asynchronous else client
    return None


def partition_loaders(
    X: Any, beside: Mapping[str, Any], build: Callable[..., T], client: Client | None
) -> list[Callable[[], T]]:
    """For each partition, a picklable call of `build(rows of X, **same rows of beside)`.

    A client computes them all once and keeps them on its workers. Without one, each call
    computes its own partition and nothing is kept.
    """
    parts = _calls(build, _whole_rows(X), beside)
    if client is None:
        return [partial(part.compute, scheduler="synchronous") for part in parts]
    return [partial(_fetch, part) for part in client.persist(parts)]


def release_on_workers(client: Client, folder: Path) -> None:
    """A worker that cannot be reached is gone, and holds nothing."""
    with suppress(OSError, RuntimeError):
        client.run(release_folder, folder, on_error="ignore")


def distinct_values(vector: Any) -> Array:
    """Each partition finds its own, so only those reach the client. Not sorted."""
    found = compute(*map(delayed(_distinct), _blocks(vector)))
    return _distinct(np.concatenate(found))


def summaries(function: Callable[..., T], X: Any, beside: Mapping[str, Any]) -> list[T]:
    """`function(rows of X, **same rows of beside)` for each partition, computed now."""
    return list(compute(*_calls(function, _whole_rows(X), beside)))


def map_rows(function: Callable[..., Array], X: Any, beside: Mapping[str, Any], like: Array) -> Any:
    """A lazy Dask array of `function(rows of X, **same rows of beside)`, with rows like `like`."""
    from dask.array import concatenate, from_delayed

    X = _whole_rows(X)
    parts = zip(_calls(function, X, beside), _stated_lengths(X), strict=True)
    return concatenate(
        [from_delayed(part, (length, *like.shape[1:]), meta=like[:0]) for part, length in parts]
    )


def _fetch(part: Delayed) -> Any:
    return part.compute(scheduler=get_client())


def _distinct(values: Any) -> Array:
    values = np.asarray(values).ravel()
    if values.dtype != object:
        return np.unique(values)
    return np.array(list(dict.fromkeys(values)), object)


def _is_frame(collection: Any) -> bool:
    return hasattr(collection, "map_partitions")


def _whole_rows(X: Any) -> Any:
    if X.ndim != 2:
        raise ProxflowError(f"X must have rows and columns, and has {X.ndim} dimension(s).")
    return X if _is_frame(X) else X.rechunk({1: -1})


def _blocks(collection: Any) -> list[Delayed]:
    with dask.config.set(_AS_PARTITIONED):
        blocks = collection.to_delayed()
    return list(blocks if _is_frame(collection) else blocks.ravel())


def _calls(function: Callable[..., Any], X: Any, beside: Mapping[str, Any]) -> list[Delayed]:
    lengths, call = cache(partial(_lengths, X)), delayed(function, traverse=False)
    vectors = {
        name: _blocks(vector if _cut_alike(X, vector) else _cut(name, vector, lengths()))
        for name, vector in beside.items()
    }
    return [
        call(rows, **{name: blocks[at] for name, blocks in vectors.items()})
        for at, rows in enumerate(_blocks(X))
    ]


def _stated_lengths(collection: Any) -> tuple[Any, ...]:
    """NaN where only computing would tell."""
    unknown = (np.nan,) * collection.npartitions
    return unknown if _is_frame(collection) else tuple(collection.chunks[0])


def _lengths(collection: Any) -> tuple[int, ...]:
    stated = _stated_lengths(collection)
    if not np.isnan(stated).any():
        return stated
    return tuple(compute(*map(delayed(len), _blocks(collection))))


def _cut_alike(X: Any, vector: Any) -> bool:
    """Columns of one frame are. A partition whose lengths differ after all is refused later."""
    if not is_dask_collection(vector) or vector.npartitions != X.npartitions:
        return False
    return np.array_equal(_stated_lengths(X), _stated_lengths(vector), equal_nan=True)


def _cut(name: str, vector: Any, lengths: tuple[int, ...]) -> Any:
    from dask.array import from_array

    if not is_dask_collection(vector):
        vector = from_array(np.asarray(vector), chunks=-1)
    elif _is_frame(vector):
        with dask.config.set(_AS_PARTITIONED):
            vector = vector.to_dask_array(lengths=_lengths(vector))
    elif np.isnan(vector.shape).any():
        vector = vector.copy().compute_chunk_sizes()
    if vector.shape != (sum(lengths),):
        raise ProxflowError(
            f"X has {sum(lengths):,} rows, and {name} has the shape {vector.shape}."
        )
    return vector.rechunk((lengths,))

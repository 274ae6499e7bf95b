"""Where a fit computes, and where it keeps its chunks."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from proxflow.config import ClusterConfig
from proxflow.data.chunks import MemorySink, Sink
from proxflow.data.executor import Executor
from proxflow.data.threads import ThreadExecutor, serial_blas

Folder = str | PathLike[str]


@dataclass(frozen=True)
class Workspace:
    executor: Executor
    sink: Sink
    client: Any
    """Dask's, if one is active."""


@contextmanager
def open_workspace(
    cluster: ClusterConfig, on_disk: bool, temp_folder: Folder | None
) -> Iterator[Workspace]:
    """Data that came in memory stays there. Chunks `on_disk` are removed on leaving."""
    client, marker = _active_client(), None
    sink: Sink = MemorySink()
    with serial_blas(), ExitStack() as stack:
        if on_disk:
            from proxflow.data.store import ZarrSink

            folder = stack.enter_context(TemporaryDirectory(prefix="proxflow-", dir=temp_folder))
            sink = ZarrSink(Path(folder))
            (marker := sink.folder / "visible").touch()
            stack.callback(_release, sink.folder, client)
        yield Workspace(_executor(cluster, client, marker), sink, client)


def _release(folder: Path, client: Any) -> None:
    from proxflow.cluster.collections import release_on_workers
    from proxflow.data.mapped import release_folder

    release_folder(folder)
    if client is not None:
        release_on_workers(client, folder)


def _active_client() -> Any:
    """There can be none before `distributed` is imported, which takes most of a second."""
    if "distributed" not in sys.modules:
        return None
    from proxflow.cluster.collections import active_client

    return active_client()


def _executor(cluster: ClusterConfig, client: Any, marker: Path | None) -> Executor:
    if client is not None:
        from proxflow.cluster import client_executor

        return client_executor(client, marker)
    workers, memory = (None if v == "auto" else int(v) for v in (cluster.workers, cluster.memory))
    return ThreadExecutor(workers, memory)

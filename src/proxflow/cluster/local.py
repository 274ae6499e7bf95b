"""A cluster on this machine: threads of this process, or one process for each worker."""

# mypy: allow-untyped-calls

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
import pyarrow as pa
from distributed import LocalCluster, Nanny, Worker

from proxflow.cluster.privacy import LOOPBACK, PRIVATE_ADDRESS


def local_cluster(slots: int, options: Mapping[str, Any], stack: ExitStack) -> LocalCluster:
    """Under TLS, because the scheduler's port would otherwise run code for any user of the machine.

    Dask's transport without a port, `inproc`, looks up the route to a public address.
    """
    stack.enter_context(_native_threads(slots))
    # A lost process closes its connection. Silence only means that the machine was suspended.
    stack.enter_context(dask.config.set({"distributed.scheduler.worker-ttl": None}))
    processes = bool(options.get("processes"))
    defaults = {
        "processes": processes,
        "n_workers": slots if processes else 1,
        "threads_per_worker": 1 if processes else slots,
        "worker_class": _private(Nanny if processes else Worker),
        "host": LOOPBACK,
        "security": True,
        "dashboard_address": PRIVATE_ADDRESS,
        # Dask's limit is on the resident set, which counts mapped chunks. The budget is ours.
        "memory_limit": 0,
        "silence_logs": logging.CRITICAL,
    }
    return LocalCluster(**{**defaults, **options})


def _private(server: type) -> type:
    """A worker always opens an HTTP port, and `LocalCluster` either leaves it public or serves
    a second dashboard on it."""

    class Private(server):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            options |= {"dashboard": False, "dashboard_address": PRIVATE_ADDRESS}
            super().__init__(*arguments, **options)

        async def close(self, *arguments: Any, **options: Any) -> Any:
            if isinstance(self, Worker):
                options["executor_wait"] = False  # A task still running has been abandoned.
            return await super().close(*arguments, **options)

    return Private


@contextmanager
def _native_threads(count: int) -> Iterator[None]:
    """Keep Arrow to the run's cores."""
    before = pa.cpu_count()
    pa.set_cpu_count(count)
    try:
        yield
    finally:
        pa.set_cpu_count(before)

"""A cluster on this machine: threads of this process, or one process for each worker."""

# mypy: allow-untyped-calls

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa
from distributed import LocalCluster, Nanny, Worker
from threadpoolctl import threadpool_limits

from proxflow.cluster.internals import offline_inproc
from proxflow.cluster.privacy import LOOPBACK, PRIVATE_ADDRESS


def local_cluster(slots: int, options: Mapping[str, Any], stack: ExitStack) -> LocalCluster:
    """Threads talk through queues and open no scheduler port. Processes use TLS, because the
    port would otherwise run code for any user of the machine."""
    stack.enter_context(_native_threads(slots))
    if options.get("processes"):
        shape = {"n_workers": slots, "threads_per_worker": 1, "host": LOOPBACK, "security": True}
        shape["worker_class"] = _private(Nanny)
    else:
        stack.enter_context(offline_inproc())
        shape = {"n_workers": 1, "threads_per_worker": slots, "processes": False}
        shape["worker_class"] = _private(Worker)
    defaults = {
        "dashboard_address": PRIVATE_ADDRESS,
        # Dask's limit is on the resident set, which counts mapped chunks. The budget is ours.
        "memory_limit": 0,
        "silence_logs": logging.CRITICAL,
    }
    scheduler = {"dashboard": False, **options.get("scheduler_kwargs", {})}
    return LocalCluster(**{**defaults, **shape, **options, "scheduler_kwargs": scheduler})


def _private(server: type) -> type:
    """A worker always opens an HTTP port, and `LocalCluster` either leaves it public or loads
    Bokeh behind it."""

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
    """Keep Arrow, and the BLAS calls between passes, to the cores that the run was given."""
    import scipy.linalg  # noqa: F401  Its BLAS can be limited only once it is loaded.

    before = pa.cpu_count()
    pa.set_cpu_count(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        pa.set_cpu_count(before)

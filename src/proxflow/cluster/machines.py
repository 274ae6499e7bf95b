"""Clusters that we start on other machines: through a batch system, or over SSH."""

# mypy: allow-untyped-calls

import asyncio
import importlib.util
import logging
import math
import os
import shlex
import signal
import socket
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
from dask.utils import parse_bytes
from distributed import Scheduler, SchedulerPlugin, Security, SpecCluster, SSHCluster

from proxflow.cluster.privacy import PRIVATE_ADDRESS
from proxflow.config.settings import ClusterConfig
from proxflow.errors import ProxflowError

BATCH_CLASSES = {
    "slurm": "SLURMCluster",
    "pbs": "PBSCluster",
    "sge": "SGECluster",
    "lsf": "LSFCluster",
}
ORPHAN_SECONDS = 60
"""A worker that finds no scheduler for this long ends, and its job with it."""
CLOSE_SECONDS = 10


def load_extra(kind: str) -> None:
    """Import what this kind of cluster needs, the first time on the main thread.

    Importing dask-jobqueue takes over Ctrl-C, which Python allows on no other thread.
    """
    if kind == "ssh":
        _require("asyncssh", extra="ssh", kind=kind)
    elif kind in BATCH_CLASSES and not sys.modules.get("dask_jobqueue"):
        _require("dask_jobqueue", extra="batch", kind=kind)
        ours = signal.getsignal(signal.SIGINT)
        importlib.import_module("dask_jobqueue")
        signal.signal(signal.SIGINT, ours)


def batch_cluster(config: ClusterConfig, folder: Path, stack: ExitStack) -> SpecCluster:
    """A job is one worker, with `options.cores` threads. The scheduler is in this process."""
    import dask_jobqueue

    options = dict(config.options)
    if config.memory != "auto":
        options.setdefault("memory", f"{int(config.memory)}B")
    site = dask.config.get(f"jobqueue.{config.kind}")
    if not options.get("memory") and not site["memory"]:
        raise ProxflowError(f"Set cluster.memory: {config.kind} must know what each job needs.")
    keys = _throwaway_keys(folder, stack)
    scheduler = {"dashboard_address": PRIVATE_ADDRESS}
    scheduler |= options.pop("scheduler_options", site.get("scheduler-options") or {})
    if not (options.get("interface") or site["interface"] or "interface" in scheduler):
        scheduler.setdefault("host", socket.gethostname())
    # dask-jobqueue pastes arguments into a shell script as they are.
    arguments = ["--no-dashboard", "--dashboard-address", PRIVATE_ADDRESS]
    arguments += ["--tls-ca-file", keys.cert, "--tls-cert", keys.cert, "--tls-key", keys.key]
    given = options.pop("worker_extra_args", site["worker-extra-args"] or [])
    defaults = {
        "cores": site["cores"] or 1,
        "processes": 1,
        "protocol": "tls://",
        "job_name": "proxflow",
        "python": site["python"] or shlex.quote(sys.executable),
        "death_timeout": ORPHAN_SECONDS,
        "silence_logs": logging.CRITICAL,
        "scheduler_options": scheduler,
        "worker_extra_args": [*map(shlex.quote, arguments), *given],
    }
    if config.kind == "sge":
        options |= _sge_requests(defaults | options, site)
    cluster: SpecCluster = getattr(dask_jobqueue, BATCH_CLASSES[config.kind])(**defaults | options)
    return cluster


def _sge_requests(options: Mapping[str, Any], site: Mapping[str, Any]) -> dict[str, Any]:
    """dask-jobqueue asks SGE for neither memory nor cores, since sites name them as they like.

    These are the usual names. A limit on virtual memory would count the mapped chunks.
    """
    cores, requests = int(options["cores"]), dict[str, Any]()
    if not (options.get("resource_spec") or site["resource-spec"]):
        for_each_core = parse_bytes(options.get("memory") or site["memory"]) / cores
        requests["resource_spec"] = f"mem_free={math.ceil(for_each_core / 2**20)}M"
    directives = options.get("job_extra_directives", site["job-extra-directives"]) or []
    if cores > 1 and not any(directive.startswith("-pe") for directive in directives):
        requests["job_extra_directives"] = [*directives, f"-pe smp {cores}"]
    return requests


def submit_jobs(cluster: SpecCluster, workers: int) -> None:
    """Also replaces jobs that have ended. Unlike `scale` alone, it raises a refusal."""

    async def scale() -> None:
        cluster.scale(workers)
        await cluster

    cluster.sync(scale)


def ssh_cluster(config: ClusterConfig, folder: Path, stack: ExitStack) -> SpecCluster:
    """The first of `options.hosts` runs the scheduler, and each of the others a worker."""
    options = dict(config.options)
    hosts = options.get("hosts")
    if not isinstance(hosts, list | tuple) or len(hosts) < 2:
        raise ProxflowError(
            "Set cluster.options.hosts to a list: the scheduler's machine, then each worker's."
        )
    _throwaway_keys(folder, stack)
    private = {"protocol": "tls", "dashboard_address": PRIVATE_ADDRESS}
    # The idle timeout ends a scheduler whose run dies before `CloseWithClient` takes over.
    scheduler = {**private, "host": hosts[0], "port": 0, "idle_timeout": config.timeout}
    worker = {**private, "dashboard": False, "death_timeout": ORPHAN_SECONDS}
    if config.memory != "auto":
        worker["memory_limit"] = int(config.memory)
    options["scheduler_options"] = scheduler | options.get("scheduler_options", {})
    options["worker_options"] = worker | options.get("worker_options", {})
    defaults: dict[str, Any] = {"connect_options": {}, "remote_python": shlex.quote(sys.executable)}
    return SSHCluster(**defaults | options)


class CloseWithClient(SchedulerPlugin):
    """Ends a scheduler on another machine, and so its workers, even if the run is killed."""

    def __init__(self, client: str) -> None:
        self.client = client

    async def start(self, scheduler: Scheduler) -> None:
        scheduler.idle_timeout = None

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self.client:
            # After a kill, Dask's own closing can stall halfway.
            asyncio.get_running_loop().call_later(CLOSE_SECONDS, os._exit, 1)
            self.closing = asyncio.create_task(scheduler.close())


@dataclass(frozen=True)
class _Keys:
    cert: str
    key: str


def _throwaway_keys(folder: Path, stack: ExitStack) -> _Keys:
    """Workers read the keys from a folder that only we can open, never from a command line."""
    private = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".keys-", dir=folder)))
    fresh = Security.temporary().get_tls_config_for_role("worker")
    keys = _Keys(str(private / "cert.pem"), str(private / "key.pem"))
    Path(keys.cert).write_text(fresh["cert"])
    Path(keys.key).write_text(fresh["key"])
    settings = {"require-encryption": True, "tls.ca-file": keys.cert}
    for role in ("client", "scheduler", "worker"):
        settings |= {f"tls.{role}.cert": keys.cert, f"tls.{role}.key": keys.key}
    stack.enter_context(dask.config.set({f"distributed.comm.{k}": v for k, v in settings.items()}))
    return keys


def _require(module: str, extra: str, kind: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise ProxflowError(
            f"cluster.kind: {kind} needs {module}. "
            f'In the proxflow checkout, run: pip install ".[{extra}]"'
        )

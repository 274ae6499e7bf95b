"""One cluster for a run: start it, hand out its executor, and leave nothing behind."""

# mypy: allow-untyped-calls

import logging
import threading
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import TypeVar

import dask
from distributed import Client, Security, SpecCluster, performance_report

from proxflow.cluster import machines
from proxflow.cluster.board import Board
from proxflow.cluster.executor import DaskExecutor
from proxflow.cluster.local import local_cluster
from proxflow.cluster.network import Network
from proxflow.cluster.privacy import LOOPBACK, without_secrets
from proxflow.cluster.roster import Roster
from proxflow.cluster.shared import BRIEF_SECONDS, IN_PLACE_ROWS, SharedMemory
from proxflow.cluster.waiting import Watch, in_background
from proxflow.config.effects import DEFAULTS
from proxflow.config.settings import ClusterConfig
from proxflow.data.executor import Executor
from proxflow.data.machine import local_budget
from proxflow.data.threads import serial_blas
from proxflow.errors import ProxflowError

T = TypeVar("T")

log = logging.getLogger("proxflow")

REPORT = "dask-report.html"
CLOSE_SECONDS = 8
CONNECT_SECONDS = 30
DASK_SETTINGS = {
    # Blocks go to their own workers at once, and stay there.
    "distributed.scheduler.worker-saturation": "inf",
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
    # Monitors take the GIL from the tasks.
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.gil.enabled": False,
    # A batch job that ends is submitted again soon after.
    "distributed.deploy.lost-worker-timeout": "10s",
}
NOISY_LOGGERS = (
    "distributed",
    "distributed.client",
    "tornado.application",
    "tornado.general",
    "tornado.access",
    "bokeh",
)
"""They print tracebacks for faults that we recover from or report, and those quote options."""


def open_executor(
    config: ClusterConfig, folder: Path, board: Board | None = None
) -> AbstractContextManager[Executor]:
    """`folder` holds the results, and every worker must see it under the same path.

    Any thread may leave the context, even while another is still entering it. Waits in other
    threads then end with an error. Off the main thread, `load_extra` must have come first.
    """
    machines.load_extra(config.kind)
    return _Launch(config, folder.absolute(), board)


def client_executor(client: Client, marker: Path | None = None) -> Executor:
    """On a cluster that the caller has started, and will close. `Roster` explains `marker`."""
    watch = Watch(DEFAULTS.cluster.timeout)
    roster = Roster(client, watch, marker)
    return DaskExecutor(Network(client, roster, watch), roster.budget(), watch)


class _Launch:
    """Whatever it starts, it puts on `stack` to be closed."""

    def __init__(self, config: ClusterConfig, folder: Path, board: Board | None) -> None:
        self.config = config
        self.folder = folder
        self.board = board
        self.stack = ExitStack()
        self.changing = threading.Lock()
        self.watch = Watch(config.timeout)
        self.workers = None if config.workers == "auto" else config.workers
        self.memory = None if config.memory == "auto" else int(config.memory)

    def __enter__(self) -> Executor:
        kinds = {"local": self._local, "address": self._address, "ssh": self._ssh}
        with self.changing, ExitStack() as on_failure:
            self.watch.check_open()
            on_failure.callback(self._stop)
            self.folder.mkdir(parents=True, exist_ok=True)
            self._configure_dask()
            self._limit_blas()
            executor = kinds.get(self.config.kind, self._batch)()
            on_failure.pop_all()
            return executor

    def __exit__(self, *error: object) -> None:
        self.watch.close()
        with self.changing:
            self._stop()

    def _stop(self) -> None:
        self.watch.close()
        self.stack.close()

    def _configure_dask(self) -> None:
        profile = {"distributed.worker.profile.enabled": self.config.report}
        self.stack.enter_context(dask.config.set(DASK_SETTINGS | profile))
        for logger in map(logging.getLogger, NOISY_LOGGERS):
            self.stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)

    def _limit_blas(self) -> None:
        """Its idle threads would spin during each pass, on cores that workers may share."""
        import scipy.linalg  # noqa: F401  Its BLAS can be limited only once it is loaded.

        self.stack.enter_context(serial_blas())

    def _local(self) -> Executor:
        options = self.config.options
        for key in options.keys() & {"n_workers", "threads_per_worker"}:
            raise ProxflowError(f"Set cluster.workers in place of cluster.options.{key}.")
        processes = bool(options.get("processes"))
        budget = local_budget(self.workers, self.memory, processes=processes)
        cluster = self._start(partial(local_cluster, budget.slots, options, self.stack))
        client = self._connect(partial(Client, cluster, direct_to_workers=True))
        log.info("Dask dashboard: %s", cluster.dashboard_link)
        if processes:
            network = Network(client, Roster(client, self.watch), self.watch, self._spool())
            return DaskExecutor(network, budget, self.watch)
        brief = 0 if self.config.report else BRIEF_SECONDS
        shared = SharedMemory(client, budget.slots, self.watch, brief)
        return DaskExecutor(shared, budget, self.watch, IN_PLACE_ROWS)

    def _address(self) -> Executor:
        if not self.config.address:
            raise ProxflowError("Set cluster.address to the scheduler's, such as tls://head:8786.")
        options = {"timeout": min(self.config.timeout, CONNECT_SECONDS), **self.config.options}

        def connect(**more: object) -> Client:
            if isinstance(options.get("security"), dict):
                options["security"] = Security(**options["security"])
            return Client(self.config.address, **options | more)

        client = self._connect(connect)
        log.info("Dask dashboard: %s", client.dashboard_link)
        return self._remote(client, self.workers or 1)

    def _batch(self) -> Executor:
        workers = self.workers or 1
        cluster = self._start(partial(machines.batch_cluster, self.config, self.folder, self.stack))
        client = self._connect(partial(Client, cluster))
        log.info("Dask dashboard: http://%s:%d/status", LOOPBACK, self._dashboard_port(client))
        submit = partial(self._attempt, partial(machines.submit_jobs, cluster, workers))
        submit()
        log.info("Submitted %d %s job(s); waiting for workers.", workers, self.config.kind)
        return self._remote(client, workers, replace_lost=submit)

    def _ssh(self) -> Executor:
        cluster = self._start(partial(machines.ssh_cluster, self.config, self.folder, self.stack))
        client = self._connect(partial(Client, cluster))
        self._attempt(partial(client.register_plugin, machines.CloseWithClient(client.id)))
        port, host = self._dashboard_port(client), cluster.scheduler_address
        log.info("Dask dashboard: port %d on the machine of the scheduler at %s", port, host)
        return self._remote(client, len(cluster.workers))

    def _remote(
        self, client: Client, workers: int, replace_lost: Callable[[], object] = lambda: None
    ) -> Executor:
        marker = NamedTemporaryFile(prefix=".visible-", dir=self.folder)  # noqa: SIM115
        self.stack.enter_context(marker)
        roster = Roster(client, self.watch, Path(marker.name), self.memory, replace_lost)
        roster.gather(workers)
        network = Network(client, roster, self.watch, self._spool())
        return DaskExecutor(network, roster.budget(), self.watch)

    def _spool(self) -> Path:
        """Workers may belong to another user, who may read there but not write."""
        spool = Path(self.stack.enter_context(TemporaryDirectory(prefix=".work-", dir=self.folder)))
        spool.chmod(0o755)
        return spool

    def _start(self, build: Callable[[], SpecCluster]) -> SpecCluster:
        cluster = self._attempt(build)
        self.stack.callback(_close, cluster.close)
        return cluster

    def _connect(self, connect: Callable[..., Client]) -> Client:
        client = self._attempt(partial(connect, set_as_default=False))
        self.stack.callback(_close, client.close)
        if self.board is not None:
            self._attempt(partial(self.board.attach, client))
        if self.config.report:
            report = performance_report(str(self.folder / REPORT))
            self._attempt(partial(_as_current, client, report.__enter__))
            finish = partial(report.__exit__, None, None, None)
            self.stack.callback(_close, partial(_as_current, client, finish))
            log.info("Dask's performance report will be in %s", self.folder / REPORT)
        return client

    def _dashboard_port(self, client: Client) -> int:
        """Dask's own link names the scheduler's host, where a private dashboard does not listen."""
        return int(self._attempt(client.scheduler_info)["services"]["dashboard"])

    def _attempt(self, step: Callable[[], T]) -> T:
        kind = self.config.kind
        try:
            return self.watch.ask(f"The {kind} cluster", step)
        except ProxflowError:
            raise
        except Exception as error:
            reason = without_secrets(str(error).strip() or repr(error), self.config.options)
            keys = "cluster.address and cluster.options" if kind == "address" else "cluster.options"
            raise ProxflowError(f"Cannot use the {kind} cluster: {reason}\nCheck {keys}.") from None


def _as_current(client: Client, call: Callable[[], object]) -> None:
    with client.as_current():
        call()


def _close(close: Callable[[], object]) -> None:
    """A broken cluster must neither hang the exit nor hide the error that caused it."""
    wait([in_background(close)], CLOSE_SECONDS)

"""The workers of a cluster: who is there, whether they can do our work, and with what memory."""

import importlib.metadata
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from distributed import Client, Worker

from proxflow.cluster.waiting import CHECK_SECONDS, Deadline, Watch
from proxflow.data import machine
from proxflow.data.executor import Budget
from proxflow.data.mapped import maps
from proxflow.errors import ProxflowError

log = logging.getLogger("proxflow")

GRACE_SECONDS = 10
"""How long the first worker waits for the others. Later ones still join in."""
ANONYMOUS_SHARE = 0.6
MAPPED_SHARE = 0.15
"""Dask pauses a worker at 0.8 of its limit, and counts mapped chunks towards that."""


class Roster:
    """Every worker must see the new file `marker`, and write beside it. Each may use `memory`."""

    def __init__(
        self,
        client: Client,
        watch: Watch,
        marker: Path | None = None,
        memory: int | None = None,
        replace_lost: Callable[[], object] = lambda: None,
    ) -> None:
        self._client = client
        self._watch = watch
        self._marker = marker
        self._memory = memory
        self._replace_lost = replace_lost
        self._admitted: dict[str, int] = {}
        """Address -> bytes, in order of arrival, which keeps chunks with their workers."""
        self._slots: list[str] = []
        self._refreshed = -math.inf
        self._most = 0
        self._lock = threading.Lock()

    def slots(self) -> list[str]:
        """A worker's address for each of its threads, as of the last second."""
        if time.monotonic() - self._refreshed > CHECK_SECONDS:
            self.refresh()
        return self._slots

    def refresh(self) -> None:
        """Waits while there is no worker."""
        deadline = Deadline(self._watch.timeout)
        while not (threads := self._present()):
            if deadline.passed():
                raise ProxflowError(
                    f"No worker arrived in {self._watch.timeout:g} s. Check the queue, and that "
                    "workers can reach the scheduler (cluster.options.interface), "
                    "or raise cluster.timeout."
                )
            self._replace_lost()
            self._watch.pause()
        self._most = max(self._most, len(threads))
        if len(threads) < self._most:
            with suppress(ProxflowError):  # The others can finish without a replacement.
                self._replace_lost()
        self._slots = [address for address, count in threads.items() for _ in range(count)]
        self._refreshed = time.monotonic()

    def gather(self, wanted: int) -> None:
        self.refresh()
        deadline = Deadline(min(GRACE_SECONDS, self._watch.timeout))
        while (present := len(set(self._slots))) < wanted:
            if deadline.passed():
                log.warning("Starting with %d of %d workers.", present, wanted)
                return
            self._watch.pause()
            self.refresh()

    def budget(self) -> Budget:
        """Half of a worker's share is for its tasks, and half for the arrays that travel."""
        slots = self.slots()
        driver = machine.usable_bytes(machine.auto_memory())
        tasks = []
        for address in set(slots):
            memory, threads = self._admitted[address], slots.count(address)
            needed = int(machine.least_memory(threads) / ANONYMOUS_SHARE)
            machine.require_memory(memory, needed, f"a worker with {threads} thread(s)")
            half = machine.usable_bytes(int(memory * ANONYMOUS_SHARE)) // 2
            tasks.append(half // threads)
            driver = min(driver, 2 * half)
        return Budget(len(slots), min(tasks), driver)

    def _present(self) -> dict[str, int]:
        with self._lock:
            threads: Mapping[str, int] = self._ask(self._client.nthreads)
            for address in self._admitted.keys() - threads.keys():
                log.warning("Lost the worker at %s; the others take over its chunks.", address)
                del self._admitted[address]
            if new := sorted(threads.keys() - self._admitted.keys()):
                self._admit(new)
            return {address: threads[address] for address in self._admitted}

    def _admit(self, workers: list[str]) -> None:
        """The first check calls the standard library alone, as proxflow may be what is missing."""
        ours = importlib.metadata.version("proxflow")
        versions = self._run(workers, importlib.metadata.version, "proxflow")
        for address, theirs in versions.items():
            if theirs != ours:
                found = f"proxflow {theirs}" if isinstance(theirs, str) else "no proxflow"
                raise ProxflowError(
                    f"The worker at {address} has {found}, and this run has {ours}. "
                    "Start the workers from the same environment."
                )
        if self._marker is not None:
            for address, allowed in self._run(list(versions), _can_use, self._marker).items():
                if allowed is not True:
                    raise ProxflowError(
                        f"The worker at {address} cannot see or write {self._marker.parent}. The "
                        "results folder, or an estimator's temp_folder, must have the same path "
                        "on every worker."
                    )
        known = self._ask(partial(self._client.scheduler_info, n_workers=-1)).get("workers", {})
        limits = {address: worker["memory_limit"] for address, worker in known.items()}
        prepared = self._run([a for a in versions if a in limits], _prepare, self._memory, limits)
        for address, memory in prepared.items():
            if isinstance(memory, Exception):
                raise ProxflowError(
                    f"The worker at {address} cannot load proxflow: {memory!r}. "
                    "Start the workers from the same environment."
                )
        self._admitted |= prepared

    def _run(self, workers: list[str], *call: Any) -> dict[str, Any]:
        """The answers, errors included, of those workers that could be reached."""
        if not workers:
            return {}
        answers = self._ask(partial(self._client.run, *call, workers=workers, on_error="return"))
        return {key: value for key, value in answers.items() if not isinstance(value, OSError)}

    def _ask(self, request: Callable[[], Any]) -> Any:
        try:
            return self._watch.ask("The Dask scheduler", request)
        except (OSError, RuntimeError):
            raise ProxflowError(
                "The connection to the Dask scheduler was lost. Run the command again to resume."
            ) from None


def _can_use(marker: Path) -> bool:
    """`Path.exists` may raise, and the worker would then pass for unreachable."""
    return os.access(marker, os.F_OK) and os.access(marker.parent, os.W_OK)


def _prepare(promised: int | None, limits: Mapping[str, int | None], dask_worker: Worker) -> int:
    """The memory that we may use in this worker. `limits` are Dask's own, by address."""
    given = filter(None, (promised, limits[dask_worker.address]))
    memory = min(given, default=machine.auto_memory())
    maps.limit(memory * MAPPED_SHARE)
    return memory

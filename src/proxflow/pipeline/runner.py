"""Running the jobs of a plan on one cluster: each on all of it, or small ones side by side."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import asdict, dataclass, field

from proxflow import progress
from proxflow.config import ClusterConfig
from proxflow.config.grid import identifier
from proxflow.data.executor import Executor
from proxflow.data.machine import LIBRARY_BYTES, auto_memory, local_budget
from proxflow.data.threads import ThreadExecutor
from proxflow.errors import DamagedStoreError
from proxflow.pipeline import console
from proxflow.pipeline.cache import Cache, Receipt
from proxflow.pipeline.journal import Journal
from proxflow.pipeline.lanes import Helper, Here, Lanes, OnWorker
from proxflow.pipeline.plan import Job, Plan
from proxflow.pipeline.resources import SIDE_BY_SIDE
from proxflow.pipeline.startup import loading

log = logging.getLogger("proxflow")


@dataclass
class Runner:
    plan: Plan
    cache: Cache
    journal: Journal
    cluster: ClusterConfig
    open_executor: Callable[[ClusterConfig], AbstractContextManager[Executor]]
    lanes: int = 1
    _whole: Lanes | None = None
    _beside: Lanes | None = None
    _open: ExitStack = field(default_factory=ExitStack)
    _starting: threading.Lock = field(default_factory=threading.Lock)
    _said: set[str] = field(default_factory=set)

    def run(self, job: Job) -> None:
        """A failure raises if it leaves no experiment standing, and is recorded otherwise."""
        with self.cache.dropping_damaged():
            self.cache.finish(job.entry, self._attempt(job))

    def close(self) -> None:
        """Stop the cluster, if one was started."""
        self._whole = self._beside = None
        self._open.pop_all().close()

    def _lanes_for(self, job: Job) -> Lanes:
        with self._starting:
            if self._whole is None or self._beside is None:
                self._whole, self._beside = self._start()
            return self._beside if job.stage in SIDE_BY_SIDE else self._whole

    def _start(self) -> tuple[Lanes, Lanes]:
        cluster, beside = self.cluster, None
        threads = cluster.kind == "local" and not cluster.options.get("processes")
        if self.lanes > 1 and threads:
            cluster, beside = self._start_helpers()
        with loading():
            # Pushed first, so that an interrupt also withdraws batch jobs that are still queued.
            executor = self._open.push(self.open_executor(cluster)).__enter__()
            import proxflow.pipeline.stages  # noqa: F401
        whole = Lanes([Here(self.plan, self.cache, executor)])
        if self.lanes > 1 and not threads:
            beside = Lanes([OnWorker(self.plan, self.cache, executor)] * self.lanes)
        return whole, beside or whole

    def _start_helpers(self) -> tuple[ClusterConfig, Lanes]:
        """This process is a lane too. Also gives the cluster that fits beside idle helpers."""
        config = self.cluster
        memory = auto_memory() if config.memory == "auto" else int(config.memory)
        cores = local_budget(None if config.workers == "auto" else config.workers, memory).slots
        budget = local_budget(max(cores // self.lanes, 1), memory // self.lanes)
        lanes = Lanes([Here(self.plan, self.cache, ThreadExecutor.within(budget))])
        for _ in range(self.lanes - 1):
            helper = Helper(self.plan, self.cache, budget)
            self._open.callback(helper.close)
            lanes.add_when_started(helper)
        left = memory - (self.lanes - 1) * LIBRARY_BYTES
        return config.model_copy(update={"memory": left}), lanes

    def _attempt(self, job: Job) -> Receipt:
        run = self.journal.run
        if inherited := self.cache.failure(job.entries):
            return Receipt(run, error=inherited)
        lanes, subject = self._lanes_for(job), self._subject(job)
        started, about = time.perf_counter(), {"stage": job.stage, "experiment": subject}
        prefix = f"{subject}: " if subject else ""
        self.cache.hold(self.plan.study.config.name, job.entries)
        self.cache.begin(job.entry)
        self.journal.show("start", **about)
        try:
            with progress.listening(lambda s: self.journal.write("batch", **about, **asdict(s))):
                made = lanes.run(job, self._say)
        except DamagedStoreError:
            raise
        except Exception as error:
            if self._whole is None or not self._others_stand(job):
                raise
            console.report(error, prefix=prefix)
            reason = console.explanation(error) or type(error).__name__
            self.journal.show("failure", **about, summary=reason)
            return Receipt(run, error=reason)
        seconds = time.perf_counter() - started
        log.info("%-11s %6.1f s  %s%s", job.stage, seconds, prefix, made.summary)
        self.journal.write("stage", **about, seconds=round(seconds, 3), summary=made.summary)
        earlier = filter(None, map(self.cache.receipt, job.entries[:-1]))
        uses = sorted({*job.entries[:-1], *made.uses}.union(*(each.uses for each in earlier)))
        return Receipt(run, seconds, made.fits_computed, uses, made.checksums)

    def _others_stand(self, job: Job) -> bool:
        lost = {experiment.id for experiment in self.plan.served_by(job)}
        others = (last for name, last in self.plan.outcomes.items() if name not in lost)
        return any(self.cache.failure(last.entries) is None for last in others)

    def _subject(self, job: Job) -> str:
        """Such as `ngrams=2`, the grid's values that all the job's experiments share."""
        first, *others = self.plan.served_by(job)
        if 1 + len(others) == len(self.plan.outcomes):
            return ""
        shared = {
            key: value
            for key, value in first.choices.items()
            if all(other.choices.get(key) == value for other in others)
        }
        return identifier(shared) if shared else ""

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.info("%s", message)

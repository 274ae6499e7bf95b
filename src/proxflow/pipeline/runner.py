"""Running the jobs of a plan, one at a time, on one executor."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field

from proxflow.config.grid import identifier
from proxflow.data.executor import Executor
from proxflow.data.machine import release_memory
from proxflow.errors import DamagedStoreError
from proxflow.pipeline import console, lock
from proxflow.pipeline.cache import Cache, Receipt
from proxflow.pipeline.plan import Job, Plan
from proxflow.pipeline.stages import STAGES
from proxflow.pipeline.work import Work

log = logging.getLogger("proxflow")


@dataclass
class Runner:
    plan: Plan
    cache: Cache
    open_executor: Callable[[], AbstractContextManager[Executor]]
    _executor: Executor | None = None
    _open: ExitStack = field(default_factory=ExitStack)
    _said: set[str] = field(default_factory=set)
    _handover: dict[str, object] = field(default_factory=dict)
    """By the entry of the last job."""

    def run(self, job: Job) -> None:
        """A failure raises if it leaves no experiment standing, and is recorded otherwise."""
        with self.cache.dropping_damaged():
            self.cache.finish(job.entry, self._attempt(job))

    def start(self) -> Executor:
        # Pushed first, so that an interrupt also withdraws batch jobs that are still queued.
        self._executor = self._open.push(self.open_executor()).__enter__()
        return self._executor

    def close(self) -> None:
        """Stop the cluster, if one was started."""
        self._executor = None
        self._handover.clear()
        self._open.pop_all().close()

    def _attempt(self, job: Job) -> Receipt:
        started, run = time.perf_counter(), lock.current_run(self.cache)
        if inherited := self.cache.failure(job.entries):
            return Receipt(run, error=inherited)
        work, subject = self._prepare(job), self._subject(job)
        try:
            made = STAGES[job.stage](work)
        except DamagedStoreError:
            raise
        except Exception as error:
            if self._executor is None or not self._others_stand(job):
                raise
            console.report(error, prefix=subject)
            return Receipt(run, error=console.explanation(error) or type(error).__name__)
        self._handover = {job.entry: made.handover}
        release_memory()
        seconds = time.perf_counter() - started
        log.info("%-11s %6.1f s  %s%s", job.stage, seconds, subject, made.summary)
        uses = [*job.entries[:-1], *work.uses]
        return Receipt(run, seconds, made.fits_computed, uses, made.checksums)

    def _prepare(self, job: Job) -> Work:
        executor = self._executor or self.start()
        self.cache.hold(self.plan.study.config.name, job.entries)
        self.cache.begin(job.entry)
        handed = next((left for by, left in self._handover.items() if by in job.entries), None)
        self._handover.clear()
        return Work(job, self.plan, self.cache, executor, self._say, handed)

    def _others_stand(self, job: Job) -> bool:
        lost = {experiment.id for experiment in self.plan.served_by(job)}
        others = (last for name, last in self.plan.outcomes.items() if name not in lost)
        return any(self.cache.failure(last.entries) is None for last in others)

    def _subject(self, job: Job) -> str:
        """Such as `ngrams=2: `, the grid's values that all the job's experiments share."""
        first, *others = self.plan.served_by(job)
        if 1 + len(others) == len(self.plan.outcomes):
            return ""
        shared = {
            key: value
            for key, value in first.choices.items()
            if all(other.choices.get(key) == value for other in others)
        }
        return f"{identifier(shared)}: " if shared else ""

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.info("%s", message)

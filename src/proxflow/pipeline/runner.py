"""Running the jobs of a plan, one at a time, on one executor."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field

from proxflow.data.executor import Executor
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

    def run(self, job: Job) -> None:
        """A failure raises if it leaves no experiment standing, and is recorded otherwise."""
        try:
            self.cache.finish(job.entry, self._attempt(job))
        except DamagedStoreError as damage:
            raise self.cache.drop_damaged(damage) from None

    def close(self) -> None:
        """Stop the cluster, if one was started."""
        self._executor = None
        self._open.pop_all().close()

    def _attempt(self, job: Job) -> Receipt:
        started, run = time.perf_counter(), lock.current_run(self.cache)
        if inherited := self.cache.failure(job.entries):
            return Receipt(run, error=inherited)
        executor = self._executor or self._start()
        self.cache.begin(job.entry)
        try:
            made = STAGES[job.stage](Work(job, self.plan, self.cache, executor, self._say))
        except DamagedStoreError:
            raise
        except Exception as error:
            if self._executor is None or not self._others_stand(job):
                raise
            console.report(error, prefix=f"{self._subject(job)}: ")
            return Receipt(run, error=console.explanation(error) or type(error).__name__)
        seconds = time.perf_counter() - started
        subject = f"{self._subject(job)}: " if self._subject(job) else ""
        log.info("%-11s %6.1f s  %s%s", job.stage, seconds, subject, made.summary)
        uses = [*job.entries[:-1], *made.uses]
        return Receipt(run, seconds, made.fits_computed, uses, made.checksums)

    def _start(self) -> Executor:
        # Pushed first, so that an interrupt also withdraws batch jobs that are still queued.
        self._executor = self._open.push(self.open_executor()).__enter__()
        return self._executor

    def _others_stand(self, job: Job) -> bool:
        lost = {experiment.id for experiment in self.plan.served_by(job)}
        others = (last for name, last in self.plan.outcomes.items() if name not in lost)
        return any(self.cache.failure(last.entries) is None for last in others)

    def _subject(self, job: Job) -> str:
        """The experiments that a job serves; nothing where it serves them all."""
        first, *more = self.plan.served_by(job)
        if 1 + len(more) == len(self.plan.outcomes):
            return ""
        return f"{first.id} and {len(more)} more" if more else first.id

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.info("%s", message)

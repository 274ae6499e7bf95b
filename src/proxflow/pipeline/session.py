"""All that the Snakefile calls. One session serves one Snakemake process.

Planning loads nothing heavy, so that a run with nothing to do costs little more than Snakemake.
"""

import atexit
import logging
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import BaseFileLock

from proxflow.config.study import load_study, study_of
from proxflow.errors import ProxflowError
from proxflow.pipeline import console, lock
from proxflow.pipeline.cache import Cache
from proxflow.pipeline.host import Host
from proxflow.pipeline.inputs import survey
from proxflow.pipeline.interrupts import Interrupts
from proxflow.pipeline.manifest import SUMMARY
from proxflow.pipeline.plan import Job, Plan, plan_jobs
from proxflow.pipeline.publication import Publication, result_names
from proxflow.pipeline.startup import loading

if TYPE_CHECKING:
    from proxflow.pipeline.runner import Runner

log = logging.getLogger("proxflow")


class Session:
    def __init__(self, host: Host, module_settings: Mapping[str, Any], example: Path) -> None:
        self.host = host
        console.speak(host.log_level)
        with self._explained():
            if host.cores < 1:  # Snakemake would wait for a free core for ever.
                raise ProxflowError("--cores must be at least 1, or `all`.")
            if host.is_module:
                self.study = study_of(module_settings)
            else:
                self.study = load_study(host.config_files or [example], host.overrides)
        # Snakemake puts a module's `prefix` before relative paths, where our jobs would not look.
        self.cache = Cache(Path("results").absolute() if host.is_module else Path("results"))
        self.publication = Publication(self.cache.results / self.study.config.name)
        self._lock: BaseFileLock | None = None
        self._runner: Runner | None = None
        self._one_job = threading.Lock()
        self.interrupts = Interrupts(host, self.stop_cluster)
        if not host.is_main_process:
            self.start()
        elif host.is_module:  # It has no `onstart` of its own.
            self._load_extra()

    def start(self) -> None:
        """What only the main thread can do, before any job runs."""
        self.interrupts.catch()
        self._load_extra()

    @cached_property
    def plan(self) -> Plan:
        """Made on first use: only then has Snakemake decided whether it will run any job."""
        with self._explained(), self.interrupts.while_planning():
            starting = self.host.executes and self.host.is_main_process and self._lock is None
            if starting:
                self._lock = lock.acquire(self.cache)
                atexit.register(self.close)
                self._settle()
            data, memory = self.study.config.data, Path(".snakemake/proxflow").absolute()
            plan = plan_jobs(self.study, survey(data.path, memory), survey(data.test, memory))
            if self.host.is_main_process:
                self.publication.check_replaceable(result_names(self.study), plan.local_files)
            if starting and self.host.forces_fits:
                self.cache.forget_fits(self.study.config.name, plan.jobs)
            return plan

    def check_outputs(self) -> None:
        """Snakemake deletes a job's outputs by their names, so no job may be planned over a file
        of the user's. A module must know that before its data, and so its plan, exists."""
        with self._explained():
            if self.host.is_main_process and "plan" not in vars(self):
                self.publication.check_replaceable(result_names(self.study))

    def receipt(self, stage: str) -> str:
        """The output pattern of a stage's rule."""
        return str(self.cache.receipt_path(f"{stage}/{{key}}"))

    def inputs(self, stage: str, key: str) -> dict[str, str]:
        jobs = self._job(stage, key).inputs
        return {name: str(self.cache.receipt_path(job.entry)) for name, job in jobs.items()}

    def outcomes(self) -> list[str]:
        return [str(self.cache.receipt_path(job.entry)) for job in self.plan.outcomes.values()]

    def stamp(self, key: str | None = None) -> str:
        return str(self.publication.stamp(key or self.plan.key))

    def result(self, file: str) -> str:
        return str(self.publication.folder / file)

    def local_data(self) -> list[str]:
        """The data files that a rule of a surrounding workflow could make."""
        data = self.study.config.data
        paths = (*data.path, *data.test)
        return [path for path in paths if "://" not in path and not set(path) & set("*?[{}")]

    def run(self, stage: str, key: str, threads: int) -> None:
        with self._one_job, self._explained():
            self.host.cancel_timers()
            if self._runner is None:
                with loading():
                    self._runner = self._new_runner(threads)
                    self._runner.start()
            self._runner.run(self._job(stage, key))
            if not self.host.is_main_process:
                self.stop_cluster()

    def publish(self) -> None:
        from proxflow.pipeline.publishing import publish

        with self._explained():
            self.stop_cluster()
            publish(self.plan, self.cache, self.publication)

    def report(self) -> None:
        from proxflow.report import write_report
        from proxflow.results import closing_summary, record_seconds
        from proxflow.results.documents import Summary

        folder, started = self.publication.folder, time.perf_counter()
        with self._explained():
            with self.publication.amending([*self.publication.pages(), SUMMARY]):
                write_report(folder)
                record_seconds(folder, {"report": time.perf_counter() - started})
            if log.isEnabledFor(logging.INFO):
                log.info("\n%s", closing_summary(folder))
            else:
                for warning in Summary.read(folder).warnings:
                    log.warning("%s", warning)

    def conclude(self) -> None:
        """A grid that lost experiments has its results, and still ends with an error."""
        self.stop_cluster()
        self.host.cancel_timers()
        with self._explained():
            if failed := self.publication.manifest().failed:
                raise ProxflowError(
                    f"{len(failed)} of {len(self.study.experiments)} experiments failed. "
                    f"{self.result('leaderboard.csv')} gives the reasons, and ranks the others."
                )

    def stop_cluster(self) -> None:
        if self._runner is not None:
            self._runner.close()

    def close(self) -> None:
        self.stop_cluster()
        if self._lock is not None:
            self._settle()
            self._lock.release()
            self._lock = None

    def _load_extra(self) -> None:
        if (kind := self.study.config.cluster.kind) != "local":
            from proxflow.cluster import load_extra

            with self._explained():
                load_extra(kind)

    def _settle(self) -> None:
        self.cache.forget_failures()
        self.publication.withdraw_if_incomplete()

    def _job(self, stage: str, key: str) -> Job:
        jobs = self.plan.jobs
        with self._explained():
            if f"{stage}/{key}" not in jobs:
                raise ProxflowError("The config or the data changed during the run. Run again.")
        return jobs[f"{stage}/{key}"]

    def _new_runner(self, threads: int) -> "Runner":
        from proxflow.cluster import open_executor
        from proxflow.data.machine import this_machine
        from proxflow.pipeline.runner import Runner

        config = self.study.config.cluster
        if config.kind == "local" and config.workers == "auto" and threads < this_machine().cores:
            config = config.model_copy(update={"workers": threads})
        return Runner(self.plan, self.cache, partial(open_executor, config, self.cache.root))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Say what went wrong in our own words, in place of Snakemake's account of it."""
        try:
            yield
        except Exception as error:
            if not self.host.muted:
                console.report(error)
            self.host.mute()
            raise

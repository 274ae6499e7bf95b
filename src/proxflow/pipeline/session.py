"""All that the Snakefile calls. One session serves one Snakemake process, or one module of it.

Planning loads nothing heavy, so that a run with nothing to do costs little more than Snakemake.
"""

import atexit
import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import BaseFileLock, FileLock

from proxflow.config import ClusterConfig
from proxflow.config.study import load_study, study_of
from proxflow.data.executor import Executor
from proxflow.errors import ProxflowError
from proxflow.pipeline import console, lock
from proxflow.pipeline.cache import FITS, Cache
from proxflow.pipeline.host import Host
from proxflow.pipeline.inputs import survey
from proxflow.pipeline.interrupts import Interrupts
from proxflow.pipeline.journal import JOURNAL, Journal
from proxflow.pipeline.paths import NOTES, Paths
from proxflow.pipeline.plan import Job, Plan, plan_jobs
from proxflow.pipeline.publication import Publication, result_names
from proxflow.pipeline.resources import Resources

if TYPE_CHECKING:
    from proxflow.pipeline.runner import Runner

log = logging.getLogger("proxflow")


class Session:
    def __init__(self, host: Host, module_settings: Mapping[str, Any], example: Path) -> None:
        self.host = host
        console.speak(host.log_level)
        with self._explained():
            if host.cores is not None and host.cores < 1:  # Snakemake would wait for ever.
                raise ProxflowError("--cores must be at least 1, or `all`.")
            if host.is_module:
                self.study = study_of(module_settings)
            else:
                self.study = load_study(host.config_files or [example], host.overrides)
        self.cache = Cache(Path("results"))
        self.publication = Publication(self.cache.results / self.study.config.name)
        self.paths = Paths(self.cache, self.publication, host.is_module)
        self.rule_names: dict[str, str] = {}
        """By stage. A surrounding workflow may rename them."""
        self._lock: BaseFileLock | None = None
        self._runner: Runner | None = None
        self._making_runner = threading.Lock()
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
            atexit.register(self.close)
            if starting:
                self._lock = lock.acquire(self.cache)
                self._settle()
            data, memory = self.study.config.data, NOTES.absolute()
            train, test = survey(data.training_files, memory), survey(data.test_files, memory)
            plan = plan_jobs(self.study, train, test)
            if self.host.is_main_process:
                self.publication.check_replaceable(result_names(self.study), plan.local_files)
            if starting:
                self._forget_forced(plan)
            return plan

    @cached_property
    def resources(self) -> Resources:
        host = self.host
        shared = host.is_main_process and host.runs_jobs_here
        return Resources(self.plan, host.cores, host.submits_jobs, shared)

    def check_outputs(self) -> None:
        """Snakemake deletes a job's outputs by their names, so no job may be planned over a file
        of the user's. A module must know that before its data, and so its plan, exists."""
        with self._explained():
            if self.host.is_main_process and "plan" not in vars(self):
                self.publication.check_replaceable(result_names(self.study))

    def check_model_folder(self) -> None:
        """`--delete-all-output` deletes a declared folder with all that is in it."""
        with self._explained():
            if not self.host.schedules:
                self.publication.check_all_ours("model")

    def inputs(self, stage: str, key: str) -> dict[str, str]:
        jobs = self._job(stage, key).inputs
        return {name: self.paths.done(job.stage, job.key) for name, job in jobs.items()}

    def outcomes(self) -> list[str]:
        return [self.paths.done(job.stage, job.key) for job in self.plan.outcomes.values()]

    def run(self, stage: str, key: str, threads: int, mem_mb: int, logs: list[str]) -> None:
        with console.copied_to(logs), self._explained():
            job = self._job(stage, key)
            with self._alone_with(job):
                if self.cache.receipt(job.entry) is None:  # Another module may have made it.
                    self._the_runner(self.resources.cluster(stage, threads, mem_mb)).run(job)
            Path(self.paths.done(stage, key)).touch()
            if not self.host.is_main_process:
                self.stop_cluster()

    def rank(self, logs: list[str]) -> None:
        from proxflow.pipeline.publishing import assemble

        with console.copied_to(logs), self._explained():
            self.stop_cluster()
            assemble(self.plan, self.cache, self.publication, self._journal)

    def report(self, logs: list[str]) -> None:
        from proxflow.pipeline.publishing import publish
        from proxflow.report import write_report
        from proxflow.results import closing_summary
        from proxflow.results.documents import Summary

        folder = self.publication.folder
        with console.copied_to(logs), self._explained():
            publish(self.plan, self.cache, self.publication, self._journal, write_report)
            if log.isEnabledFor(logging.INFO):
                log.info("\n%s", closing_summary(folder))
            else:
                for warning in Summary.read(folder).warnings:
                    log.warning("%s", warning)

    def conclude(self) -> None:
        """A grid that lost experiments has its results, and still ends with an error."""
        self.stop_cluster()
        with self._explained():
            if failed := self.publication.manifest().failed:
                raise ProxflowError(
                    f"{len(failed)} of {len(self.study.experiments)} experiments failed. "
                    f"{self.paths.result('leaderboard.csv')} gives the reasons, and ranks the "
                    "others."
                )

    def stop_cluster(self) -> None:
        if self._runner is not None:
            self._runner.close()

    def close(self) -> None:
        self.stop_cluster()
        if self.host.idled_in_silence and self.publication.stamp(self.plan.key).exists():
            log.info("Nothing to be done: %s/ is up to date.", self.publication.folder)
        if self._lock is not None:
            self._settle()
            self._lock.release()
            self._lock = None

    @cached_property
    def _journal(self) -> Journal:
        return Journal(self.publication.folder / JOURNAL, lock.current_run(self.cache))

    def _load_extra(self) -> None:
        if (kind := self.study.config.cluster.kind) != "local":
            from proxflow.cluster import load_extra

            with self._explained():
                load_extra(kind)

    def _settle(self) -> None:
        self.cache.forget_failures()
        self.publication.withdraw_if_incomplete()

    def _forget_forced(self, plan: Plan) -> None:
        """Snakemake deletes only what a rule declares, and a job would find the rest."""
        # Latest first, since forgetting a stage takes the receipts of those that rest on it.
        for stage, rule in reversed(self.rule_names.items()):
            if self.host.forces(rule):
                entries = [job.entry for job in plan.jobs.values() if job.stage == stage]
                parts = FITS if stage == "fit" else stage
                self.cache.forget(entries, parts, self.study.config.name, self._journal.run)

    def _alone_with(self, job: Job) -> AbstractContextManager[object]:
        """Two modules may need the same entry at once."""
        if not self.host.is_module:
            return nullcontext()
        return FileLock(NOTES / "locks" / f"{job.key}-{self._journal.run}")

    def _job(self, stage: str, key: str) -> Job:
        jobs = self.plan.jobs
        with self._explained():
            if f"{stage}/{key}" not in jobs:
                raise ProxflowError("The config or the data changed during the run. Run again.")
        return jobs[f"{stage}/{key}"]

    def _the_runner(self, cluster: ClusterConfig) -> "Runner":
        from proxflow.pipeline.runner import Runner

        with self._making_runner:
            if self._runner is None:
                parts = (self.plan, self.cache, self._journal, cluster, self._open_executor)
                self._runner = Runner(*parts, self.resources.lanes)
            return self._runner

    def _open_executor(self, config: ClusterConfig) -> AbstractContextManager[Executor]:
        from proxflow.cluster import Board, open_executor

        board = Board()
        self._journal.watch = board.show
        return open_executor(config, self.cache.root, board)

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

"""The Snakemake process that has loaded the rules: how it was called, and what it prints.

Of the `workflow` object, only the settings of `snakemake.api` are read, and what Snakemake
promises to its executor plugins.
"""

import logging
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_PREAMBLE = ("Assuming unrestricted", "Workflow has started", "Building DAG")
_NOTHING_TO_DO = "Nothing to be done"


class Host:
    """Built from the `workflow` and `logger` that every Snakefile is given."""

    def __init__(self, workflow: Any, logger: logging.Logger, *, is_module: bool) -> None:
        self._workflow = workflow
        self.is_module = is_module
        self.muted = False
        self._jobs_listed = False
        if not is_module and not workflow.output_settings.verbose:
            for handler in logger.handlers:
                if isinstance(handler, logging.StreamHandler):
                    handler.addFilter(self._worth_showing)

    @property
    def config_files(self) -> list[Path]:
        """Read again by us, since Snakemake's YAML 1.1 takes `1e-3` for text and `007` for 7."""
        here = Path.cwd()
        files = map(Path, self._workflow.config_settings.configfiles)
        return [file.relative_to(here) if file.is_relative_to(here) else file for file in files]

    @property
    def overrides(self) -> Mapping[str, Any]:
        """From `--config`."""
        return dict(self._workflow.config_settings.config)

    @property
    def is_main_process(self) -> bool:
        return bool(self._workflow.workflow_settings.exec_mode.name == "DEFAULT")

    @property
    def executes(self) -> bool:
        """False for a dry run, `--dag` and their kin. Known only once the rules are loaded."""
        executor = self._executor
        return executor is not None and not (executor.dryrun_exec or executor.touch_exec)

    @property
    def runs_jobs_here(self) -> bool:
        if not self.is_main_process:
            return True
        local = self._executor is None or self._executor.local_exec
        return bool(local and self._workflow.execution_settings.use_threads)

    @property
    def forces_fits(self) -> bool:
        """By `--forceall` or `--forcerun fit`. A module's rules may have a prefix."""
        asked = self._workflow.dag_settings
        return bool(asked.forceall) or any(str(rule).endswith("fit") for rule in asked.forcerun)

    @property
    def cores(self) -> int:
        cores = self._workflow.resource_settings.cores
        return 1 if cores is None else int(cores)

    @property
    def log_level(self) -> int:
        settings = self._workflow.output_settings
        if settings.verbose:
            return logging.DEBUG
        quiet = {choice.name for choice in settings.quiet or ()}
        silent = "ALL" in quiet or (self.is_main_process and "PROGRESS" in quiet)
        return logging.WARNING if silent else logging.INFO

    def cancel_timers(self) -> None:
        """Snakemake's scheduler sets a timer whenever it wakes, so each job adds one wake-up a
        second for the rest of the run, and the last delays the exit. A job's end also wakes it."""
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer) and "JobScheduler" in repr(thread.function):
                thread.cancel()

    def mute(self) -> None:
        self.muted = True

    @property
    def _executor(self) -> Any:
        """The executor's `CommonSettings`, or None while there is no executor."""
        plugin = self._workflow.executor_plugin
        return None if plugin is None else plugin.common_settings

    def _worth_showing(self, record: logging.LogRecord) -> bool:
        """Our own lines replace Snakemake's account of each local job, and a dry run only counts
        its jobs. `--verbose` has everything."""
        if self.muted:
            return False
        message, executor = str(record.msg), self._executor
        if record.levelno >= logging.WARNING or message.startswith(_NOTHING_TO_DO):
            return True
        if executor is None or not executor.local_exec:
            return not message.startswith(_PREAMBLE)
        if executor.dryrun_exec and getattr(record, "event", None) == "run_info":
            repeated, self._jobs_listed = self._jobs_listed, True
            return not repeated
        return False

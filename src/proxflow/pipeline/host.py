"""The Snakemake process that has loaded the rules: how it was called, and what it prints.

Of the `workflow` object, only the settings of `snakemake.api` are read, and what Snakemake
promises to its executor and logger plugins.
"""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from snakemake_interface_logger_plugins.common import LogEvent


class Host:
    """Built from the `workflow` and `logger` that every Snakefile is given."""

    def __init__(self, workflow: Any, logger: logging.Logger, *, is_module: bool) -> None:
        self._workflow = workflow
        self.is_module = is_module
        self.muted = False
        self._jobs_listed = False
        self._filtered = not is_module and not workflow.output_settings.verbose
        if self._filtered:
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
        return self._mode == "DEFAULT"

    @property
    def executes(self) -> bool:
        """False for a dry run, `--dag` and their kin. Known only once the rules are loaded."""
        executor = self._executor
        return executor is not None and not (executor.dryrun_exec or executor.touch_exec)

    @property
    def schedules(self) -> bool:
        """Also true for a dry run, but not for `--dag` or `--delete-all-output`."""
        return self._executor is not None

    @property
    def submits_jobs(self) -> bool:
        """To a batch system or a cloud. Also true within such a job."""
        return self._mode == "REMOTE" or not (self._executor is None or self._executor.local_exec)

    @property
    def runs_jobs_here(self) -> bool:
        if not self.is_main_process:
            return True
        return bool(not self.submits_jobs and self._workflow.execution_settings.use_threads)

    def forces(self, rule: str) -> bool:
        """By `--forceall`, or by `--forcerun` with this name."""
        asked = self._workflow.dag_settings
        return bool(asked.forceall) or rule in map(str, asked.forcerun)

    @property
    def cores(self) -> int | None:
        """None where jobs are submitted with no limit."""
        cores = self._workflow.resource_settings.cores
        return None if cores is None else int(cores)

    @property
    def log_level(self) -> int:
        settings = self._workflow.output_settings
        if settings.verbose:
            return logging.DEBUG
        quiet = {choice.name for choice in settings.quiet or ()}
        silent = "ALL" in quiet or (self.is_main_process and "PROGRESS" in quiet)
        return logging.WARNING if silent else logging.INFO

    @property
    def idled_in_silence(self) -> bool:
        """Snakemake has found no job to run, and we have kept it from saying so."""
        ours = self._filtered and self.is_main_process and self.schedules and not self.submits_jobs
        return ours and not (self._jobs_listed or self.muted)

    def mute(self) -> None:
        self.muted = True

    @property
    def _mode(self) -> str:
        return str(self._workflow.workflow_settings.exec_mode.name)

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
        if record.levelno >= logging.WARNING or self.submits_jobs:
            return True
        if getattr(record, "event", None) == LogEvent.RUN_INFO and hasattr(record, "stats"):
            repeated, self._jobs_listed = self._jobs_listed, True
            return not (repeated or self.executes)
        return False

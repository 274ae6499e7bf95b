"""The Snakemake process that has loaded the rules: how it was called, and what it prints."""

import logging
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_PREAMBLE = ("Assuming unrestricted", "Workflow has started", "Building DAG")


class Host:
    """Built from the `workflow` and `logger` that every Snakefile is given."""

    def __init__(self, workflow: Any, logger: logging.Logger, *, is_module: bool) -> None:
        self._workflow = workflow
        self.is_module = is_module
        self.muted = False
        if not is_module and not workflow.output_settings.verbose:
            for handler in logger.handlers:
                if isinstance(handler, logging.StreamHandler):
                    handler.addFilter(self._worth_showing)

    @property
    def config_files(self) -> list[Path]:
        """Read again by us, since Snakemake's YAML 1.1 takes `1e-3` for text and `007` for 7."""
        here = Path.cwd()
        files = map(Path, self._workflow.configfiles)
        return [file.relative_to(here) if file.is_relative_to(here) else file for file in files]

    @property
    def overrides(self) -> Mapping[str, Any]:
        """From `--config`."""
        return dict(self._workflow.config_settings.config)

    @property
    def is_main_process(self) -> bool:
        return bool(self._workflow.is_main_process)

    @property
    def executes(self) -> bool:
        """False for a dry run, `--dag` and their kin. Known only once the rules are loaded."""
        return self._workflow.executor_plugin is not None and not self._workflow.dryrun

    @property
    def runs_jobs_here(self) -> bool:
        if not self.is_main_process:
            return True
        return bool(self._workflow.local_exec and self._workflow.execution_settings.use_threads)

    @property
    def cores(self) -> int:
        return int(self._workflow.resource_settings.cores or 1)

    @property
    def log_level(self) -> int:
        settings = self._workflow.output_settings
        if settings.verbose:
            return logging.DEBUG
        quiet = {choice.name for choice in settings.quiet or ()}
        silent = "ALL" in quiet or (self.is_main_process and "PROGRESS" in quiet)
        return logging.WARNING if silent else logging.INFO

    def cancel_timers(self) -> None:
        """The scheduler's last wake-up call would keep the process alive for another second."""
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.cancel()

    def mute(self) -> None:
        self.muted = True

    def _worth_showing(self, record: logging.LogRecord) -> bool:
        """Our own lines replace Snakemake's account of each local job. `--verbose` has both."""
        if self.muted:
            return False
        if record.levelno >= logging.WARNING:
            return True
        message = str(record.msg)
        if self.executes and self._workflow.local_exec:
            return message.startswith("Nothing to be done")
        return not message.startswith(_PREAMBLE)

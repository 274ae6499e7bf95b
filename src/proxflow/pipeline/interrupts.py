"""Ctrl-C within seconds. Snakemake itself would wait for the running job, which may take hours."""

import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from proxflow.pipeline.host import Host

CLOSING_SECONDS = 10.0


@dataclass(frozen=True)
class Interrupts:
    host: Host
    stop_cluster: Callable[[], None]

    def catch(self) -> None:
        """Where jobs run elsewhere, it is Snakemake that has to cancel them."""
        if self.host.runs_jobs_here and _on_main_thread():
            signal.signal(signal.SIGINT, self._end)
            if not self.host.is_module:
                signal.signal(signal.SIGTERM, self._end)

    @contextmanager
    def while_planning(self) -> Iterator[None]:
        """Planning may wait for the lock or read large files, inside Snakemake's event loop."""
        if not _on_main_thread():
            yield
            return
        before = signal.signal(signal.SIGINT, self._end)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, before)
        if self.host.executes:
            self.catch()

    def _end(self, number: int, frame: object) -> None:
        """Everything is published by rename, so only the cluster needs an orderly end."""
        signal.signal(number, signal.SIG_DFL)
        self.host.mute()
        logging.getLogger("proxflow").disabled = True
        os.write(2, b"\nInterrupted. The same command resumes from here.\n")
        closing = threading.Thread(target=self.stop_cluster, daemon=True)
        closing.start()
        closing.join(CLOSING_SECONDS)
        if self.host.is_module:
            raise KeyboardInterrupt  # The surrounding workflow has its own jobs to end.
        os._exit(128 + number)


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()

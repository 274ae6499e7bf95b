"""What a command says on standard error."""

import errno
import logging
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from proxflow.errors import ProxflowError, redact
from proxflow.progress import above_bars, show_progress

log = logging.getLogger("proxflow")


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = f"{record.levelname.capitalize()}: " if record.levelno >= logging.WARNING else ""
        with above_bars():
            print(label + redact(self.format(record)), file=sys.stderr, flush=True)


_terminal = _Terminal()


def speak(level: int = logging.INFO) -> None:
    log.setLevel(level)
    log.addHandler(_terminal)
    log.propagate = False
    if level <= logging.INFO:
        show_progress()


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


@contextmanager
def copied_to(files: Sequence[str]) -> Iterator[None]:
    """What this thread says also goes to a job's log files."""
    thread, handlers = threading.get_ident(), [logging.FileHandler(f, "w", "utf-8") for f in files]
    for handler in handlers:
        handler.setFormatter(_Redacting("%(asctime)s %(levelname)s %(message)s"))
        handler.addFilter(lambda record: record.thread == thread)
        log.addHandler(handler)
    try:
        yield
    finally:
        for handler in handlers:
            log.removeHandler(handler)
            handler.close()


def explanation(error: BaseException) -> str | None:
    """A few lines for what the user can put right; None for a fault of ours."""
    if isinstance(error, ProxflowError):
        return redact(str(error))
    if isinstance(error, MemoryError):
        return "Out of memory. Set cluster.memory to what this machine can spare."
    if not isinstance(error, OSError):
        return None
    place = f"{error.filename}: " if error.filename else ""
    remedy = ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        remedy = " Free some space (`proxflow cache prune` may help), then run again."
    return redact(f"{place}{error.strerror or error}.{remedy}")


def report(error: BaseException, prefix: str = "") -> None:
    """Only a fault of ours gets a traceback."""
    if message := explanation(error):
        log.error("%s%s", prefix, message)
    else:
        log.error("%sproxflow failed unexpectedly.", prefix, exc_info=error)

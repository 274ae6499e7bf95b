"""One run at a time in a results folder. The system frees the lock when its holder dies."""

import logging
import os
import uuid
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from proxflow.errors import ProxflowError
from proxflow.pipeline.cache import Cache

TIMEOUT_VARIABLE = "PROXFLOW_LOCK_TIMEOUT"
DEFAULT_TIMEOUT = 600.0

log = logging.getLogger("proxflow")


def acquire(cache: Cache) -> BaseFileLock:
    """Start a run. One process may do so twice, as a workflow with two modules does."""
    cache.create()
    lock = FileLock(cache.root.resolve() / "lock", thread_local=False, is_singleton=True)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        _wait(lock, cache)
    if lock.lock_counter == 1:
        (cache.root / "run").write_text(uuid.uuid4().hex)
    return lock


def current_run(cache: Cache) -> str:
    """Names the run that holds the lock, also to jobs in other processes."""
    with suppress(FileNotFoundError):
        return (cache.root / "run").read_text()
    return ""


def _wait(lock: BaseFileLock, cache: Cache) -> None:
    try:
        seconds = max(0.0, float(os.environ.get(TIMEOUT_VARIABLE, DEFAULT_TIMEOUT)))
    except ValueError:
        raise ProxflowError(f"{TIMEOUT_VARIABLE} must be a number of seconds.") from None
    # Without `flock`, the file itself is the lock, and only its holder's machine sees it die.
    stale = f"If no run is active on any machine, one was killed: delete {lock.lock_file}."
    waiting = f"Another run is using {cache.results}/. Waiting up to {seconds:g} s for it."
    log.warning("%s", f"{waiting} {stale}" if _is_marker(lock) else waiting)
    try:
        lock.acquire(timeout=seconds)
    except Timeout:
        raise ProxflowError(
            f"Another run is still using {cache.results}/. Try again when it has ended, run from "
            f"another folder, or set {TIMEOUT_VARIABLE} to wait longer.\n{stale}"
        ) from None


def _is_marker(lock: BaseFileLock) -> bool:
    with suppress(OSError):
        return Path(lock.lock_file).stat().st_size > 0
    return False

"""Run a command while watching its time and memory. Needs Linux."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from pathlib import Path

import psutil

_ANONYMOUS_KB = re.compile(r"Pss_Anon:\s+(\d+)")
_SAMPLING_SHARE = 0.01


class CommandError(Exception):
    pass


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_bytes: int
    timed_out: bool
    output: str


def watch(
    command: Sequence[object],
    folder: Path,
    timeout: float = inf,
    starts_with: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Usage:
    """`timeout` counts from when the command makes the file `starts_with`, if one is named."""
    log = folder / "output.log"
    with log.open("wb") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            [str(word) for word in command],
            cwd=folder,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        peak = _follow(process, timeout, starts_with)
        seconds, status = time.perf_counter() - started, process.poll()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    text = log.read_text(errors="replace")
    if status:
        raise CommandError(f"exit status {status}\n{text[-2000:]}")
    return Usage(seconds, peak, status is None, text)


def _follow(process: subprocess.Popen[bytes], timeout: float, starts_with: Path | None) -> int:
    """The peak memory, once the process has ended or its time is up."""
    peak, deadline = 0, inf
    while process.poll() is None and (now := time.perf_counter()) < deadline:
        if deadline == inf and (starts_with is None or starts_with.exists()):
            deadline = now + timeout
        cost = time.thread_time()
        peak = max(peak, _anonymous_bytes(process.pid))
        pause = max((time.thread_time() - cost) / _SAMPLING_SHARE, 0.05)
        with suppress(subprocess.TimeoutExpired):
            process.wait(min(pause, deadline - now))
    return peak


def _anonymous_bytes(pid: int) -> int:
    """Of a process tree. Pages that forked workers share count once, and mapped files never."""
    kilobytes = 0
    for member in (pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))):
        with suppress(OSError):  # It has just ended.
            rollup = Path(f"/proc/{member}/smaps_rollup").read_text()
            kilobytes += sum(map(int, _ANONYMOUS_KB.findall(rollup)))
    return 1024 * kilobytes

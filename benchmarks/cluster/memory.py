"""Fit a workload at two scales under one `cluster.memory`, and watch the whole process tree.

Fails if anonymous memory ever exceeds the budget, or if the time per row grows too much.
TMPDIR says where the data goes.
"""

import argparse
import os
import re
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from harness import Run, require, workload
from pydantic import ByteSize, TypeAdapter

SAMPLE_SECONDS = 0.02
EVICT_SECONDS = 0.05
DISK_MARGIN = 1.2


def anonymous_bytes(process: psutil.Process) -> int:
    with suppress(OSError):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return sum(int(size) for size in re.findall(r"RssAnon:\s+(\d+)", status)) * 1024
    return 0


def evict(folder: Path) -> None:
    """`os.walk` passes over folders that the run renames meanwhile; `rglob` would raise."""
    files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    for chunk in (file for file in files if file.name.startswith("c.0")):
        with suppress(OSError), chunk.open("rb") as opened:
            os.fdatasync(opened.fileno())
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def watch(run: Run, cold: bool) -> tuple[float, int, int]:
    """Complete the run. Gives its seconds, its peak, and the bytes that it read from disk."""
    start, peak, read = time.monotonic(), 0, 0
    with run.start() as process:
        root = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(map(anonymous_bytes, [root, *root.children(recursive=True)])))
                read = root.io_counters().read_bytes
            if cold:
                evict(run.folder)
            time.sleep(EVICT_SECONDS if cold else SAMPLE_SECONDS)
        run.finish(process)
    return time.monotonic() - start, peak, read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload")
    parser.add_argument("--scales", type=float, nargs=2, default=[4, 100])
    parser.add_argument("--memory", default="2GB")
    parser.add_argument("--slowdown", type=float, default=1.5, help="the most, per row")
    parser.add_argument("--cold", action="store_true", help="keep the store out of the page cache")
    arguments = parser.parse_args()
    budget = TypeAdapter(ByteSize).validate_python(arguments.memory)
    if arguments.cold:
        os.environ["PROXFLOW_MAPPED_BYTES"] = "0"  # The kernel does not evict mapped pages for us.
    per_row, disk_per_scale = [], 0.0
    for scale in arguments.scales:
        with tempfile.TemporaryDirectory() as scratch:
            folder, needed = Path(scratch), disk_per_scale * scale * DISK_MARGIN
            require(
                shutil.disk_usage(folder).free > needed, f"Needs {needed / 1e9:.0f} GB of disk."
            )
            settings = workload(arguments.workload, scale, folder / "data")
            run = Run(folder / "run", settings, memory=arguments.memory)
            seconds, peak, read = watch(run, arguments.cold)
            disk_per_scale = sum(file.stat().st_size for file in folder.rglob("*")) / scale
            summary, fits = run.summary, len(run.objectives())
        per_row.append(seconds / summary["rows"])
        print(
            f"scale {scale:g}: {summary['rows']} rows, {fits} fits, {summary['passes']} passes, "
            f"{seconds:.0f} s, peak {peak / 1e6:.0f} MB, {read / 1e9:.1f} GB read from disk; "
            f"seconds by rule: {summary['seconds']}",
            flush=True,
        )
        require(peak <= budget, f"The peak exceeds {arguments.memory}.")
    print(f"Time per row, large over small: {per_row[1] / per_row[0]:.2f}")
    require(per_row[1] <= arguments.slowdown * per_row[0], "The time per row grew too much.")


if __name__ == "__main__":
    main()

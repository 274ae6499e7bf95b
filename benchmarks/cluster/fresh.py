"""CPU time of a run on two fresh workers of this machine, by `kind: address`, against a local one.

The workers' time counts from when they have joined the scheduler.
"""

import argparse
import os
import socket
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil
from harness import Run, accepts, require, started, wait_until, workload

PRIVATE = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def cpu_of_run(run: Run) -> float:
    before = os.times()
    run.complete()
    return sum(os.times()[2:4]) - sum(before[2:4])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--ratio", type=float, default=1.5, help="the most that passes")
    arguments = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder, log = Path(scratch), Path(scratch, "dask.txt")
        settings = workload("clicks", arguments.scale, folder / "data")
        local = cpu_of_run(Run(folder / "local", settings, workers=2))

        def dask(role: str, *options: str) -> psutil.Process:
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *options, *PRIVATE]
            return psutil.Process(stack.enter_context(started(command, log)).pid)

        cluster = [dask("scheduler", "--port", str(port))]
        wait_until(lambda: accepts(port), "the scheduler")
        options = (address, "--nthreads", "1", "--no-nanny", "--memory-limit", "8GB")
        cluster += [dask("worker", *options) for _ in range(2)]
        wait_until(lambda: log.read_text().count("Registered to") == 2, "the workers")
        idle = [sum(process.cpu_times()[:2]) for process in cluster]
        run = Run(folder / "remote", settings, kind="address", address=address, workers=2)
        driver = cpu_of_run(run)
        scheduler, *workers = (
            sum(p.cpu_times()[:2]) - t for p, t in zip(cluster, idle, strict=True)
        )
    ratio = (driver + scheduler + sum(workers)) / local
    print(
        f"CPU seconds: local {local:.1f}; driver {driver:.1f}, scheduler {scheduler:.1f} and "
        f"workers {sum(workers):.1f}, which is {ratio:.2f} times as much."
    )
    require(ratio <= arguments.ratio, f"That is above {arguments.ratio}.")


if __name__ == "__main__":
    main()

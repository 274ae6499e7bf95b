"""A simulation of many machines: a real scheduler and real workers on loopback, whose tasks wait
for their chunks' measured time in place of computing. `serial.py` measures that time.

The coefficients and gradients really travel, so all the workers' traffic falls on this machine's
cores. The driver's arithmetic between passes is left out.
"""

import argparse
import asyncio
import operator
import socket
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from harness import accepts, require, started, wait_until
from overhead import Gradient, Piece

MEASURED_SCALE = 4
WORKERS_PER_PROCESS = 8
PRIVATE = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


async def serve(address: str) -> None:
    """Without Dask's monitors, which on a real cluster would have a core for each worker."""
    import dask
    from distributed import Worker

    from proxflow.cluster.launch import DASK_SETTINGS

    quiet = {"worker.profile.enabled": False, "admin.system-monitor.interval": "10s"}
    dask.config.set(DASK_SETTINGS | {f"distributed.{key}": value for key, value in quiet.items()})
    options = {"nthreads": 1, "memory_limit": "4GB", **PRIVATE}
    workers = [await Worker(address, **options) for _ in range(WORKERS_PER_PROCESS)]
    await workers[0].finished()


def efficiency(workers: int, arguments: argparse.Namespace, folder: Path) -> float:
    from proxflow.cluster import open_executor, roster
    from proxflow.config.settings import ClusterConfig

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, log = f"tcp://127.0.0.1:{port}", folder / "log.txt"
    scheduler = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--port", str(port)]
    scheduler += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    growth = arguments.scale / MEASURED_SCALE
    pieces = [Piece() for _ in range(round(arguments.chunks * growth))]
    alone = arguments.core_seconds * growth
    work = Gradient(np.ones(arguments.kilobytes * 125), alone / len(pieces))
    roster.GRACE_SECONDS = 300
    with ExitStack() as stack:
        stack.enter_context(started(scheduler, log))
        wait_until(lambda: accepts(port), "the scheduler")
        for _ in range(workers // WORKERS_PER_PROCESS):
            command = [sys.executable, __file__, "--serve", address]
            stack.enter_context(started(command, log))
        config = ClusterConfig(kind="address", address=address, workers=workers)
        executor = stack.enter_context(open_executor(config, folder))
        require(executor.budget.slots == workers, f"Workers are missing:\n{log.read_text()}")
        times = []
        for _ in range(1 + arguments.passes):
            start = time.perf_counter()
            total = executor.reduce("gradient", pieces, work, operator.add)
            times.append(time.perf_counter() - start)
            require((total == workers).all(), "The sum is wrong.")
    seconds = statistics.median(times[1:])
    print(
        f"{workers} workers: {seconds:.2f} s a pass, against {alone:.0f} s on one. "
        f"Efficiency {alone / workers / seconds:.0%}.",
        flush=True,
    )
    return alone / workers / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, nargs="+", default=[16, 64])
    parser.add_argument("--scale", type=float, default=1000, help="of clicks")
    parser.add_argument("--core-seconds", type=float, default=0.18, help="of a pass at scale 4")
    parser.add_argument("--chunks", type=int, default=23, help="at scale 4")
    parser.add_argument("--kilobytes", type=int, default=2000, help="each way, for each worker")
    parser.add_argument("--passes", type=int, default=5)
    parser.add_argument("--efficiency", type=float, default=0.8, help="the least that passes")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        asyncio.run(serve(arguments.serve))
        return
    with tempfile.TemporaryDirectory() as scratch:
        worst = min(efficiency(count, arguments, Path(scratch)) for count in arguments.workers)
    require(worst >= arguments.efficiency, f"That is below {arguments.efficiency:.0%}.")


if __name__ == "__main__":
    main()

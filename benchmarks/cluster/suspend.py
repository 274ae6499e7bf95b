"""Suspend a run for longer than Dask lets a worker be silent, and let it go on."""

import argparse
import os
import signal
import tempfile
import time
from pathlib import Path

from harness import Run, require, wait_until, workload


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ttl", type=int, default=2, help="seconds; Dask's own is 300")
    parser.add_argument("--scale", type=float, default=0.04)
    arguments = parser.parse_args()
    os.environ["DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL"] = f"{arguments.ttl}s"
    pause = arguments.ttl + 6  # Dask also waits for ten heartbeats.
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        settings = workload("clicks", arguments.scale, folder / "data")
        reference = Run(folder / "reference", settings).complete()
        for kind in ("threads", "processes"):
            run = Run(folder / kind, settings, options={"processes": kind == "processes"})
            with run.start() as process:
                wait_until(lambda run=run: "ingest" in run.finished(), "the ingest")
                os.killpg(process.pid, signal.SIGSTOP)
                require("aggregate" not in run.finished(), "The run was over too soon.")
                time.sleep(pause)
                os.killpg(process.pid, signal.SIGCONT)
                wait_until(lambda: process.poll() is not None, "the run to go on", 600)
                run.finish(process)
            print(f"{kind}: went on after {pause} s, within {run.gap_to(reference):.0e}")


if __name__ == "__main__":
    main()

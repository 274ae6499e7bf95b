"""A grid of 24 small experiments on two cores, against one. Times are of the whole command."""

import argparse
import os
import tempfile
import time
from pathlib import Path

from harness import Run, require, workload


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=0.005, help="of clicks")
    parser.add_argument("--speedup", type=float, default=1.8, help="the least that passes")
    arguments = parser.parse_args()
    allowed, seconds = sorted(os.sched_getaffinity(0)), {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        settings = workload("clicks", arguments.scale, folder / "data")
        settings["model"]["penalty"] = "elastic_net"
        Run(folder / "compile", settings).complete()
        settings["grid"] = {"model.l1_ratio": [round(0.3 + 0.025 * n, 3) for n in range(24)]}
        for cores in (1, 2):
            os.sched_setaffinity(0, allowed[:cores])
            started = time.perf_counter()
            stages = Run(folder / str(cores), settings).complete().summary["seconds"]
            seconds[cores] = time.perf_counter() - started
            spent = ", ".join(f"{stage} {time:.1f}" for stage, time in stages.items())
            print(f"{cores} core(s): {seconds[cores]:.1f} s. Its jobs: {spent}", flush=True)
    print(f"Speed-up {seconds[1] / seconds[2]:.2f}.")
    require(seconds[1] / seconds[2] >= arguments.speedup, f"That is below {arguments.speedup}.")


if __name__ == "__main__":
    main()

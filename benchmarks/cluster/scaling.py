"""Time `fit` on one worker and on two, and fit the cost model `serial + parallel / workers`."""

import argparse
import shutil
import tempfile
from pathlib import Path

from harness import Run, require, workload


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--speedup", type=float, default=1.7, help="the least that passes")
    parser.add_argument("--processes", action="store_true")
    arguments = parser.parse_args()
    seconds: dict[int, list[float]] = {1: [], 2: []}
    options = {"processes": arguments.processes}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        settings = workload("clicks", arguments.scale, folder / "data")
        for workers in [1, 2] * arguments.repeats:
            run = Run(folder / "run", settings, workers=workers, options=options).complete()
            fit, passes = run.summary["seconds"]["fit"], run.summary["passes"]
            seconds[workers].append(fit)
            print(f"{workers} worker(s): fit in {fit:.1f} s, {passes} passes", flush=True)
            shutil.rmtree(run.folder)
    one, two = min(seconds[1]), min(seconds[2])
    parallel, serial = 2 * (one - two) / passes, (2 * two - one) / passes
    print(
        f"Speed-up {one / two:.2f}. A pass: {serial * 1e3:.0f} + {parallel * 1e3:.0f} / workers ms"
    )
    require(one / two >= arguments.speedup, f"The speed-up is below {arguments.speedup}.")


if __name__ == "__main__":
    main()

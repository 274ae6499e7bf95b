"""`fit` plus `aggregate` on two worker processes, against two threads."""

import argparse
import shutil
import tempfile
from pathlib import Path

from harness import Run, require, workload


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--ratio", type=float, default=1.25, help="the most that passes")
    arguments = parser.parse_args()
    seconds: dict[bool, list[float]] = {False: [], True: []}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        settings = workload("clicks", arguments.scale, folder / "data")
        for processes in [False, True] * arguments.repeats:
            run = Run(folder / "run", settings, workers=2, options={"processes": processes})
            stages = run.complete().summary["seconds"]
            seconds[processes].append(stages["fit"] + stages["aggregate"])
            kind, passes = "Processes" if processes else "Threads", run.summary["passes"]
            print(f"{kind}: {seconds[processes][-1]:.1f} s, {passes} passes", flush=True)
            shutil.rmtree(run.folder)
    ratio = min(seconds[True]) / min(seconds[False])
    print(f"Processes take {ratio:.2f} times as long.")
    require(ratio <= arguments.ratio, f"That is above {arguments.ratio}.")


if __name__ == "__main__":
    main()

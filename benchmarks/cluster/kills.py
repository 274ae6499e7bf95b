"""SIGKILL a run at seeded moments, run the same command again, and compare the results.

The kills are spread evenly over the stages. Each trial starts in an empty folder.
"""

import argparse
import random
import signal
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import psutil
from harness import Run, require, wait_until, workload

STAGES = ("start", "ingest", "split", "featurize", "scale", "fit", "aggregate", "report")


def stage_of(run: Run) -> int:
    return len(run.finished())


def stage_seconds(run: Run) -> list[float]:
    """Complete the run, and time each stage by its line in the log."""
    marks = [time.monotonic()]
    with run.start() as process:
        while process.poll() is None:
            marks += [time.monotonic()] * (stage_of(run) + 1 - len(marks))
            time.sleep(0.005)
        run.finish(process)
    require(len(marks) == len(STAGES), f"The log lacks a stage:\n{run.log.read_text()}")
    return [end - start for start, end in pairwise([*marks, time.monotonic()])]


def interrupt(run: Run, stage: int, delay: float, how: signal.Signals) -> tuple[str, float]:
    """The stage that the signal met, and the seconds until no process was left."""
    with run.start() as process:
        wait_until(lambda: stage_of(run) >= stage, STAGES[stage], 3600)
        time.sleep(delay)
        if process.poll() is not None:
            return "too late", 0.0
        family, sent = psutil.Process(process.pid).children(recursive=True), time.monotonic()
        process.send_signal(how)
        process.wait(15)
        _, left = psutil.wait_procs(family, timeout=15)
        require(not left, f"Processes were left: {left}")
        return STAGES[stage_of(run)], time.monotonic() - sent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--scale", type=float, default=0.04)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="trials at once")
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        settings = workload("clicks", arguments.scale, folder / "data")
        settings["model"]["lambdas"] = {"count": 24, "min_ratio": 0.02}
        Run(folder / "compile", settings).complete()
        reference = Run(folder / "reference", settings)
        seconds = stage_seconds(reference)
        fit = STAGES.index("fit")
        stages = [(fit + n) % len(STAGES) for n in range(arguments.kills)]
        plan = [(fit, signal.SIGINT), *((stage, signal.SIGKILL) for stage in stages)]
        delays = [rng.uniform(0, 0.8) * seconds[stage] for stage, _ in plan]

        def trial(number: int) -> str:
            (stage, how), run = plan[number], Run(folder / str(number), settings)
            name, exit_seconds = interrupt(run, stage, delays[number], how)
            gap = run.complete().gap_to(reference)
            print(
                f"{how.name} in {name}: gone in {exit_seconds:.1f} s, objectives within {gap:.0e}, "
                f"{run.summary['fits_computed']} fits computed by the rerun",
                flush=True,
            )
            return name

        with ThreadPoolExecutor(arguments.jobs) as pool:
            _, *killed_in = pool.map(trial, range(len(plan)))
    print("Kills by stage:", dict(Counter(killed_in)))


if __name__ == "__main__":
    main()

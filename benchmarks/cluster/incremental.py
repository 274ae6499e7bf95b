"""Add a twentieth file to `clicks`, and compare that run with a cold one on all twenty."""

import argparse
import tempfile
import time
from itertools import islice
from pathlib import Path

from harness import Run, require, workload

FILES = 20


def cut(data: Path, folder: Path) -> list[Path]:
    parts = [folder / f"day-{day:02}.csv" for day in range(FILES)]
    with data.open("rb") as lines:
        rows = -(-(sum(1 for _ in lines) - 1) // FILES)
        lines.seek(0)
        header = next(lines)
        for part in parts:
            part.write_bytes(header + b"".join(islice(lines, rows)))
    return parts


def timed(run: Run, what: str) -> float:
    started = time.perf_counter()
    summary = run.complete().summary
    seconds = time.perf_counter() - started
    stages = ", ".join(f"{stage} {spent:.1f}" for stage, spent in summary["seconds"].items())
    print(f"{what}: {seconds:.1f} s, {summary['passes']} passes ({stages})", flush=True)
    return seconds


def parsed_files(run: Run) -> set[Path]:
    return set(run.folder.glob("results/.cache/ingest/*/contents.record.zarr"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=4)
    parser.add_argument("--share", type=float, default=0.5, help="the most that passes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        settings = workload("clicks", arguments.scale, folder / "data")
        *_, last = cut(Path(settings["data"]["path"]), folder)
        settings["data"]["path"] = str(folder / "day-*.csv")
        cold, daily = Run(folder / "cold", settings), Run(folder / "daily", settings)
        aside = last.rename(folder / "tomorrow")
        before = parsed_files(daily.complete())
        aside.rename(last)
        share = timed(daily, "One more file") / timed(cold, "Cold")
        parsed = len(parsed_files(daily) - before)
        print(f"{parsed} file(s) parsed, in {share:.0%} of a cold run's time.")
        print(f"Objectives within {daily.gap_to(cold):.0e}.")
    require(parsed == 1, "Other files were parsed again.")
    require(share <= arguments.share, f"That is above {arguments.share:.0%}.")


if __name__ == "__main__":
    main()

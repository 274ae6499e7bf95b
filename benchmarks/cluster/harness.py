"""What the cluster checks share: workloads, runs of the real command, and their comparison."""

import csv
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parents[2]
PROXFLOW = str(Path(sys.executable).with_name("proxflow"))
RUN_SECONDS = 6 * 3600
OBJECTIVE_TOLERANCE = 2e-5
"""Twice the accuracy of a fit, since two fits may err in opposite directions."""

Settings = dict[str, Any]

# Unwind on SIGTERM too, so that what a check has started ends with it.
signal.signal(signal.SIGTERM, signal.default_int_handler)


def workload(name: str, scale: float, folder: Path) -> Settings:
    """Write the data, and give a config for it that works from any folder.

    Where BENCH_WORKLOADS names a folder, the data is kept there for the next run instead.
    """
    if kept := os.environ.get("BENCH_WORKLOADS"):
        folder = Path(kept).absolute() / f"{name}-{scale:g}"
    if not (folder / "config.yaml").exists():
        generator = ROOT / "benchmarks" / "workloads.py"
        subprocess.run([sys.executable, generator, name, folder, "--scale", str(scale)], check=True)
    settings = yaml.safe_load((folder / "config.yaml").read_text())
    settings["data"]["path"] = str(folder / settings["data"]["path"])
    return settings


@contextmanager
def started(command: Sequence[Any], log: Path, **options: Any) -> Iterator[subprocess.Popen]:
    """In a process group of its own, which ends with the context."""
    with log.open("a") as file:
        process = subprocess.Popen(
            command, stdout=file, stderr=file, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_until(condition: Callable[[], object], what: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        require(time.monotonic() < deadline, f"Timed out waiting for {what}.")
        time.sleep(0.02)


def require(condition: object, failure: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {failure}")


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def isolate() -> None:
    """Start this script again in new namespaces, where the network is loopback alone and the
    host is `localhost`. Whatever it starts can reach nothing else. Needs root."""
    if os.environ.get("PROXFLOW_ISOLATED") != "1":
        os.environ["PROXFLOW_ISOLATED"] = "1"
        os.execvp("unshare", ["unshare", "--net", "--uts", "--mount", sys.executable, *sys.argv])
    socket.sethostname("localhost")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


class Run:
    """`proxflow run` in a folder of its own."""

    def __init__(self, folder: Path, settings: Settings, **cluster: Any) -> None:
        self.folder = folder
        self.log = folder / "log.txt"
        self.results = folder / "results" / "check"
        folder.mkdir(parents=True)
        settings = {**settings, "name": "check", "cluster": settings.get("cluster", {}) | cluster}
        (folder / "config.yaml").write_text(yaml.safe_dump(settings))

    def start(self):
        return started([PROXFLOW, "run", "config.yaml"], self.log, cwd=self.folder)

    def finish(self, process: subprocess.Popen) -> None:
        require(process.wait(RUN_SECONDS) == 0, f"The run failed:\n{self.log.read_text()[-3000:]}")

    def complete(self) -> "Run":
        with self.start() as process:
            self.finish(process)
        return self

    def finished(self) -> list[str]:
        """The stages that the log reports as done, after the start of the cluster."""
        lines = re.findall(r"^(?:Dask dashboard|(\w+) +[\d.]+ s )", self.log.read_text(), re.M)
        return [stage or "start" for stage in lines]

    @property
    def summary(self) -> dict[str, Any]:
        return json.loads((self.results / "summary.json").read_text())

    def objectives(self) -> dict[tuple[str, str], float]:
        with (self.results / "cv.csv").open() as file:
            rows = list(csv.DictReader(file))
        return {(f"{float(r['lambda']):.5g}", r["fold"]): float(r["objective"]) for r in rows}

    def gap_to(self, reference: "Run") -> float:
        """The largest relative difference of an objective. Fails unless the results agree."""
        ours, theirs = self.objectives(), reference.objectives()
        require(ours.keys() == theirs.keys(), "The runs fitted different models.")
        gap = max(abs(ours[key] / theirs[key] - 1) for key in theirs)
        require(gap <= OBJECTIVE_TOLERANCE, f"An objective differs by {gap:.1e}.")
        chosen = self.summary["lambda"] / reference.summary["lambda"]
        require(abs(chosen - 1) < 1e-5, "The runs chose different lambdas.")
        return gap

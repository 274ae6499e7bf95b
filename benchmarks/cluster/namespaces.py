"""A scheduler and three workers, each in its own network namespace, against a local run.

The run is repeated with one worker killed, and with one cut off, in mid-fit. Needs root and `ip`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import Run, isolate, require, started, wait_until, workload

HOSTS = {"scheduler": "10.77.0.2", "w1": "10.77.0.3", "w2": "10.77.0.4", "w3": "10.77.0.5"}
WORKERS = tuple(HOSTS)[1:]
SCHEDULER = f"tcp://{HOSTS['scheduler']}:8786"
FAULTS = {
    "undisturbed": None,
    "killed": lambda worker: worker.kill(),
    "cut off": lambda worker: ip("link set w1 nomaster"),
}
FAULT_AFTER_BYTES = 300_000
"""Sent by a worker since the fit began, which shows that passes are under way."""


def ip(arguments: str) -> str:
    return subprocess.check_output(["ip", *arguments.split()], text=True)


def build_network() -> None:
    """The names of the namespaces live in a mount of our own, so all of it ends with us."""
    Path("/run/netns").mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run/netns"], check=True)
    ip("link add switch up type bridge")
    ip("address add 10.77.0.1/24 dev switch")
    for host, address in HOSTS.items():
        ip(f"netns add {host}")
        ip(f"link add {host} up master switch type veth peer name eth0 netns {host}")
        ip(f"-n {host} address add {address}/24 dev eth0")
        ip(f"-n {host} link set eth0 up")
        ip(f"-n {host} link set lo up")


def traffic() -> dict[str, int]:
    """Bytes that each machine has sent, headers included. The driver sits on the switch."""
    links = {link["ifname"]: link["stats64"] for link in json.loads(ip("-json -stats link"))}
    sent = {host: links[host]["rx"]["bytes"] for host in HOSTS}
    return sent | {"driver": links["switch"]["tx"]["bytes"]}


@contextmanager
def cluster(log: Path) -> Iterator[dict[str, subprocess.Popen]]:
    with ExitStack() as stack:
        processes = {}
        for host, address in HOSTS.items():
            role = ["distributed.cli.dask_scheduler"]
            if host in WORKERS:
                role = ["distributed.cli.dask_worker", SCHEDULER, "--nthreads", "1", "--no-nanny"]
            ip(f"link set {host} master switch")  # An earlier run may have cut it off.
            private = ["--host", address, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = ["ip", "netns", "exec", host, sys.executable, "-m", *role, *private]
            processes[host] = stack.enter_context(started(command, log))
        wait_until(lambda: log.read_text().count("Registered to") == len(WORKERS), "the workers")
        yield processes


def run_with(run: Run, fault: Callable[[subprocess.Popen], object] | None) -> dict[str, int]:
    """The bytes that each machine sent during the fit."""
    with cluster(run.folder / "dask.txt") as processes, run.start() as process:

        def done(stage: str) -> bool:
            return process.poll() is not None or stage in run.finished()

        wait_until(lambda: done("scale"), "the fit to begin", 3600)
        before = traffic()
        if fault:
            wait_until(
                lambda: done("fit") or traffic()["w1"] - before["w1"] > FAULT_AFTER_BYTES, "a pass"
            )
            require(not done("fit"), f"The fit ended before the fault:\n{run.log.read_text()}")
            fault(processes["w1"])
        wait_until(lambda: done("fit"), "the fit to end", 3600)
        sent = {host: count - before[host] for host, count in traffic().items()}
        run.finish(process)
    require(not fault or "Lost the worker" in run.log.read_text(), "The fault went unnoticed.")
    return sent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=0.4)
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS)
    arguments = parser.parse_args()
    isolate()
    build_network()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        settings = workload("clicks", arguments.scale, folder / "data")
        local = Run(folder / "local", settings).complete()
        for name in arguments.faults:
            run = Run(folder / name, settings, kind="address", address=SCHEDULER, workers=3)
            start = time.monotonic()
            sent, passes = run_with(run, FAULTS[name]), run.summary["passes"]
            print(
                f"{name}: objectives within {run.gap_to(local):.0e}, {passes} passes, "
                f"{run.summary['features']} features, {time.monotonic() - start:.0f} s; "
                "MB sent per pass:",
                {host: round(count / passes / 1e6, 2) for host, count in sent.items()},
                flush=True,
            )


if __name__ == "__main__":
    main()

"""Batch systems are played by scripts here. benchmarks/cluster/slurm.py runs a real Slurm."""

import os
import re
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from dask_processes import eventually
from running import finish, start, write_config
from toy_data import toy_settings, write_toy

from proxflow.cluster import open_executor
from proxflow.cluster.machines import batch_cluster
from proxflow.config.settings import ClusterConfig
from proxflow.errors import ProxflowError

COMMANDS = {
    "slurm": ("sbatch", "scancel"),
    "pbs": ("qsub", "qdel"),
    "sge": ("qsub", "qdel"),
    "lsf": ("bsub", "bkill"),
}
SECRET = "hunter2-hunter2"


@pytest.fixture
def install(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)

    def write(name, body):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    return write


def batch(kind, **options):
    options["scheduler_options"] = {"host": "127.0.0.1"}
    return ClusterConfig(kind=kind, workers=2, memory="2GB", options=options)


@pytest.mark.parametrize("kind", COMMANDS)
def test_jobs_are_private_and_cancelled_if_the_run_stops_while_they_queue(tmp_path, install, kind):
    submit, cancel = COMMANDS[kind]
    install(submit, 'cat "$@" > job; echo $$ >> submitted; echo $$')
    install(cancel, 'echo "$1" >> cancelled')
    install("lsid", "echo IBM Spectrum LSF 10.1.0.0")
    folder, submitted = tmp_path / "my results", tmp_path / "submitted"
    context = open_executor(batch(kind), folder)
    with ThreadPoolExecutor(1) as pool:
        entering = pool.submit(context.__enter__)
        try:
            eventually(lambda: submitted.exists() and len(submitted.read_text().split()) == 2)
            (keys,) = folder.glob(".keys-*")
            assert stat.S_IMODE(keys.stat().st_mode) == 0o700
        finally:
            context.__exit__(None, None, None)
        with pytest.raises(ProxflowError, match="stopped"):
            entering.result(30)
    job = (tmp_path / "job").read_text()
    assert "tls://127.0.0.1:" in job
    assert f"--tls-key '{keys}/key.pem'" in job
    assert "--dashboard-address 127.0.0.1:0" in job
    assert set((tmp_path / "cancelled").read_text().split()) == set(submitted.read_text().split())
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    ("options", "requests"),
    [
        ({}, ["-l mem_free=1908M"]),
        ({"cores": 4}, ["-l mem_free=477M", "-pe smp 4"]),
        (
            {"cores": 4, "resource_spec": "h_rss=1G", "job_extra_directives": ["-pe omp 4"]},
            ["-l h_rss=1G", "-pe omp 4"],
        ),
    ],
)
def test_an_sge_job_requests_the_memory_and_cores_that_it_will_use(tmp_path, options, requests):
    with ExitStack() as stack, batch_cluster(batch("sge", **options), tmp_path, stack) as cluster:
        assert re.findall(r"^#\$ (-l (?!h_rt).*|-pe .*)", cluster.job_script(), re.M) == requests


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"job_script_prologue": [f"export TOKEN={SECRET}"]}, "invalid partition"),
        ({"pasword": SECRET}, "pasword"),
    ],
)
def test_a_refusal_is_passed_on_without_credentials(
    tmp_path, install, capfd, caplog, options, reason
):
    install("sbatch", 'echo invalid partition >&2; cat "$1" >&2; exit 1')
    with (
        pytest.raises(ProxflowError, match=reason) as raised,
        open_executor(batch("slurm", **options), tmp_path),
    ):
        pass
    assert SECRET not in str(raised.value) + caplog.text + "".join(capfd.readouterr())


@pytest.mark.parametrize(
    ("kind", "module", "extra"), [("pbs", "dask_jobqueue", "batch"), ("ssh", "asyncssh", "ssh")]
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, kind, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with (
        pytest.raises(ProxflowError, match=rf"pip install .*\[{extra}\]"),
        open_executor(batch(kind), tmp_path),
    ):
        pass


@pytest.mark.parametrize(
    ("kind", "key"),
    [("slurm", "cluster.memory"), ("ssh", "cluster.options.hosts"), ("address", "cluster.address")],
)
def test_a_missing_setting_is_named(tmp_path, kind, key):
    with (
        pytest.raises(ProxflowError, match=f"Set {key}"),
        open_executor(ClusterConfig(kind=kind), tmp_path),
    ):
        pass


def test_ctrl_c_on_the_command_cancels_its_queued_jobs(tmp_path, install):
    install("sbatch", "echo $$ >> submitted; echo $$")
    install("scancel", 'echo "$1" >> cancelled')
    write_toy(tmp_path / "toy.csv")
    cluster = batch("slurm").model_dump() | {"timeout": 60}
    process = start(tmp_path, "run", write_config(tmp_path, toy_settings(cluster=cluster)))
    assert any("waiting for workers" in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    finish(process, status=128 + signal.SIGINT)
    submitted, cancelled = (Path(name).read_text().split() for name in ("submitted", "cancelled"))
    assert len(submitted) == 2
    assert set(cancelled) == set(submitted)


STALLING_SCHEDULER = """
import asyncio
from distributed import Client, Scheduler, SchedulerPlugin
from proxflow.cluster import machines

class Stall(SchedulerPlugin):
    async def close(self):
        await asyncio.Event().wait()

async def main():
    machines.CLOSE_SECONDS = 0.1
    loopback = {"host": "127.0.0.1", "port": 0, "dashboard_address": "127.0.0.1:0"}
    scheduler = await Scheduler(**loopback, idle_timeout=600, plugins=[Stall()])
    async with Client(scheduler.address, asynchronous=True) as client:
        await client.register_plugin(machines.CloseWithClient(client.id))
        print(scheduler.idle_timeout, flush=True)
    await scheduler.finished()

asyncio.run(main())
"""


def test_a_remote_scheduler_ends_with_its_client_even_if_closing_stalls():
    command = [sys.executable, "-c", STALLING_SCHEDULER]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (1, "None\n")
    assert "Traceback" not in done.stderr

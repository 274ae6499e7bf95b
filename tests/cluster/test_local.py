import logging
import operator
import os
import re
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import numpy as np
import psutil
import pyarrow as pa
import pytest
from dask_processes import eventually, free_port
from threadpoolctl import threadpool_info

from proxflow.cluster import launch, open_executor, waiting
from proxflow.config.settings import ClusterConfig
from proxflow.data.chunks import MemoryChunk
from proxflow.errors import ProxflowError

PIECES = [MemoryChunk(100, {}) for _ in range(20)]


def listening(processes):
    sockets = [s for process in processes for s in process.net_connections()]
    return {s.laddr for s in sockets if s.status == psutil.CONN_LISTEN}


def test_threads_share_work_and_results_without_copies(tmp_path):
    unpicklable, result = threading.Lock(), np.ones(3)
    with open_executor(ClusterConfig(workers=12), tmp_path) as executor:
        parts = executor.reduce("share", PIECES, lambda run: [unpicklable, result], operator.add)
    assert len(parts) == 2 * 12
    assert all(part is unpicklable or part is result for part in parts)


def test_one_worker_means_one_core(tmp_path):
    before = pa.cpu_count()
    with open_executor(ClusterConfig(workers=1), tmp_path) as executor:
        assert executor.budget.slots == pa.cpu_count() == 1
        # Other tests load pools that we never use, such as OpenMP.
        ours = [pool for pool in threadpool_info() if "numpy" in pool["filepath"]]
        assert {pool["num_threads"] for pool in ours} == {1}
    assert pa.cpu_count() == before


@pytest.mark.parametrize("processes", [False, True])
def test_only_loopback_is_open_and_nothing_is_left(tmp_path, processes):
    me = psutil.Process()
    ports, children = listening([me]), set(me.children(recursive=True))
    with open_executor(ClusterConfig(workers=1, options={"processes": processes}), tmp_path):
        started = set(me.children(recursive=True)) - children
        workers = [child for child in started if "spawn_main" in " ".join(child.cmdline())]
        assert len(workers) == processes
        assert {address.ip for address in listening([me, *workers]) - ports} == {"127.0.0.1"}
    assert listening([me]) <= ports
    eventually(lambda: not any(worker.is_running() for worker in workers))


def test_a_run_connects_to_loopback_alone(tmp_path):
    script = """
import pathlib, sys
from proxflow.cluster import open_executor
from proxflow.config.settings import ClusterConfig
def refuse(event, arguments):
    if event == "socket.connect" and arguments[1][0] != "127.0.0.1":
        print(arguments[1])
        raise OSError
sys.addaudithook(refuse)
with open_executor(ClusterConfig(), pathlib.Path()) as executor:
    print(list(executor.map("negate", [1], int.__neg__)))
"""
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert said == "[-1]\n"


@pytest.mark.parametrize("processes", [False, True])
def test_the_scheduler_refuses_a_client_without_the_keys(tmp_path, processes):
    port = free_port()
    options = {"processes": processes, "scheduler_port": port}
    with (
        open_executor(ClusterConfig(workers=1, options=options), tmp_path),
        socket.create_connection(("127.0.0.1", port), timeout=30) as plain,
    ):
        stranger = ssl.create_default_context()
        stranger.check_hostname, stranger.verify_mode = False, ssl.CERT_NONE
        with pytest.raises(OSError) as refused, stranger.wrap_socket(plain) as secured:
            secured.recv(1)
        assert not isinstance(refused.value, TimeoutError)
        assert "WRONG_VERSION" not in str(refused.value)


def test_results_merge_in_order_whichever_task_ends_last(tmp_path):
    pieces, second_ended = [MemoryChunk(rows, {}) for rows in (100, 101)], threading.Event()

    def rows_of(run):
        (piece,) = run
        if piece.rows == 100:
            assert second_ended.wait(30)
        second_ended.set()
        return [piece.rows]

    with open_executor(ClusterConfig(workers=2), tmp_path) as executor:
        assert executor.reduce("rows", pieces, rows_of, operator.add) == [100, 101]


def test_the_dashboard_and_the_report_name_the_stages(tmp_path, caplog):
    caplog.set_level(logging.INFO, "proxflow")
    with open_executor(ClusterConfig(workers=2, report=True), tmp_path) as executor:
        executor.reduce("gradient", PIECES, lambda run: 1, operator.add)
        link = re.search(r"http://127\.0\.0\.1:\d+/status", caplog.text)[0]
        assert b"Dask Diagnostic UI" in build_opener(ProxyHandler({})).open(link, timeout=60).read()
    assert '"gradient"' in (tmp_path / "dask-report.html").read_text()


def test_only_a_pass_that_was_brief_skips_the_clusters_scheduler(tmp_path, monkeypatch):
    def on_workers(run):
        return [not threading.current_thread().name.startswith("proxflow")]

    for seconds, expected in ((60, [True, False]), (0, [True, True])):
        monkeypatch.setattr(launch, "BRIEF_SECONDS", seconds)
        with open_executor(ClusterConfig(workers=2), tmp_path) as executor:
            passes = [executor.reduce("where", PIECES, on_workers, operator.add) for _ in range(2)]
        assert passes == [2 * [where] for where in expected]


SUSPENDED = """
import operator, pathlib, sys
from proxflow.cluster import open_executor
from proxflow.config.settings import ClusterConfig
import distributed.scheduler
distributed.scheduler.heartbeat_interval = lambda workers: 0.05  # Dask waits for ten of them.
with open_executor(ClusterConfig(workers=1, timeout=5), pathlib.Path()) as executor:
    print("started", flush=True)
    sys.stdin.readline()
    print(list(executor.map("negate", [1], int.__neg__)))
"""


def test_a_run_that_is_suspended_past_the_workers_time_to_live_goes_on(tmp_path):
    environment = os.environ | {"DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "200ms"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", SUSPENDED]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes) as process:
        try:
            assert process.stdout.readline() == "started\n"
            process.send_signal(signal.SIGSTOP)
            time.sleep(1)
            process.send_signal(signal.SIGCONT)
            time.sleep(0.3)
            assert process.communicate("\n", timeout=30)[0] == "[-1]\n"
        finally:
            process.kill()


def test_time_spent_suspended_does_not_count_towards_a_timeout(monkeypatch):
    monkeypatch.setattr(waiting, "time", SimpleNamespace(monotonic=count(0, 3600).__next__))
    deadline = waiting.Deadline(5)
    assert [deadline.passed() for _ in range(3)] == [False, False, True]


def test_leaving_from_another_thread_ends_a_wait(tmp_path):
    started, release = threading.Event(), threading.Event()

    def stuck(run):
        started.set()
        release.wait(60)

    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        stack.callback(release.set)
        with open_executor(ClusterConfig(workers=2), tmp_path) as executor:
            waiting = pool.submit(executor.reduce, "stuck", PIECES, stuck, operator.add)
            assert started.wait(30)
        with pytest.raises(ProxflowError, match="stopped"):
            waiting.result(30)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"memory": "100MB"}, r"needs \d+MB"),
        ({"options": {"n_workers": 3}}, r"Set cluster\.workers"),
        ({"options": {"no_such_option": 3}}, "no_such_option"),
    ],
)
def test_bad_settings_are_refused(tmp_path, settings, message):
    with (
        pytest.raises(ProxflowError, match=message),
        open_executor(ClusterConfig(**settings), tmp_path),
    ):
        pass

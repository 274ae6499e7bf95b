import importlib
import operator
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
from dask.task_spec import Task
from dask_processes import DaskProcesses, eventually, free_port
from distributed import Client, get_task_stream

from proxflow.cluster import client_executor, network, open_executor, roster
from proxflow.cluster.reduction import lone_task
from proxflow.config.settings import ClusterConfig
from proxflow.data.chunks import MemoryChunk
from proxflow.errors import ProxflowError

PIECES = [MemoryChunk(10, {"n": np.full(10, n)}) for n in range(6)]


def at(dask, folder, **settings):
    return open_executor(ClusterConfig(kind="address", address=dask.address, **settings), folder)


def pids(executor):
    return executor.reduce("pids", PIECES, lambda run: [os.getpid()], operator.add)


@pytest.fixture(scope="module")
def three_workers():
    with DaskProcesses() as dask:
        for _ in range(3):
            dask.add_worker()
        with Client(dask.address, set_as_default=False, timeout=60) as client:
            client.wait_for_workers(3, timeout=60)
            yield dask, client


def test_runs_stay_with_their_workers(three_workers):
    executor = client_executor(three_workers[1])
    first = pids(executor)
    assert len(set(first)) == 3
    assert all(pids(executor) == first for _ in range(10))


def test_chunks_in_memory_travel_once_and_leave_with_their_owner(three_workers):
    client = three_workers[1]
    executor = client_executor(client)
    pieces = [MemoryChunk(10, {"x": np.ones(1000)}) for _ in range(3)]

    def where(run):
        return [piece.load()["x"].ctypes.data for piece in run]

    def chunks_held():
        return {key for key, workers in client.who_has().items() if workers and "chunk" in key}

    before = chunks_held()
    with get_task_stream(client) as stream:
        first = executor.reduce("gradient", pieces, where, operator.add)
        assert executor.reduce("gradient", pieces, where, operator.add) == first
    kinds = [str(task["key"]).strip("('").split("-")[0] for task in stream.data]
    assert (kinds.count("chunk"), kinds.count("gradient")) == (3, 2 * (3 + 1))
    del pieces
    eventually(lambda: chunks_held() <= before)


def test_large_work_reaches_the_workers_as_one_key(three_workers, monkeypatch):
    monkeypatch.setattr(network, "INLINE_COPIES", 2)
    client, weights = three_workers[1], np.arange(float(network.INLINE_BYTES))
    with get_task_stream(client) as stream:
        total = client_executor(client).reduce("sum", PIECES, lambda run: weights, operator.add)
    np.testing.assert_array_equal(total, 3 * weights)
    assert sum("work-input" in str(task["key"]) for task in stream.data) == 1


def test_large_work_goes_through_the_shared_folder_and_leaves_it(three_workers, tmp_path):
    weights = np.arange(float(network.INLINE_BYTES))

    def files():
        return list(tmp_path.glob(".work-*/*"))

    with at(three_workers[0], tmp_path, workers=3) as executor:
        seen = executor.reduce("sum", PIECES, lambda run: len(files()) * weights, operator.add)
        np.testing.assert_array_equal(seen, 3 * weights)
        eventually(lambda: not files())


def test_pieces_are_packed_once_and_never_mistaken_for_others(three_workers):
    class Piece:
        rows, pickled = 1, 0

        def __init__(self, number):
            self.number = number

        def prefetch(self):
            pass

        def __getstate__(self):
            self.pickled += 1
            return vars(self)

    executor = client_executor(three_workers[1])
    for first in range(3):
        pieces = [Piece(first + number) for number in range(3)]
        for _ in range(2):
            seen = executor.reduce("n", pieces, lambda run: [p.number for p in run], operator.add)
            assert seen == [first, first + 1, first + 2]
        assert [piece.pickled for piece in pieces] == [1, 1, 1]
        del pieces


def test_a_scheduler_that_cannot_load_the_work_is_named(three_workers):
    class FromAnotherEnvironment:
        def __reduce__(self):
            return importlib.import_module, ("not_installed_there",)

    transport = client_executor(three_workers[1]).transport
    with pytest.raises(ProxflowError, match="scheduler cannot load the tasks of sum"):
        transport.compute("sum", lone_task("sum", Task(None, id, FromAnotherEnvironment())))


def test_too_little_memory_for_a_worker_is_refused(three_workers, tmp_path):
    with (
        pytest.raises(ProxflowError, match=r"needs \d+MB"),
        at(three_workers[0], tmp_path, memory="300MB"),
    ):
        pass


def test_fewer_workers_than_asked_for_go_on(three_workers, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(roster, "GRACE_SECONDS", 0.2)
    with at(three_workers[0], tmp_path, workers=4) as executor:
        assert len(pids(executor)) == 3
    assert "3 of 4 workers" in caplog.text
    assert not list(tmp_path.iterdir())


def test_lost_workers_cost_only_time_and_a_lost_scheduler_is_reported(tmp_path, caplog):
    weights = np.arange(float(network.INLINE_BYTES))
    with DaskProcesses() as dask:
        victim, survivor = dask.add_worker().pid, dask.add_worker().pid

        def gradient(run):
            if os.getpid() == victim:
                os.kill(victim, signal.SIGKILL)
            return sum(piece.load()["n"][0] for piece in run) * weights

        with at(dask, tmp_path, workers=2) as executor:
            eventually(lambda: len(pids(executor)) == 2)
            total = executor.reduce("gradient", PIECES, gradient, operator.add)
            np.testing.assert_array_equal(total, 15 * weights)
            eventually(lambda: pids(executor) == [survivor])
            assert "Lost the worker" in caplog.text

            dask.scheduler.kill()
            with pytest.raises(ProxflowError, match="Dask scheduler"):
                pids(executor)


def test_no_worker_times_out_and_an_unfit_one_is_named(tmp_path):
    other = tmp_path / "site" / "proxflow-0.0.1.dist-info"
    other.mkdir(parents=True)
    (other / "METADATA").write_text("Name: proxflow\nVersion: 0.0.1\n")
    with DaskProcesses() as dask:
        Client(dask.address, set_as_default=False, timeout=60).close()
        with (
            pytest.raises(ProxflowError, match="No worker arrived in 2 s"),
            at(dask, tmp_path, timeout=2),
        ):
            pass
        dask.add_worker(PYTHONPATH=str(other.parent))
        message = r"worker at tcp://127\.0\.0\.1:\d+ has proxflow 0\.0\.1"
        with pytest.raises(ProxflowError, match=message), at(dask, tmp_path):
            pass


def test_a_worker_that_cannot_see_the_folder_is_named(tmp_path):
    in_own_mounts = ["unshare", "--mount", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*in_own_mounts, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    blind = [*in_own_mounts, "sh", "-c", 'mount -t tmpfs tmpfs "$0" && exec "$@"', tmp_path]
    with DaskProcesses() as dask:
        dask.add_worker(prefix=blind)
        with (
            pytest.raises(ProxflowError, match=r"worker at tcp://\S+ cannot see"),
            at(dask, tmp_path),
        ):
            pass


def test_an_absent_scheduler_times_out(tmp_path):
    config = ClusterConfig(kind="address", address=f"tcp://127.0.0.1:{free_port()}", timeout=0.5)
    with pytest.raises(ProxflowError, match="address cluster"), open_executor(config, tmp_path):
        pass

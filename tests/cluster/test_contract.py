"""What every executor promises."""

import operator
from itertools import count, islice
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from proxflow.cluster import open_executor
from proxflow.config.settings import ClusterConfig
from proxflow.data.chunks import MemorySink
from proxflow.data.store import ZarrSink
from proxflow.data.threads import ThreadExecutor
from proxflow.errors import DamagedStoreError


@pytest.fixture(scope="module", params=["threads", "dask threads", "dask processes"])
def executor(request, tmp_path_factory):
    if request.param == "threads":
        yield ThreadExecutor(2)
        return
    config = ClusterConfig(workers=2, options={"processes": request.param == "dask processes"})
    with open_executor(config, tmp_path_factory.mktemp("results")) as opened:
        yield opened


def numbered(sink, chunks):
    return [sink.write(str(n), 100, {"n": np.full(100, n)}) for n in range(chunks)]


@pytest.mark.parametrize(("chunks", "runs"), [(0, [[]]), (1, [[0]]), (6, [[0, 1, 2], [3, 4, 5]])])
@pytest.mark.parametrize("stored", [True, False])
def test_reduce_merges_runs_in_order(executor, tmp_path, stored, chunks, runs):
    pieces = numbered(ZarrSink(tmp_path) if stored else MemorySink(), chunks)
    seen = executor.reduce(
        "list", pieces, lambda run: [[p.load()["n"][0] for p in run]], operator.add
    )
    assert seen == runs


def test_work_may_hold_large_arrays(executor):
    weights = np.arange(2_000_000.0)
    pieces = numbered(MemorySink(), 4)
    total = executor.reduce("sum", pieces, lambda run: len(list(run)) * weights, operator.add)
    np.testing.assert_array_equal(total, 4 * weights)
    assert list(executor.map("pick", [5, 3], lambda index: weights[index])) == [5, 3]


def test_map_is_ordered_and_lazy(executor):
    items = count()
    assert list(islice(executor.map("square", items, lambda n: n * n), 9)) == [
        n * n for n in range(9)
    ]
    assert next(items) <= 9 + 2 * executor.budget.slots


def test_errors_arrive_intact_and_quietly(executor, tmp_path, capfd, caplog):
    pieces = numbered(ZarrSink(tmp_path), 4)
    file = Path(pieces[3].path, "n", "c.0")
    file.unlink()
    with pytest.raises(DamagedStoreError) as raised:
        executor.reduce("load", pieces, lambda run: len([p.load() for p in run]), operator.add)
    assert raised.value.path == file
    with pytest.raises(ZeroDivisionError):
        list(executor.map("invert", [1, 0, 2], lambda n: 1 / n))
    assert (capfd.readouterr().err, caplog.text) == ("", "")


def test_each_task_has_one_blas_thread(executor):
    def blas_threads(item):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    before = blas_threads(None)
    assert list(executor.map("blas", range(2), blas_threads)) == [{1}, {1}]
    assert blas_threads(None) == before

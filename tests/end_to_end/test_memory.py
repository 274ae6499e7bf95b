"""`cluster.memory` against the peak of the real command."""

import gzip
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
import pytest
from running import Result, finish, start, write_config

from proxflow.pipeline.cache import files_in

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

MB = 10**6
BLOCK_ROWS = 50_000


def peak_of(folder, *arguments):
    """The most anonymous memory that the command's process tree held."""
    process, peak = start(folder, *arguments), 0
    root = psutil.Process(process.pid)
    with ThreadPoolExecutor(1) as pool:
        finished = pool.submit(finish, process)
        while not finished.done():
            with suppress(psutil.Error):
                tree = [each.memory_info() for each in (root, *root.children(recursive=True))]
                peak = max(peak, sum(memory.rss - memory.shared for memory in tree))
            time.sleep(0.02)
        finished.result()
    return peak


def write_gzipped(path, blocks):
    """One block of 21 MB over and over, which is quick to write and no easier to read."""
    random = np.random.default_rng(0)
    x = random.normal(size=(BLOCK_ROWS, 50))
    y = x[:, 0] - x[:, 1] + random.logistic(size=BLOCK_ROWS) > 0
    with gzip.open(path, "wt", compresslevel=1) as file:
        file.write(",".join(["y", *(f"x{j}" for j in range(50))]) + "\n")
    with gzip.open(block := path.with_suffix(".block"), "wt", compresslevel=1) as file:
        np.savetxt(file, np.c_[y, x], fmt=["%d"] + 50 * ["%.5f"], delimiter=",")
    with path.open("ab") as file:
        file.writelines([block.read_bytes()] * blocks)


def test_one_gzipped_file_of_twice_the_budget(tmp_path):
    budget, blocks = 600 * MB, 60
    write_gzipped(tmp_path / "rows.csv.gz", blocks)
    settings = {
        "data": {"path": "rows.csv.gz", "target": "y", "holdout": 0.1},
        "model": {"lambdas": [0.01, 0.001]},
        "cluster": {"memory": budget},
    }
    assert peak_of(tmp_path, "run", write_config(tmp_path, settings)) <= budget
    result = Result(tmp_path / "results" / "config")
    assert result.summary["rows"] == pytest.approx(0.9 * blocks * BLOCK_ROWS, rel=0.01)
    assert result.coefficients["x0"] == pytest.approx(1, abs=0.05)

    predict = ["predict", result.folder, "rows.csv.gz", "-o", "out.parquet", "--memory", budget]
    assert peak_of(tmp_path, *predict) <= budget


def write_wide(path, rows, classes, columns):
    """LIBSVM rows, each with one of its class's five columns and 20 from anywhere."""
    random = np.random.default_rng(0)
    with path.open("w") as file:
        for label in np.arange(rows) % classes:
            telling = 1 + 5 * label + random.integers(5)
            indices = np.unique([telling, *random.integers(5 * classes + 1, columns, 20), columns])
            file.write(" ".join([str(label), *(f"{index}:1" for index in indices)]) + "\n")


def test_600_models_of_a_million_columns_and_20_classes(tmp_path):
    budget, classes = 1500 * MB, 20
    write_wide(tmp_path / "wide.svm", rows=4000, classes=classes, columns=2**20)
    settings = {
        "data": {"path": "wide.svm"},
        "model": {"loss": "multinomial", "lambdas": {"count": 100, "min_ratio": 0.1}},
        "cluster": {"memory": budget},
    }
    assert peak_of(tmp_path, "run", write_config(tmp_path, settings)) <= budget
    summary = Result(tmp_path / "results" / "config").summary
    assert (summary["fits_computed"], summary["converged"]) == (600, True)
    assert summary["cv"]["accuracy"] > 0.99
    dense_path = 600 * summary["features"] * classes * 4
    stored = sum(file.stat().st_size for file in files_in(tmp_path / "results"))
    assert dense_path > 2 * budget
    assert stored < dense_path / 20

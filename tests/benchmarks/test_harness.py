"""The benchmark command runs, and its checks can tell good from bad."""

import json
import subprocess
import sys
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
from running import CHECKOUT
from sklearn.metrics import log_loss

BENCHMARKS = CHECKOUT / "benchmarks"


@pytest.fixture
def harness(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return lambda name: import_module(f"harness.{name}")


def test_a_row_runs_beside_a_peer_and_an_absent_peer_is_skipped(tmp_path, monkeypatch):
    monkeypatch.delenv("BENCH_ADELIE_PYTHON", raising=False)
    tolerances = tmp_path / "tolerances.json"
    known = {"tall-squared scikit-learn": {"tolerance": 1e-8, "scale": 0.002}}
    tolerances.write_text(json.dumps(known))
    command = [sys.executable, BENCHMARKS / "run.py", "tall-squared@0.002"]
    command += ["--work", tmp_path, "--tolerances", tolerances]
    command += ["--tools", "proxflow", "scikit-learn", "adelie"]
    table = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    lines = (tmp_path / "results.jsonl").read_text().splitlines()
    results = {result["tool"]: result for result in map(json.loads, lines)}
    assert results["adelie"]["status"] == "skipped"
    assert results["proxflow"]["excess"] <= 1e-5 and results["scikit-learn"]["excess"] <= 1e-5
    assert results["proxflow"]["peak_bytes"] > 50e6
    assert table == (tmp_path / "results.md").read_text()
    assert "15x: " in table and " off**" not in table


def test_a_folds_objective_uses_its_own_rows_and_scaling(harness):
    objective, rng = harness("objective"), np.random.default_rng(0)
    x, y, fold = rng.normal(size=(30, 4)), np.arange(30) % 2, np.arange(30) % 3
    by_row, by_column, theta = rng.random((30, 4)), rng.random((4, 4)), rng.normal(size=4)
    problem = objective.Problem(
        x, y, np.zeros(30), fold, by_row, by_column, None, "logistic", 1, True, np.array([9, 0.1])
    )
    models = objective.Models(np.array([1]), np.array([[0.3]]), theta[:, None, None])
    chances = 1 / (1 + np.exp(-0.3 - (x * by_row[:, [2]] * by_column[:, 2]) @ theta))
    loss = log_loss(y[fold != 2], chances[fold != 2])

    lasso = problem.objectives(2, models)
    np.testing.assert_allclose(lasso, [np.nan, loss + 0.1 * np.abs(theta).sum()])
    grouped = replace(problem, groups=np.zeros(4, int)).objectives(2, models)
    assert grouped[1] == pytest.approx(loss + 0.1 * 2 * np.linalg.norm(theta))
    assert objective.worst_excess(lasso, np.array([1, lasso[1] / 1.01])) == pytest.approx(0.01)


@pytest.mark.parametrize("start", [1e-3, 3e-7, 1e-10])
def test_the_search_finds_the_loosest_tolerance_from_either_side(harness, start):
    assert harness("peers").loosest_tolerance(start, lambda tolerance: tolerance < 5e-7) == 3e-7


@pytest.mark.parametrize(
    ("status", "seconds", "shown"),
    [
        ("finished", 12, "**6.00x** | 5x: met"),
        ("finished", 4, "**2.00x** | 5x: **missed**"),
        ("finished", 1, "**0.50x** | 5x: **lost**"),
        ("stopped", 4, "**> 2.00x** | 5x: undecided"),
    ],
)
def test_the_verdict_is_against_the_fastest_full_peer(harness, tmp_path, status, seconds, shown):
    ledger, result = harness("ledger").Ledger(tmp_path / "results"), harness("ledger").Result
    ledger.add(result("row", 1, "proxflow", seconds=2, target=5))
    ledger.add(result("row", 1, "slow", seconds=99))
    ledger.add(result("row", 1, "single", seconds=0.1, competes=False))
    ledger.add(result("row", 1, "fast", status, seconds))
    assert shown in ledger.table()


def test_a_command_is_stopped_at_its_timeout(harness, tmp_path):
    forever = [sys.executable, "-c", "import signal; signal.pause()"]
    assert harness("processes").watch(forever, tmp_path, timeout=0.1).timed_out

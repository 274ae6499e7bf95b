"""Ceilings on passes over the data, the unit of cost, on small versions of the benchmarks."""

import runpy
from functools import cache

import numpy as np
import pytest
from fitting import make_problem
from made_tables import make_table, prepare
from running import CHECKOUT

from proxflow.config import CvConfig
from proxflow.data.executor import Budget
from proxflow.data.threads import ThreadExecutor
from proxflow.selection import fit_path

WORKLOADS = runpy.run_path(str(CHECKOUT / "benchmarks" / "workloads.py"))["WORKLOADS"]
# Rows, and the last lambda's share of the first: fewer rows overfit sooner.
SIZES = {
    "clicks": (5000, 0.03),
    "text": (2000, 0.05),
    "tall": (5000, 1e-3),
    "tall-squared": (5000, 1e-3),
    "tall-counts": (5000, 1e-3),
    "tall-classes": (3000, 1e-2),
    "wide": (200, 0.05),
}


@cache
def prepared(name):
    workload, executor = WORKLOADS[name], ThreadExecutor(2)
    # The solver's plans follow the budget, which must not follow the machine here.
    executor.budget = Budget(2, 1 << 29, 1 << 30)
    rows = workload.population(np.random.default_rng(0), 0.05).sample(SIZES[name][0])
    columns = {column: rows[column].to_numpy() for column in rows.column_names}
    role = {"clicks": "categorical", "text": "text"}.get(name, "numeric")
    table = make_table(columns.pop("y"), **{role: columns}, offset=np.zeros(len(rows)))
    return prepare(table, folds=5, executor=executor, hash_bits=18)


def passes(name, penalty, count=16):
    grid = {"count": count, "min_ratio": 1e-4 if penalty == "ridge" else SIZES[name][1]}
    problem = make_problem(prepared(name), loss=WORKLOADS[name].loss, penalty=penalty, lambdas=grid)
    path = fit_path(problem, CvConfig())
    assert all(fit.converged for step in path.steps for fit in step.fits)
    return path.passes


@pytest.mark.parametrize(
    ("name", "penalty", "ceiling"),
    [
        ("clicks", "lasso", 36),
        ("clicks", "ridge", 55),
        ("clicks", "group_lasso", 94),
        ("text", "lasso", 72),
        ("text", "ridge", 71),
        ("tall", "lasso", 25),
        ("tall", "ridge", 27),
        ("tall", "group_lasso", 25),
        ("tall-counts", "lasso", 22),
        ("tall-classes", "lasso", 120),
        ("wide", "lasso", 33),
    ],
)
def test_a_path_stays_under_its_ceiling(name, penalty, ceiling):
    assert passes(name, penalty) <= ceiling


@pytest.mark.parametrize("penalty", ["lasso", "elastic_net", "group_lasso", "ridge"])
def test_narrow_least_squares_reads_the_data_twice(penalty):
    assert passes("tall-squared", penalty) <= 2


def test_with_no_penalty_the_rank_and_the_proof_take_four_passes_more():
    assert passes("tall-squared", "none") <= 6

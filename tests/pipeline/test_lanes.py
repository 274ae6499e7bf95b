"""What jobs request, and small experiments side by side."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest
from running import Result, proxflow, run, write_config
from toy_data import toy_settings, write_toy

from proxflow.config.study import load_study
from proxflow.data.machine import Machine, local_budget
from proxflow.data.threads import ThreadExecutor
from proxflow.errors import ProxflowError
from proxflow.pipeline import resources
from proxflow.pipeline.cache import Cache
from proxflow.pipeline.inputs import survey
from proxflow.pipeline.lanes import Helper, Lanes, OnWorker
from proxflow.pipeline.plan import plan_jobs
from proxflow.pipeline.resources import Resources

GRID = {"model.penalty": "elastic_net", "model.l1_ratio": [0.2, 0.4, 0.6, 0.8]}


@pytest.fixture(autouse=True)
def toy(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "this_machine", lambda: Machine(16, 64 * 10**9))
    write_toy(tmp_path / "toy.csv")


def plan_of(folder, **changes):
    study = load_study([write_config(folder, toy_settings(**changes))])
    return plan_jobs(study, survey(study.config.data.path, folder), survey((), folder))


def fits(plan):
    return [job for job in plan.jobs.values() if job.stage == "fit"]


@pytest.mark.parametrize(
    ("cores", "memory", "lanes"), [(1, "8GB", 1), (2, "8GB", 2), (8, "8GB", 4), (8, "2500MB", 2)]
)
def test_lanes_share_the_cores_and_the_memory(tmp_path, cores, memory, lanes):
    plan = plan_of(tmp_path, grid=GRID, cluster={"memory": memory})
    asked = Resources(plan, cores, submitted=False, shared=True)
    assert asked.lanes == lanes
    assert lanes * asked.threads("fit") == asked.threads("ingest") == cores
    assert lanes * asked.mem_mb("aggregate") == asked.mem_mb("ingest")


def test_an_experiment_that_can_fill_the_cores_gets_them_all(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "_SMALL_BYTES", 1000)
    assert Resources(plan_of(tmp_path, grid=GRID), 2, submitted=False, shared=True).lanes == 1


@pytest.mark.parametrize(
    ("cluster", "cores", "threads", "mem_mb"),
    [
        ({}, None, 1, 4000),
        ({}, 8, 8, 11000),
        ({"workers": 4, "memory": "6GB"}, None, 4, 6000),
        ({"kind": "slurm", "workers": 50, "memory": "64GB"}, 8, 1, 4000),
    ],
)
def test_a_submitted_job_requests_what_it_will_use(tmp_path, cluster, cores, threads, mem_mb):
    asked = Resources(plan_of(tmp_path, cluster=cluster), cores, submitted=True, shared=False)
    assert (asked.threads("fit"), asked.mem_mb("fit")) == (threads, mem_mb)
    if "kind" not in cluster:
        used = asked.cluster("fit", threads, mem_mb)
        assert (used.workers, used.memory) == (threads, mem_mb * 10**6)


def test_a_job_keeps_to_less_memory_than_it_asked_for(tmp_path):
    asked = Resources(plan_of(tmp_path), 2, submitted=False, shared=True)
    assert asked.cluster("ingest", 2, 900).memory == 900 * 10**6
    assert asked.cluster("ingest", 2, asked.mem_mb()).memory == "auto"


def test_jobs_run_at_once_and_each_is_followed_in_its_lane(tmp_path):
    class Meeting:
        def run(self, job, say):
            if job.stage == "fit":
                both.wait(30)
            return self

    both, lanes = Barrier(2), Lanes([Meeting(), Meeting()])
    lasts = list(plan_of(tmp_path, grid=GRID).outcomes.values())[:2]
    with ThreadPoolExecutor(2) as pool:
        used = list(pool.map(lambda last: lanes.run(last.inputs["fit"], print), lasts))
    assert used[0] is not used[1]
    assert [lanes.run(last, print) for last in reversed(lasts)] == used[::-1]


def test_a_helper_fits_passes_on_refusals_and_is_missed_when_it_dies(tmp_path):
    run(tmp_path, toy_settings())
    plan = plan_of(tmp_path, grid={"model.loss": ["auto", "poisson"]}, model={"lambdas": [0.5]})
    good, bad = fits(plan)
    said, cache = [], Cache(tmp_path / "results")
    with closing(Helper(plan, cache, local_budget(1, None))) as helper:
        helper.start()
        assert helper.run(good, said.append).fits_computed == 4
        assert "the loss is logistic" in said[0]
        with pytest.raises(ProxflowError, match="poisson"):
            helper.run(bad, print)
        os.kill(helper._process.pid, signal.SIGKILL)
        with pytest.raises(ProxflowError, match="died"):
            helper.run(good, print)
        assert helper.has_ended


def test_a_whole_job_runs_as_one_task(tmp_path):
    run(tmp_path, toy_settings())
    plan = plan_of(tmp_path, model={"lambdas": [0.5]})
    made = OnWorker(plan, Cache(tmp_path / "results"), ThreadExecutor(2)).run(*fits(plan), print)
    assert (made.fits_computed, len(made.uses)) == (4, 1)


@pytest.mark.parametrize("processes", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_side_by_side_gives_what_one_at_a_time_does(tmp_path, processes):
    cluster = {"memory": "3GB", "options": {"processes": processes}}
    config = write_config(tmp_path, toy_settings(grid=GRID, cluster=cluster))
    (tmp_path / "beside").mkdir()
    proxflow(tmp_path / "beside", "run", config, "--cores", "2")
    beside = Result(tmp_path / "beside/results/config").experiments
    for name, alone in run(tmp_path, config).experiments.items():
        assert beside[name].coefficients == pytest.approx(alone.coefficients, rel=1e-3)

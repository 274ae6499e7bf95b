import os
import signal
import time

import pytest
from running import COMMAND_SECONDS, Result, finish, proxflow, run, start, write_config
from toy_data import FITS_PER_LAMBDA, toy_settings, write_toy

LAMBDAS = 120
# The textbook solver makes many passes, which leaves time to interrupt it.
SLOW_PATH = toy_settings(
    model={"lambdas": {"count": LAMBDAS, "min_ratio": 0.01}}, solver={"method": "ista"}
)


@pytest.fixture
def fitting(tmp_path):
    """A run that has stored its first lambdas."""
    write_toy(tmp_path / "toy.csv")
    process = start(tmp_path, "run", write_config(tmp_path, SLOW_PATH))
    deadline = time.monotonic() + COMMAND_SECONDS
    try:
        while len(list(tmp_path.glob("results/.cache/lambdas/*/[!.]*"))) < 4:
            assert process.poll() is None, process.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.01)
        yield process
    finally:
        process.kill()


def test_a_killed_run_resumes_to_the_same_result(tmp_path, fitting):
    os.killpg(fitting.pid, signal.SIGKILL)
    finish(fitting, -signal.SIGKILL)
    proxflow(tmp_path, "run", "config.yaml")
    resumed = Result(tmp_path / "results" / "config")
    assert 0 < resumed.summary["fits_computed"] < LAMBDAS * FITS_PER_LAMBDA
    assert resumed.summary["seconds"]["ingest"] == 0

    (tmp_path / "whole").mkdir()
    whole = run(tmp_path / "whole", tmp_path / "config.yaml")
    for ours, theirs in zip(resumed.table("cv.csv"), whole.table("cv.csv"), strict=True):
        assert float(ours["objective"]) == pytest.approx(float(theirs["objective"]), rel=1e-5)


@pytest.mark.parametrize(
    "number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)]
)
def test_an_interrupt_ends_the_job_and_leaves_no_process(tmp_path, fitting, number):
    os.killpg(fitting.pid, number)
    stderr = finish(fitting, 128 + number).stderr
    assert stderr.endswith("Interrupted. The same command resumes from here.\n")
    assert not list(tmp_path.glob("results/.cache/fit/*/done.json"))
    with pytest.raises(ProcessLookupError):
        os.killpg(fitting.pid, 0)


def test_a_second_run_waits_and_then_uses_the_first_ones_work(tmp_path, fitting):
    os.kill(fitting.pid, signal.SIGSTOP)
    impatient = start(tmp_path, "run", "config.yaml")
    assert "Another run is using results/" in impatient.stderr.readline()
    impatient.send_signal(signal.SIGINT)
    finish(impatient, 128 + signal.SIGINT)
    second = start(tmp_path, "run", write_config(tmp_path, SLOW_PATH, name="second"))
    assert "Another run is using results/" in second.stderr.readline()
    os.kill(fitting.pid, signal.SIGCONT)
    finish(fitting)
    finish(second)
    results = [Result(tmp_path / "results" / name) for name in ("config", "second")]
    assert [r.summary["fits_computed"] for r in results] == [LAMBDAS * FITS_PER_LAMBDA, 0]
    assert results[0].coefficients == results[1].coefficients

"""The checks of benchmarks/cluster, at small sizes. Each script fails with its own message."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKS = Path(__file__).parents[2] / "benchmarks" / "cluster"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def check(script, *arguments):
    done = subprocess.run(
        [sys.executable, CHECKS / script, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_run_killed_in_the_fit_resumes_to_the_same_result():
    assert "SIGKILL in" in check("kills.py", "--kills", "1")


@pytest.mark.slow
def test_twenty_kills_meet_every_stage():
    met = check("kills.py").splitlines()[-1]
    assert all(stage in met for stage in ("ingest", "featurize", "scale", "fit", "aggregate"))


@pytest.mark.slow
def test_ten_times_the_rows_stay_within_the_budget():
    check("memory.py", "clicks", "--scales", "0.2", "2", "--memory", "1GB", "--slowdown", "inf")


@pytest.mark.slow
def test_object_storage():
    check("s3.py")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "program"), [("namespaces.py", "ip"), ("slurm.py", "slurmd"), ("ssh.py", "sshd")]
)
def test_real_clusters(script, program):
    if os.geteuid() != 0 or not shutil.which(program):
        pytest.skip(f"needs root and {program}")
    check(script)

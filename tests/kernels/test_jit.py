import os
import subprocess
import sys

import pytest

KERNELS = """
from proxflow.kernels.jit import kernel

@kernel
def double(x):
    return x + x
"""
CALL = """
import logging, sys
logging.basicConfig(level="INFO")
from doubling import double
print(*(double(eval(x)) for x in sys.argv[1:]), sum(double.stats.cache_misses.values()))
"""
# Neither process writes a file until both have looked at what the cache holds.
IN_STEP = """
import os, pathlib, time
def in_step(*paths, rename=os.replace):
    pathlib.Path(f"ready-{os.getpid()}").touch()
    deadline = time.monotonic() + 60
    while len(list(pathlib.Path().glob("ready-*"))) < 2 and time.monotonic() < deadline:
        time.sleep(0.01)
    rename(*paths)
os.replace = in_step
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "doubling.py").write_text(KERNELS)

    def start(*values, prelude="", **variables):
        environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | variables
        command = [sys.executable, "-c", prelude + CALL, *values]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes)

    return start


def printed(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output.split()


def test_kernels_run_where_nothing_can_be_written(start, tmp_path):
    # A file in a folder's place stops even root.
    (blocked := tmp_path / "__pycache__").touch()
    assert printed(start("2", HOME=str(blocked), XDG_CACHE_HOME=str(blocked))) == ["4", "1"]


def test_processes_that_compile_at_once_leave_every_signature_intact(start, tmp_path):
    both = [start(value, prelude=IN_STEP) for value in ("2", "0.25")]
    assert list(map(printed, both)) == [["4", "1"], ["0.5", "1"]]
    assert printed(start("2", "0.25")) == ["4", "0.5", "0"]

    torn, _ = (tmp_path / "__pycache__").glob("*.nbc")
    torn.write_bytes(torn.read_bytes()[:500])
    assert printed(start("2", "0.25")) == ["4", "0.5", "1"]

import os
import re

import pytest

from proxflow.data import machine
from proxflow.data.machine import LIBRARY_BYTES, MB, Machine, limited, local_budget
from proxflow.errors import ProxflowError

CGROUP_V2 = {
    "own": "0::/job/step",
    "job/memory.max": "900000000",
    "job/cpu.max": "250000 100000",
    "job/step/memory.max": "max",
    "job/step/cpu.max": "max 100000",
}
CGROUP_V1 = {
    "own": "4:memory:/job\n3:cpu,cpuacct:/job",
    "memory/job/memory.limit_in_bytes": "900000000",
    "cpu,cpuacct/job/cpu.cfs_quota_us": "250000",
    "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
    "cpu,cpuacct/cpu.cfs_quota_us": "-1",
    "cpu,cpuacct/cpu.cfs_period_us": "100000",
}


@pytest.fixture(autouse=True)
def eight_cores_outside_slurm(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(8), raising=False)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize("files", [CGROUP_V1, CGROUP_V2])
def test_control_groups_limit_the_machine(tmp_path, files):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert limited(tmp_path / "own", tmp_path) == Machine(3, 900 * MB)


@pytest.mark.parametrize("memory", [{"MEM_PER_NODE": "600"}, {"MEM_PER_CPU": "200"}])
def test_a_slurm_allocation_limits_the_machine(tmp_path, monkeypatch, memory):
    assert limited(tmp_path / "absent", tmp_path).cores == 8
    for name, value in {"CPUS_ON_NODE": "3", **memory}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert limited(tmp_path / "absent", tmp_path) == Machine(3, 600 * 2**20)


@pytest.mark.parametrize("processes", [False, True])
def test_the_figure_in_a_refusal_is_just_enough(processes):
    with pytest.raises(ProxflowError, match=r"cluster\.memory is 100MB") as raised:
        local_budget(4, 100 * MB, processes=processes)
    needed = int(re.search(r"needs (\d+)MB", str(raised.value))[1]) * MB
    budget = local_budget(4, needed, processes=processes)
    interpreters = 5 if processes else 1
    assert 4 * budget.task_bytes + budget.driver_bytes + interpreters * LIBRARY_BYTES <= needed
    with pytest.raises(ProxflowError):
        local_budget(4, needed - MB, processes=processes)


def test_workers_left_open_are_as_many_as_fit(monkeypatch):
    monkeypatch.setattr(machine, "this_machine", lambda: Machine(64, 64_000 * MB))
    assert local_budget(None, None).slots == 64
    assert 1 < local_budget(None, 1000 * MB).slots < 64

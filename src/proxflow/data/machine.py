"""The cores and memory that this process may use, and how a run divides them."""

import ctypes
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from proxflow.data.executor import Budget
from proxflow.errors import ProxflowError

MB = 10**6
LIBRARY_BYTES = 350 * MB
"""Anonymous memory of an interpreter that has loaded our libraries and compiled the kernels."""
LEAST_SHARE_BYTES = 32 * MB
"""Less than this for a task, or for the driver, would make chunks too small to be worth it."""
AUTO_SHARE = 0.5
"""Of the memory at hand. The rest is left for the page cache, which holds the chunks."""
ALLOCATOR_SLACK = 0.15
"""Allocators keep some freed memory, and it counts."""
_M_ARENA_MAX = -8
_CORES_PER_HEAP = 4


@dataclass(frozen=True)
class Machine:
    cores: int
    memory: int


@cache
def this_machine() -> Machine:
    """The tightest of the hardware, CPU affinity, control groups and a Slurm allocation."""
    return limited(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))


def limited(membership: Path, cgroups: Path) -> Machine:
    folders = list(_cgroup_folders(membership, cgroups))
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = min([allowed or 1, *_cgroup_cores(folders), *_slurm_cores()])
    memory = min([psutil.virtual_memory().total, *_cgroup_memory(folders), *_slurm_memory()])
    return Machine(cores, memory)


def local_budget(workers: int | None, memory: int | None, *, processes: bool = False) -> Budget:
    """Divide `memory`, which covers the whole run. Left open, workers are as many as fit."""
    machine = this_machine()

    def needed(slots: int) -> int:
        return least_memory(slots) + (slots * LIBRARY_BYTES if processes else 0)

    if memory is None:
        memory = max(auto_memory(), min(needed(workers or 1), machine.memory))
    fitting = (slots for slots in range(machine.cores, 0, -1) if needed(slots) <= memory)
    slots = workers or next(fitting, 1)
    require_memory(memory, needed(slots), f"a run with {slots} worker(s)")
    usable = usable_bytes(memory, interpreters=1 + slots if processes else 1)
    return Budget(slots, task_bytes=usable // (2 * slots), driver_bytes=usable // 2)


def auto_memory() -> int:
    return int(this_machine().memory * AUTO_SHARE)


def least_memory(slots: int) -> int:
    """What one process needs to run that many tasks, and to hold their inputs and results."""
    return LIBRARY_BYTES + math.ceil(2 * slots * LEAST_SHARE_BYTES / (1 - ALLOCATOR_SLACK))


def usable_bytes(memory: int, interpreters: int = 1) -> int:
    return int((memory - interpreters * LIBRARY_BYTES) * (1 - ALLOCATOR_SLACK))


def require_memory(memory: int, needed: int, purpose: str) -> None:
    if memory < needed:
        raise ProxflowError(
            f"cluster.memory is {memory // MB}MB, but {purpose} needs "
            f"{math.ceil(needed / MB)}MB. Raise cluster.memory."
        )


def share_heap() -> None:
    """Before threads start. glibc gives each its own heap, where up to 64 MB stay once freed."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, math.ceil(this_machine().cores / _CORES_PER_HEAP))


def release_memory() -> None:
    """Arrow and malloc keep what a stage has freed, where the next stage may not find it."""
    import pyarrow as pa  # Planning a run does without it.

    for pool in (pa.default_memory_pool(), pa.system_memory_pool()):
        pool.release_unused()


def _cgroup_folders(membership: Path, cgroups: Path) -> Iterator[Path]:
    """Our control groups and their ancestors, since a limit may sit on any of them."""
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        own = Path(group.lstrip("/"))
        yield from (cgroups / controllers / folder for folder in (own, *own.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """Empty where the files are absent or say `max`."""
    with suppress(OSError, ValueError):
        return [int(word) for name in names for word in (folder / name).read_text().split()]
    return []


def _cgroup_cores(folders: list[Path]) -> Iterator[int]:
    for folder in folders:
        match _numbers(folder, "cpu.max") or _numbers(
            folder, "cpu.cfs_quota_us", "cpu.cfs_period_us"
        ):
            case [quota, period] if quota > 0:
                yield math.ceil(quota / period)


def _cgroup_memory(folders: list[Path]) -> Iterator[int]:
    for folder in folders:
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            yield from _numbers(folder, name)


def _slurm(name: str) -> int:
    """0 where Slurm sets no limit."""
    return int(os.environ.get(f"SLURM_{name}") or 0)


def _slurm_cores() -> Iterator[int]:
    return filter(None, (_slurm("CPUS_PER_TASK"), _slurm("CPUS_ON_NODE")))


def _slurm_memory() -> Iterator[int]:
    mebibytes = (_slurm("MEM_PER_NODE"), _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE"))
    return (size * 2**20 for size in mebibytes if size)

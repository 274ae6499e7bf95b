"""What each job asks Snakemake for, and so which jobs run side by side."""

from dataclasses import dataclass
from functools import cached_property

from proxflow.config import ClusterConfig
from proxflow.data.machine import LIBRARY_BYTES, MB, auto_memory, this_machine
from proxflow.pipeline.plan import Plan

SIDE_BY_SIDE = ("fit", "aggregate")
"""The stages that an experiment has to itself."""
_SMALL_BYTES = 16 * MB
"""Of input for each core. On less, the driver's own arithmetic outweighs the passes."""
_LEAST_FITS = 4
"""Fewer do not repay the start of another process."""
_LANE_BYTES = 3 * LIBRARY_BYTES
_SUBMITTED_BYTES, _SUBMITTED_THREAD_BYTES = 3000 * MB, 1000 * MB
"""Asked of a batch system where the config names no memory. A job keeps to what it is given."""


@dataclass(frozen=True)
class Resources:
    plan: Plan
    cores: int | None
    """Snakemake's limit."""
    submitted: bool
    """Jobs go to a batch system."""
    shared: bool
    """Jobs are threads of one process."""

    @cached_property
    def lanes(self) -> int:
        """How many experiments run at once."""
        fits = sum(job.stage == "fit" for job in self.plan.jobs.values())
        small = sum(file.size for file in self.plan.train.files) <= _SMALL_BYTES * self._cores
        if not (self.shared and small and fits >= _LEAST_FITS) or self._cluster.report:
            return 1
        if self._cluster.kind != "local":
            return min(fits, self._cores)
        return max(min(fits, self._cores, this_machine().cores, self._memory // _LANE_BYTES), 1)

    def threads(self, stage: str | None = None) -> int:
        return self._cores // self._sharing(stage)

    def mem_mb(self, stage: str | None = None) -> int:
        return self._memory // self._sharing(stage) // MB

    def cluster(self, stage: str, threads: int, mem_mb: int) -> ClusterConfig:
        """The config's, kept to what Snakemake has granted the first job."""
        config, sharing = self._cluster, self._sharing(stage)
        if config.kind != "local":
            return config
        granted: dict[str, int] = {}
        cores = self._cores if threads == self.threads(stage) else threads * sharing
        if config.workers == "auto" and cores < this_machine().cores:
            granted["workers"] = cores
        if self.submitted or mem_mb != self.mem_mb(stage):
            granted["memory"] = mem_mb * sharing * MB
        return config.model_copy(update=granted)

    def _sharing(self, stage: str | None) -> int:
        return self.lanes if stage in SIDE_BY_SIDE else 1

    @property
    def _cluster(self) -> ClusterConfig:
        return self.plan.study.config.cluster

    @property
    def _cores(self) -> int:
        """A submitted job that only steers a cluster needs one."""
        config = self._cluster
        if config.kind != "local":
            return 1 if self.submitted else self.cores or 1
        if config.workers == "auto":
            return self.cores or 1
        return min(config.workers, self.cores or config.workers)

    @property
    def _memory(self) -> int:
        if self._cluster.kind == "local" and self._cluster.memory != "auto":
            return int(self._cluster.memory)
        if self.submitted:
            return _SUBMITTED_BYTES + _SUBMITTED_THREAD_BYTES * self._cores
        return auto_memory()

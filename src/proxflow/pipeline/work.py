"""What a stage is given, and what it hands back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from proxflow.data.executor import Executor
from proxflow.data.store import ZarrSink, load_record, save_record
from proxflow.pipeline.cache import Cache
from proxflow.pipeline.plan import Job, Plan

T = TypeVar("T")


@dataclass(frozen=True)
class Work:
    job: Job
    plan: Plan
    cache: Cache
    executor: Executor
    say: Callable[[str], None]
    """Tells the user something once, however many jobs of the run would."""
    handed: object = None
    """What the job just before left in memory, if it is one of this job's inputs."""
    uses: list[str] = field(default_factory=list)
    """Cache entries beyond the job's inputs."""

    @property
    def folder(self) -> Path:
        return self.cache.folder(self.job.entry).absolute()

    @property
    def sink(self) -> ZarrSink:
        return ZarrSink(self.folder)

    def use(self, entry: str) -> Path:
        """The folder of an entry that no job stands for."""
        self.uses.append(entry)
        self.cache.hold(self.plan.study.config.name, [entry])
        return self.cache.folder(entry).absolute()

    def save(self, *records: object) -> None:
        for record in records:
            save_record(self.folder, type(record).__name__.lower(), record)

    def load(self, stage: str, cls: type[T]) -> T:
        folder = self.cache.folder(self.job.inputs[stage].entry)
        return load_record(folder, cls.__name__.lower(), cls)


@dataclass(frozen=True)
class Made:
    summary: str
    """A few words for the terminal."""
    fits_computed: int = 0
    checksums: dict[str, str] = field(default_factory=dict)
    uses: Sequence[str] = ()
    """Those of its `Work`."""
    handover: object = None
    """For the next job, to save it from building the same thing again."""

"""What a stage is given, and what it hands back."""

from collections.abc import Callable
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

    @property
    def folder(self) -> Path:
        return self.cache.folder(self.job.entry).absolute()

    @property
    def sink(self) -> ZarrSink:
        return ZarrSink(self.folder)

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
    uses: tuple[str, ...] = ()
    """Cache entries beyond the job's inputs."""
    checksums: dict[str, str] = field(default_factory=dict)

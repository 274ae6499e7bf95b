"""What a model knows besides its numbers: its columns, their spelling, and its classes."""

import logging
from dataclasses import asdict, dataclass, fields

import numpy as np

from proxflow.arrays import Array, Ints
from proxflow.config.settings import DataConfig
from proxflow.data.table import Labels, Schema
from proxflow.metrics.scores import Task

_NAMED_COLUMNS = 5


@dataclass(frozen=True)
class Reading:
    """The keys of `data` that say how files are spelled. No path: it may hold credentials."""

    columns: tuple[str, ...] | None
    delimiter: str
    decimal: str
    quote: str
    encoding: str
    missing: tuple[str, ...]
    escape: str = "auto"

    @classmethod
    def of(cls, data: DataConfig) -> "Reading":
        return cls(**{field.name: getattr(data, field.name) for field in fields(cls)})

    def config(self) -> DataConfig:
        return DataConfig(**asdict(self))


@dataclass(frozen=True)
class Description:
    schema: Schema
    reading: Reading
    task: Task
    class_values: tuple[float, ...] | None
    """Of the task's classes, where they are numbers."""

    @property
    def labels(self) -> Labels:
        return Labels(self.task.classes, self.class_values)

    @property
    def classes(self) -> Array:
        """As integers, other numbers or text, whichever the training labels were."""
        if self.class_values is None:
            return np.array(self.task.classes, dtype=object)
        values = np.array(self.class_values)
        whole = ((values == np.trunc(values)) & (np.abs(values) < 2**63)).all()
        return values.astype(np.int64) if whole else values

    def is_sound(self, outputs: int) -> bool:
        """Whether one that was read from a file suits a model with so many outputs."""
        classes = len(self.task.classes)
        if not classes:
            return outputs == 1
        has_values = self.class_values is None or len(self.class_values) == classes
        has_outputs = outputs == classes or (outputs, classes) == (1, 2)
        return has_values and has_outputs and 0 <= self.task.positive < classes

    def report_unseen(self, counts: Ints) -> dict[str, int]:
        """Say how many rows have new levels, and return the count of each column that has any."""
        found = {self.schema.categorical[j]: int(counts[j]) for j in np.flatnonzero(counts)}
        if found:
            worst = sorted(found.items(), key=lambda item: -item[1])[:_NAMED_COLUMNS]
            logging.getLogger("proxflow").warning(
                "%s value(s) with a level unseen in training contribute nothing: %s%s.",
                f"{sum(found.values()):,}",
                ", ".join(f"{count:,} in {name!r}" for name, count in worst),
                ", ..." if len(found) > len(worst) else "",
            )
        return found

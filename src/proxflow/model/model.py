"""The model as users hold it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from proxflow import ingest
from proxflow.arrays import Array, Floats
from proxflow.data.table import Rows
from proxflow.data.threads import ThreadExecutor
from proxflow.errors import ProxflowError
from proxflow.metrics.scores import Task
from proxflow.model.description import Description
from proxflow.model.folder import read_folder, write_folder
from proxflow.model.linear import Linear, Margins


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """`data` is a pandas or Arrow frame, a NumPy or SciPy matrix, or a path, glob or URL.

    Columns are matched by name, or by position where they have none. An `offset` goes with data
    in memory; otherwise it comes from the column that held it in training.
    """

    description: Description
    linear: Linear

    @property
    def task(self) -> Task:
        return self.description.task

    @property
    def classes(self) -> Array:
        """Sorted, as in the columns of `predict_proba`. Empty for regression."""
        return self.description.classes

    def predict(self, data: Any, *, offset: Any = None) -> Array:
        """Each row's label, or its expected value."""
        margins = self._margins_of(data, offset)
        if not self.task.classes:
            return self.task.expect(margins)
        return self.classes[self.task.decide(margins)]

    def predict_proba(self, data: Any, *, offset: Any = None) -> Floats:
        """(rows, classes)"""
        if not self.task.gives_probabilities:
            raise ProxflowError(
                f"The {self.task.loss} loss gives no probabilities. Use decision_function, or "
                "train with the logistic or multinomial loss."
            )
        return probabilities(self.task, self._margins_of(data, offset))

    def decision_function(self, data: Any, *, offset: Any = None) -> Floats:
        """The margins: (rows,), high for the positive class, or (rows, classes) for many."""
        margins = self._margins_of(data, offset)
        return margins if len(self.task.classes) > 2 else self.task.score(margins)

    def margins(self, rows: Rows) -> Floats:
        """(rows, outputs) for rows that have been read by the model's schema."""
        return self.linear.margins(rows).values

    def save(self, folder: str | os.PathLike[str]) -> None:
        write_folder(Path(folder), self.description, self.linear)

    def __repr__(self) -> str:
        used = len(self.linear.dense.places) + len(self.linear.sparse.places)
        return f"<proxflow model: {self.task.loss} loss, {used:,} features in use>"

    def _margins_of(self, data: Any, offset: Any) -> Floats:
        schema = self.description.schema
        if not isinstance(data, str | os.PathLike):
            rows = ingest.frame_rows(schema, data, self.description.reading.missing, offset=offset)
            blocks = [self.linear.margins(rows)]
        elif offset is None:
            blocks = list(self._file_margins(data))
        else:
            raise ProxflowError("A file's offsets come from its own column. Leave out `offset`.")
        no_rows = np.empty((0, len(self.linear.intercept)))
        no_levels = np.zeros(len(schema.categorical), np.int64)
        self.description.report_unseen(sum((block.unseen for block in blocks), no_levels))
        return np.concatenate([no_rows, *(block.values for block in blocks)])

    def _file_margins(self, path: str | os.PathLike[str]) -> Iterator[Margins]:
        about, executor = self.description, ThreadExecutor()
        blocks = ingest.read_blocks(
            about.schema, [path], about.reading.config(), budget=executor.budget
        )
        return executor.map(
            "predict", blocks, lambda block: self.linear.margins(block.parse().rows)
        )


def load(folder: str | os.PathLike[str]) -> Model:
    """The model in `results/<name>/model`. It needs neither Snakemake nor a cluster."""
    return Model(*read_folder(Path(folder)))


def probabilities(task: Task, margins: Floats) -> Floats:
    """(rows, classes) from (rows, outputs). One output is the positive class's against 0."""
    if margins.shape[1] == 1:
        margins = margins * (np.arange(2) == task.positive)
    odds: Floats = np.exp(margins - margins.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds

"""The model as users hold it."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from proxflow import ingest
from proxflow.arrays import Array, Floats
from proxflow.data.table import Rows
from proxflow.data.threads import ThreadExecutor
from proxflow.errors import ProxflowError
from proxflow.features.record import Record
from proxflow.ingest.serving import FrameReader
from proxflow.metrics.scores import Task
from proxflow.model.description import Description
from proxflow.model.folder import Notes, read_folder, write_folder
from proxflow.model.linear import Linear
from proxflow.model.reasons import NO_REASON, Explainer, check_count

T = TypeVar("T")
REASON = np.dtype([("reason", object), ("contribution", np.float64)])


@dataclass(frozen=True, eq=False, repr=False)
class Model(Record):
    """`data` is a frame, a dict that is one row, a NumPy or SciPy matrix, or a path, glob or URL.
    Genes come in an AnnData, and genotypes in a list of PLINK files and their table of samples.

    Columns are matched by name, or by position where they have none. An `offset` goes with data
    in memory; otherwise it comes from the column that held it in training.
    """

    description: Description
    linear: Linear
    notes: Notes = field(default_factory=Notes)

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

    def predict_interval(self, data: Any, level: float = 0.9, *, offset: Any = None) -> Floats:
        """(rows, 2): low and high, between which the share `level` of new targets falls."""
        return self.interval(self._margins_of(data, offset), level)

    def explain(self, data: Any, count: int = 5, *, offset: Any = None) -> Array:
        """(rows, count), with the fields `reason` and `contribution`: the largest terms of each
        row's margin, against the average training row. None and NaN where a row has no more."""
        check_count(count)
        labels = self.explainer.labels
        parts: list[Array] = [np.empty((0, count), REASON)]
        for found in self._map(partial(self.explainer.reasons, count=count), data, offset):
            parts.append(part := np.empty(found.labels.shape, REASON))
            given = found.labels != NO_REASON
            part["reason"][given], part["contribution"] = (
                labels[found.labels[given]],
                found.contributions,
            )
        return np.concatenate(parts)

    def with_threshold(self, threshold: float) -> "Model":
        """The same model, which calls a row positive above this probability."""
        if not self.task.binary:
            has = f"{len(self.task.classes)} classes" if self.task.classes else "a numeric target"
            raise ProxflowError(f"A threshold needs two classes, and this model has {has}.")
        if not 0 < threshold < 1:
            raise ProxflowError(f"A threshold is a probability between 0 and 1, not {threshold}.")
        task = replace(self.task, threshold=float(threshold))
        return replace(self, description=replace(self.description, task=task))

    def interval(self, margins: Floats, level: float) -> Floats:
        """`predict_interval` for (rows, 1) margins."""
        if self.task.family.kind != "regression":
            raise ProxflowError(f"Intervals are for regression, not for the {self.task.loss} loss.")
        if self.notes.errors is None:
            raise ProxflowError(
                "This model has no out-of-fold errors to make intervals from: it was fitted "
                "without folds, or by proxflow 0.1.0.\nTrain it again with cross-validation."
            )
        return self.notes.errors.interval(self.task.family.link, margins[:, 0], level)

    def scores(self, values: Floats) -> Floats:
        """(..., outputs) margins or weights, with two classes as one column for the positive."""
        return self.task.score(values)[..., None] if self.task.binary else values

    def margins(self, rows: Rows) -> Floats:
        """(rows, outputs) for rows that have been read by the model's schema."""
        return self.linear.margins(rows).values

    def save(self, folder: str | os.PathLike[str]) -> None:
        write_folder(Path(folder), self.description, self.linear, self.notes)

    def __repr__(self) -> str:
        used = len(self.linear.features)
        return f"<proxflow model: {self.task.loss} loss, {used:,} features in use>"

    @cached_property
    def explainer(self) -> Explainer:
        if self.notes.legend is None:
            raise ProxflowError(
                "This model was trained by proxflow 0.1.0, which kept no names or means of its "
                "features, so it cannot explain its predictions.\nTrain it again."
            )
        weights = self.scores(self.linear.weights)
        return Explainer(self.linear, self.notes.legend, weights, self.description.schema)

    @cached_property
    def _reader(self) -> FrameReader:
        return FrameReader(self.description.schema, self.description.reading.missing)

    def _margins_of(self, data: Any, offset: Any) -> Floats:
        blocks = self._map(self.linear.margins, data, offset)
        if len(blocks) == 1:
            self.description.report_unseen(blocks[0].unseen)
            return blocks[0].values
        no_rows = np.empty((0, len(self.linear.intercept)))
        no_levels = np.zeros(len(self.description.schema.categorical), np.int64)
        self.description.report_unseen(sum((block.unseen for block in blocks), no_levels))
        return np.concatenate([no_rows, *(block.values for block in blocks)])

    def _map(self, work: Callable[[Rows], T], data: Any, offset: Any) -> list[T]:
        """`work` on each block of rows."""
        is_cohort = self.description.schema.has_calls and isinstance(data, list | tuple)
        paths = data if is_cohort else [data]
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            return [work(self._reader.rows(data, offset))]
        if offset is not None:
            raise ProxflowError("A file's offsets come from its own column. Leave out `offset`.")
        about, executor = self.description, ThreadExecutor()
        blocks = ingest.read_blocks(
            about.schema, paths, about.reading.config(), budget=executor.budget
        )
        return list(executor.map("predict", blocks, lambda block: work(block.parse().rows)))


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

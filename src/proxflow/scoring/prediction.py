"""One output row for each input row, in order, a block at a time."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from proxflow import ingest
from proxflow.arrays import Array, Floats, Ints
from proxflow.data.executor import Executor
from proxflow.errors import ProxflowError
from proxflow.metrics import Task
from proxflow.model.model import Model, probabilities
from proxflow.model.outputs import PREDICTION, SCORE, kept_names, probability_name
from proxflow.model.reasons import NO_REASON, Reasons, check_count
from proxflow.progress import progress
from proxflow.scoring.output import OutputBlock, as_csv, encoder_for, writing


@dataclass(frozen=True)
class Predicted:
    rows: int
    unseen: dict[str, int]
    """For each categorical column that had any, the rows with a level new to the model."""


def predict_file(
    model: Model,
    paths: Iterable[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    keep: Sequence[str],
    executor: Executor,
    *,
    interval: float | None = None,
    explain: int | None = None,
) -> Predicted:
    """Write the kept columns, `prediction`, and `p_<class>` or else `score`.

    `low` and `high` follow at the level `interval`, and then `explain` reasons for each row.
    """
    about, paths, out = model.description, list(paths), Path(out)
    labels, budget = None, executor.budget
    if explain is not None:
        check_count(explain)
        labels = pa.array(model.explainer.labels, pa.large_string())
        # Each reason can take more room than the row that it explains.
        task, driver = budget.task_bytes // (1 + explain), budget.driver_bytes // (1 + explain)
        budget = replace(budget, task_bytes=task, driver_bytes=driver)
    predictor = _Predictor(model, encoder_for(out), interval, explain or 0, labels)
    header = predictor.without_rows(keep)  # It also refuses a bad request before any reading.
    _refuse_to_overwrite(paths, out)
    blocks = ingest.read_blocks(
        about.schema, paths, about.reading.config(), keep=keep, budget=budget
    )
    rows, unseen = 0, np.zeros(len(about.schema.categorical), np.int64)
    with writing(out) as write, progress("predict", unit="rows") as advance:
        for done in executor.map("predict", blocks, predictor):
            if done.rows:
                write(done.encoded)
                advance(done.rows)
                rows, unseen = rows + done.rows, unseen + done.unseen
        if not rows:
            write(header)
    return Predicted(rows, about.report_unseen(unseen))


@dataclass(frozen=True)
class _Done:
    rows: int
    encoded: OutputBlock
    unseen: Ints


@dataclass(frozen=True)
class _Predictor:
    model: Model
    encode: Callable[[pa.Table], OutputBlock]
    level: float | None
    explain: int
    labels: pa.Array | None
    """Of the reasons."""

    def __call__(self, block: "ingest.Block") -> _Done:
        parsed = block.parse()
        rows, margins = parsed.rows, self.model.linear.margins(parsed.rows)
        reasons = self.model.explainer.reasons(rows, self.explain) if self.explain else None
        return _Done(rows.count, self._output(parsed.kept, margins.values, reasons), margins.unseen)

    def without_rows(self, keep: Sequence[str]) -> OutputBlock:
        kept = pa.table({name: pa.array([], pa.string()) for name in keep})
        reasons = Reasons(np.empty((0, self.explain), np.int32), np.empty((0, self.explain)))
        return self._output(kept, np.empty((0, len(self.model.linear.intercept))), reasons)

    def _output(self, kept: pa.Table, margins: Floats, reasons: Reasons | None) -> OutputBlock:
        # Text keeps a label's spelling, such as +1. A typed file gets numbers as numbers.
        classes = self.model.task.classes if self.encode is as_csv else self.model.classes
        own = predicted_columns(self.model.task, margins, classes)
        if self.level is not None:
            own["low"], own["high"] = map(pa.array, self.model.interval(margins, self.level).T)
        if reasons and self.labels is not None:
            ranked = zip(reasons.labels.T, reasons.contributions.T, strict=True)
            for rank, (labels, values) in enumerate(ranked, 1):
                none = labels == NO_REASON
                own[f"reason_{rank}"] = self.labels.take(pa.array(labels, mask=none))
                own[f"contribution_{rank}"] = pa.array(values, mask=none)
        columns = dict(zip(kept_names(kept.column_names, own), kept.columns, strict=True))
        return self.encode(pa.table(columns | own))


def predicted_columns(
    task: Task, margins: Floats, labels: Sequence[str] | Array
) -> dict[str, pa.Array]:
    """`prediction`, and `p_<class>` or else `score`."""
    if task.classes:
        columns = {PREDICTION: pa.array(labels).take(task.decide(margins))}
    else:
        columns = {PREDICTION: pa.array(task.expect(margins))}
    if not task.gives_probabilities:
        return columns | {SCORE: pa.array(task.score(margins))}
    by_class = zip(task.classes, probabilities(task, margins).T, strict=True)
    return columns | {probability_name(name): pa.array(p) for name, p in by_class}


def _refuse_to_overwrite(paths: Sequence[str | os.PathLike[str]], out: Path) -> None:
    inputs = (source.local for source in ingest.list_sources(paths))
    if out.exists() and any(file and out.samefile(file) for file in inputs):
        raise ProxflowError(f"{out} is also an input, and would be lost.\nChoose another output.")

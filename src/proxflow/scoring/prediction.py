"""One output row for each input row, in order, a block at a time."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from proxflow import ingest
from proxflow.arrays import Floats, Ints
from proxflow.data.executor import Executor
from proxflow.errors import ProxflowError
from proxflow.model.model import Model, probabilities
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
) -> Predicted:
    """Write the kept columns, `prediction`, and `p_<class>` or else `score`."""
    about, paths, out = model.description, list(paths), Path(out)
    predictor = _Predictor(model, encoder_for(out))
    _refuse_to_overwrite(paths, out)
    blocks = ingest.read_blocks(
        about.schema, paths, about.reading.config(), keep=keep, budget=executor.budget
    )
    rows, unseen = 0, np.zeros(len(about.schema.categorical), np.int64)
    with writing(out) as write, progress("predict", unit="rows") as advance:
        for done in executor.map("predict", blocks, predictor):
            if done.rows:
                write(done.encoded)
                advance(done.rows)
                rows, unseen = rows + done.rows, unseen + done.unseen
        if not rows:
            kept = pa.table({name: pa.array([], pa.string()) for name in keep})
            write(predictor.output(kept, np.empty((0, len(model.linear.intercept)))))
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

    def __call__(self, block: "ingest.Block") -> _Done:
        parsed = block.parse()
        margins = self.model.linear.margins(parsed.rows)
        return _Done(parsed.rows.count, self.output(parsed.kept, margins.values), margins.unseen)

    def output(self, kept: pa.Table, margins: Floats) -> OutputBlock:
        own, columns = self._columns(margins), {}
        for name, column in zip(kept.column_names, kept.columns, strict=True):
            while name in own or name in columns:
                name = f"input_{name}"
            columns[name] = column
        return self.encode(pa.table(columns | own))

    def _columns(self, margins: Floats) -> dict[str, pa.Array]:
        task = self.model.task
        if task.classes:
            # Text keeps a label's spelling, such as +1. A typed file gets numbers as numbers.
            labels = task.classes if self.encode is as_csv else self.model.classes
            columns = {"prediction": pa.array(labels).take(task.decide(margins))}
        else:
            columns = {"prediction": pa.array(task.expect(margins))}
        if not task.gives_probabilities:
            return columns | {"score": pa.array(task.score(margins))}
        by_class = zip(task.classes, probabilities(task, margins).T, strict=True)
        return columns | {f"p_{name}": pa.array(p) for name, p in by_class}


def _refuse_to_overwrite(paths: Sequence[str | os.PathLike[str]], out: Path) -> None:
    inputs = (source.local for source in ingest.list_sources(paths))
    if out.exists() and any(file and out.samefile(file) for file in inputs):
        raise ProxflowError(f"{out} is also an input, and would be lost.\nChoose another output.")

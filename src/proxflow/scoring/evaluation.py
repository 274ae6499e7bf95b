"""Margins of labelled rows, computed once and stored, since metrics take several passes."""

import math
import operator
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from proxflow import ingest
from proxflow.arrays import Floats, Ints
from proxflow.data.chunks import Arrays, Chunk, MemorySink, Sink
from proxflow.data.executor import Executor
from proxflow.data.records import pack, unpack
from proxflow.data.store import ZarrSink
from proxflow.data.table import Coded, Rows, Table, label_indices
from proxflow.errors import ProxflowError
from proxflow.metrics import Scored, ScoreSource, measure
from proxflow.model import Model
from proxflow.split import HOLDOUT, Split, SplitChunk


def score_table(
    model: Model,
    table: Table,
    executor: Executor,
    only: Split | None = None,
    sink: Sink | None = None,
) -> ScoreSource:
    """The margins of a table, or `only` of a split's holdout. With no sink they stay in memory."""
    scorer = _Scorer(model, sink or MemorySink())
    if only is None:
        chunks = executor.map("score", enumerate(table.chunks), scorer.whole)
    else:
        chunks = executor.map("score", only.beside(table), scorer.holdout)
    return _source(model, list(chunks), executor)


def evaluate_file(
    model: Model, paths: Iterable[str | os.PathLike[str]], executor: Executor
) -> dict[str, Any]:
    """Every metric of the model's task, or None where it is undefined, and the row counts."""
    about = model.description
    with tempfile.TemporaryDirectory(prefix="proxflow-") as folder:
        # As ingest's sink, the scorer stores margins where the rows would have gone.
        scorer = _Scorer(model, ZarrSink(Path(folder)))
        read = ingest.ingest_like(about.schema, paths, about.reading.config(), scorer, executor)
        measured = measure(model.task, _source(model, read.chunks, executor), executor)
    return {
        **{name: x.item() if math.isfinite(x.item()) else None for name, x in measured.items()},
        "rows": sum(chunk.rows for chunk in read.chunks),
        "rows_dropped": read.rows_dropped,
    }


@dataclass(frozen=True)
class _ScoredRows:
    margins: Floats
    y: Floats | Ints
    weight: Floats | None
    offset: Floats | None
    unseen: Ints


@dataclass(frozen=True)
class _Scorer:
    model: Model
    sink: Sink

    def write(self, name: str, rows: int, arrays: Arrays) -> Chunk:
        return self._store(name, unpack(Rows, arrays), np.arange(rows))

    def whole(self, numbered: tuple[int, Chunk]) -> Chunk:
        index, chunk = numbered
        return self.write(f"scores-{index:06}", chunk.rows, chunk.load())

    def holdout(self, piece: SplitChunk) -> Chunk:
        rows, part = piece.load()
        return self._store(f"scores-{piece.index:06}", rows, np.flatnonzero(part == HOLDOUT))

    def _store(self, name: str, rows: Rows, chosen: Ints) -> Chunk:
        margins = self.model.linear.margins(rows, chosen)
        weight = None if rows.weight is None else rows.weight[chosen]
        offset = None if rows.offset is None else rows.offset[chosen]
        y = self._truth(rows)[chosen]
        scored = _ScoredRows(margins.values, y, weight, offset, margins.unseen)
        return self.sink.write(name, len(chosen), pack(scored))

    def _truth(self, rows: Rows) -> Floats | Ints:
        assert rows.target is not None
        if self.model.task.classes or isinstance(rows.target, Coded):
            return label_indices(rows.target, self.model.description.labels)
        return rows.target


def _source(model: Model, chunks: Sequence[Chunk], executor: Executor) -> ScoreSource:
    chunks = [chunk for chunk in chunks if chunk.rows]
    if not chunks:
        raise ProxflowError("No row has a target, so there is nothing to score.")
    model.description.report_unseen(executor.reduce("unseen", chunks, _unseen, operator.add))
    return ScoreSource(chunks, _read)


def _unseen(chunks: Iterable[Chunk]) -> Ints:
    total: Ints = np.sum([unpack(_ScoredRows, chunk.load()).unseen for chunk in chunks], axis=0)
    return total


def _read(chunk: Chunk) -> Iterator[Scored]:
    rows = unpack(_ScoredRows, chunk.load())
    yield Scored(0, rows.margins[:, None], rows.y, rows.weight, rows.offset)

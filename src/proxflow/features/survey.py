"""The sweep in which terms are learned. It sees the cross-validation rows, and never the target."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Generic, TypeVar

import numpy as np

from proxflow.arrays import Floats
from proxflow.data.executor import Executor
from proxflow.data.table import Table
from proxflow.features.batch import Batch
from proxflow.split import Split, SplitChunk

Seen = TypeVar("Seen")
Learned = TypeVar("Learned", covariant=True)


@dataclass(frozen=True)
class Surveyed:
    batch: Batch
    """The cross-validation rows of one chunk."""
    weight: Floats
    """Of every row of the chunk; 0 outside the batch."""
    earlier: int
    total: int
    """Cross-validation rows before this chunk, and in all."""


class Survey(ABC, Generic[Seen, Learned]):
    """How a term is learned, whichever way the rows are chunked."""

    @abstractmethod
    def observe(self, chunk: Surveyed) -> Seen: ...

    @abstractmethod
    def merge(self, first: Seen, second: Seen) -> Seen: ...

    @abstractmethod
    def conclude(self, seen: Seen) -> Learned: ...


def run_surveys(
    surveys: Sequence[Survey[Any, Learned]], table: Table, split: Split, executor: Executor
) -> list[Learned]:
    """All in one pass."""
    if not surveys:
        return []
    sweep = _Sweep(tuple(surveys), int(split.chunk_rows.sum()))
    seen = executor.reduce("featurize-learn", split.cross_validated(table), sweep.run, sweep.merge)
    return [survey.conclude(each) for survey, each in zip(surveys, seen, strict=True)]


@dataclass(frozen=True)
class _Sweep:
    surveys: tuple[Survey[Any, Any], ...]
    total: int

    def run(self, pieces: Iterable[SplitChunk]) -> list[Any]:
        return reduce(self.merge, map(self._observe, pieces))

    def merge(self, first: list[Any], second: list[Any]) -> list[Any]:
        return [s.merge(a, b) for s, a, b in zip(self.surveys, first, second, strict=True)]

    def _observe(self, piece: SplitChunk) -> list[Any]:
        rows, part = piece.load()
        weight = np.where(part >= 0, 1.0 if rows.weight is None else rows.weight, 0.0)
        chunk = Surveyed(Batch(rows, np.flatnonzero(part >= 0)), weight, piece.earlier, self.total)
        return [survey.observe(chunk) for survey in self.surveys]

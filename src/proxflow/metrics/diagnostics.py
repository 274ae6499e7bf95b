"""A close look at one model's predictions, with the folds pooled."""

import math
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np

from proxflow.arrays import Floats
from proxflow.data.executor import Executor
from proxflow.metrics import curves
from proxflow.metrics.bands import Bands, BandSums, CutSearch, by_prediction, by_rate
from proxflow.metrics.curves import Calibration, Curve
from proxflow.metrics.decisions import ClassCounts
from proxflow.metrics.ranking import EdgeSearch, Entries, RankCounts
from proxflow.metrics.residuals import ResidualBins, Residuals, ResidualSample
from proxflow.metrics.scores import Scored, ScoreSource, Task
from proxflow.metrics.tally import tally, tally_all

MAX_RANKED_CLASSES = 30


@dataclass(frozen=True)
class ClassFigures:
    """None is an undefined value."""

    name: str
    support: float
    precision: float | None
    recall: float | None
    f1: float | None


@dataclass(frozen=True)
class Ranking:
    """How well one class is told from the rest."""

    name: str
    prevalence: float
    auc: float
    pr_auc: float
    roc: Curve
    precision_recall: Curve


@dataclass(frozen=True)
class Diagnostics:
    """Plain numbers and lists, all by row weight. What does not apply to the task is empty."""

    confusion: list[list[float]] = field(default_factory=list)
    """[actual][predicted]"""
    classes: list[ClassFigures] = field(default_factory=list)
    rankings: list[Ranking] = field(default_factory=list)
    """Of the positive class; of each class, where there are three to `MAX_RANKED_CLASSES`."""
    calibration: Calibration | None = None
    """Of the ranked classes together."""
    residuals: Residuals | None = None
    by_prediction: Bands | None = None
    by_rate: Bands | None = None
    """Where rows have an exposure. Its means are per unit of that."""


def diagnose(task: Task, source: ScoreSource, executor: Executor) -> Diagnostics:
    """Two passes over a source that holds one model's margins."""
    if not task.classes:
        return _diagnose_regression(task, source, executor)
    if len(task.classes) > MAX_RANKED_CLASSES:
        matrix = tally("diagnose", source, executor, partial(_Confusion, task)).matrix
        return Diagnostics(matrix.tolist(), _class_figures(task, matrix))
    names = [task.classes[task.positive]] if task.binary else task.classes
    enter = partial(_enter_classes, task)
    edges = tally("rank", source, executor, partial(EdgeSearch, enter, len(names), 1)).edges()
    starts: list[Callable[[], Any]] = [partial(_Confusion, task), partial(RankCounts, enter, edges)]
    confusion, ranks = tally_all("diagnose", source, executor, starts)
    return Diagnostics(
        confusion=confusion.matrix.tolist(),
        classes=_class_figures(task, confusion.matrix),
        rankings=list(_rankings(list(names), ranks)),
        calibration=_calibration(task, ranks) if confusion.matrix.any() else None,
    )


def _diagnose_regression(task: Task, source: ScoreSource, executor: Executor) -> Diagnostics:
    starts: list[Callable[[], Any]] = [partial(ResidualSample, task)]
    starts += [partial(CutSearch, task, rank) for rank in (by_prediction, by_rate)]
    drawn, *searches = tally_all("sample", source, executor, starts)
    if not len(sample := drawn.sample.values()):
        return Diagnostics()
    starts = [partial(ResidualBins, task, sample)]
    starts += [partial(BandSums, task, search.rank, search.cuts()) for search in searches]
    bins, predictions, rates = tally_all("residuals", source, executor, starts)
    return Diagnostics(
        residuals=bins.residuals(sample), by_prediction=predictions.bands(), by_rate=rates.bands()
    )


class _Confusion:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.matrix = np.zeros((len(task.classes),) * 2)

    def add(self, block: Scored, random: np.random.Generator) -> None:
        cells = block.y.astype(np.intp) * len(self.matrix) + self.task.decide(block.margins[:, 0])
        np.add.at(self.matrix.reshape(-1), cells, block.row_weights)

    def joined(self, other: Self) -> Self:
        both = copy(self)
        both.matrix = self.matrix + other.matrix
        return both


def _enter_classes(task: Task, block: Scored) -> Iterator[Entries]:
    """Two classes are ranked by their score, and more by the logarithm of each probability."""
    if task.binary:
        yield Entries(0, task.score(block.margins), block.y == task.positive)
        return
    shifted = block.margins - block.margins.max(axis=-1, keepdims=True)
    logs = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    for index in range(len(task.classes)):
        yield Entries(index, logs[..., index], block.y == index)


def _class_figures(task: Task, matrix: Floats) -> list[ClassFigures]:
    counts = ClassCounts(matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0))
    shares = np.column_stack([counts.precision, counts.recall, counts.f1]).tolist()
    return [
        ClassFigures(name, float(support), *(None if math.isnan(share) else share for share in row))
        for name, support, row in zip(task.classes, counts.actual, shares, strict=True)
    ]


def _rankings(names: list[str], ranks: RankCounts) -> Iterator[Ranking]:
    areas = ranks.metrics()
    for contest, (name, (counts,)) in enumerate(zip(names, ranks.counts, strict=True)):
        if counts.any(axis=0).all():
            yield Ranking(
                name=name,
                prevalence=float(counts[:, 1].sum() / counts.sum()),
                auc=float(areas["auc"][0, contest]),
                pr_auc=float(areas["pr_auc"][0, contest]),
                roc=curves.roc_curve(counts),
                precision_recall=curves.precision_recall_curve(counts),
            )


def _calibration(task: Task, ranks: RankCounts) -> Calibration | None:
    if not task.gives_probabilities:
        return None
    logs = [-np.logaddexp(0, -edges) if task.binary else edges for (edges,) in ranks.edges]
    probabilities = [curves.bin_centres(np.exp(log.clip(max=0))) for log in logs]
    counts = [counts for (counts,) in ranks.counts]
    return curves.calibration(np.concatenate(probabilities), np.concatenate(counts))

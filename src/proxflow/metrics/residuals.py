"""Where a regression errs: summaries of one model's residuals over all rows, and a sample."""

from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from proxflow.arrays import Floats
from proxflow.data.executor import Executor
from proxflow.metrics.sample import Lots, Sample
from proxflow.metrics.scores import Scored, ScoreSource, Task
from proxflow.metrics.tally import tally

SAMPLE = 1000
TREND_BINS = 20
HISTOGRAM_BINS = 40


@dataclass(frozen=True)
class Residuals:
    """A residual is the actual value less the predicted one."""

    sample_predicted: list[float]
    sample_actual: list[float]
    trend_predicted: list[float]
    """Means, in bins of the prediction that hold about equal weight."""
    trend_mean: list[float]
    trend_deviation: list[float]
    histogram_edges: list[float]
    histogram_shares: list[float]
    """The two end bins also hold the few residuals beyond them."""


def summarize_residuals(task: Task, source: ScoreSource, executor: Executor) -> Residuals | None:
    """Two passes: the sample that the first one draws sets the bins of the second."""
    sample = tally("sample", source, executor, partial(_Pairs, task)).sample.values()
    if not len(sample):
        return None
    predicted, actual = sample.T
    # Few rows get few bins, so that a bin's mean is not just noise.
    trend_bins = np.clip(len(sample) // 15, 1, TREND_BINS)
    cuts = np.quantile(predicted, np.arange(1, trend_bins) / trend_bins)
    low, high = np.quantile(actual - predicted, [0.002, 0.998])
    edges = np.linspace(low, high, min(HISTOGRAM_BINS, 2 * int(np.sqrt(len(sample)))) + 1)
    binned = tally("residuals", source, executor, partial(_Binned, task, cuts, edges))
    weight, *sums = binned.trend[:, binned.trend[0] > 0]
    centre, mean, square = (total / weight for total in sums)
    return Residuals(
        sample_predicted=predicted.tolist(),
        sample_actual=actual.tolist(),
        trend_predicted=centre.tolist(),
        trend_mean=mean.tolist(),
        trend_deviation=np.sqrt((square - mean**2).clip(min=0)).tolist(),
        histogram_edges=edges.tolist(),
        histogram_shares=(binned.histogram / weight.sum()).tolist(),
    )


def _pairs(task: Task, block: Scored) -> Floats:
    """(rows, 2): predicted and actual. Overflow is capped where its square is still a number."""
    predicted = task.expect(block.margins[:, 0].astype(np.float64))
    return np.column_stack([predicted.clip(-1e100, 1e100), block.y])


class _Pairs:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.sample = Sample(SAMPLE, 2)

    def add(self, block: Scored, random: np.random.Generator) -> None:
        lots = Lots.drawn(block.row_weights, random)
        self.sample.add(_pairs(self.task, block), np.arange(len(block.y)), lots)

    def joined(self, other: Self) -> Self:
        both = copy(self)
        both.sample = self.sample.joined(other.sample)
        return both


class _Binned:
    def __init__(self, task: Task, cuts: Floats, edges: Floats) -> None:
        self.task, self.cuts, self.edges = task, cuts, edges
        self.trend = np.zeros((4, len(cuts) + 1))
        self.histogram = np.zeros(len(edges) - 1)

    def add(self, block: Scored, random: np.random.Generator) -> None:
        predicted, actual = _pairs(self.task, block).T
        residual, weight = actual - predicted, block.row_weights
        bins = np.searchsorted(self.cuts, predicted)
        for sums, values in zip(self.trend, (1, predicted, residual, residual**2), strict=True):
            sums += np.bincount(bins, weight * values, len(sums))
        bins = np.searchsorted(self.edges[1:-1], residual)
        self.histogram += np.bincount(bins, weight, len(self.histogram))

    def joined(self, other: Self) -> Self:
        both = copy(self)
        both.trend, both.histogram = self.trend + other.trend, self.histogram + other.histogram
        return both

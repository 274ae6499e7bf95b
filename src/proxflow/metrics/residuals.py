"""Where a regression errs: summaries of one model's residuals over all rows, and a sample."""

from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from proxflow.arrays import Floats
from proxflow.metrics.bands import predictions
from proxflow.metrics.sample import Lots, Sample
from proxflow.metrics.scores import Scored, Task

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


class ResidualSample:
    """The first pass draws rows, which set the bins of the second."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.sample = Sample(SAMPLE, 2)

    def add(self, block: Scored, random: np.random.Generator) -> None:
        pairs = np.column_stack([predictions(self.task, block), block.y.astype(np.float64)])
        self.sample.add(pairs, np.arange(len(block.y)), Lots.drawn(block.row_weights, random))

    def joined(self, other: Self) -> Self:
        both = copy(self)
        both.sample = self.sample.joined(other.sample)
        return both


class ResidualBins:
    def __init__(self, task: Task, sample: Floats) -> None:
        """`sample` is (rows, 2): predicted and actual."""
        predicted, actual = sample.T
        # Few rows get few bins, so that a bin's mean is not just noise.
        trend_bins = np.clip(len(sample) // 15, 1, TREND_BINS)
        histogram_bins = min(HISTOGRAM_BINS, 2 * int(np.sqrt(len(sample))))
        low, high = np.quantile(actual - predicted, [0.002, 0.998])
        self.task = task
        self.cuts = np.quantile(predicted, np.arange(1, trend_bins) / trend_bins)
        self.edges = np.linspace(low, high, histogram_bins + 1)
        self.trend, self.histogram = np.zeros((4, trend_bins)), np.zeros(histogram_bins)

    def add(self, block: Scored, random: np.random.Generator) -> None:
        predicted = predictions(self.task, block)
        residual: Floats = block.y.astype(np.float64) - predicted
        weight = block.row_weights
        bins = np.searchsorted(self.cuts, predicted)
        terms = np.ones(1), predicted, residual, residual**2
        for sums, values in zip(self.trend, terms, strict=True):
            sums += np.bincount(bins, weight * values, len(sums))
        bins = np.searchsorted(self.edges[1:-1], residual)
        self.histogram += np.bincount(bins, weight, len(self.histogram))

    def joined(self, other: Self) -> Self:
        both = copy(self)
        both.trend, both.histogram = self.trend + other.trend, self.histogram + other.histogram
        return both

    def residuals(self, sample: Floats) -> Residuals:
        weight, *sums = self.trend[:, self.trend[0] > 0]
        centre, mean, square = (total / weight for total in sums)
        return Residuals(
            sample_predicted=sample[:, 0].tolist(),
            sample_actual=sample[:, 1].tolist(),
            trend_predicted=centre.tolist(),
            trend_mean=mean.tolist(),
            trend_deviation=np.sqrt((square - mean**2).clip(min=0)).tolist(),
            histogram_edges=self.edges.tolist(),
            histogram_shares=(self.histogram / weight.sum()).tolist(),
        )

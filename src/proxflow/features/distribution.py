"""Numeric columns' moments, and quantiles from a sample that does not depend on the chunks."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.compact import as_floats
from proxflow.features.batch import select
from proxflow.features.moments import merge_moments, no_moments
from proxflow.features.survey import Learned, Survey, Surveyed
from proxflow.kernels.moments import add_dense_moments
from proxflow.split.ranks import random_keys, ranks_within

_MAX_SAMPLE_ROWS = 200_000
_MIN_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 2**22


@dataclass(frozen=True)
class Distribution:
    rows: int
    moments: Floats
    """(columns, 6), of the values that are present."""
    samples: tuple[Floats, ...]
    """(columns, rows), from each chunk."""
    weights: tuple[Floats, ...]

    def sample(self) -> tuple[Floats, Floats]:
        return np.hstack(self.samples, dtype=np.float64), np.concatenate(self.weights)


@dataclass(frozen=True)
class NumericSurvey(Survey[Distribution, Learned]):
    columns: Ints
    needs_sample: ClassVar[bool] = False

    def values(self, chunk: Surveyed) -> Floats:
        """(columns, every row of the chunk)"""
        return as_floats(select(chunk.batch.rows.numeric, self.columns))

    def observe(self, chunk: Surveyed) -> Distribution:
        values, moments = self.values(chunk), no_moments(1, len(self.columns))
        add_dense_moments(values, np.array([0, len(chunk.weight)]), chunk.weight, moments)
        if not self.needs_sample:
            return Distribution(chunk.batch.count, moments[0], (), ())
        rows = _sampled(chunk, len(self.columns))
        return Distribution(
            chunk.batch.count, moments[0], (values[:, rows],), (chunk.weight[rows],)
        )

    def merge(self, first: Distribution, second: Distribution) -> Distribution:
        return Distribution(
            first.rows + second.rows,
            merge_moments(first.moments, second.moments),
            first.samples + second.samples,
            first.weights + second.weights,
        )


def _sampled(chunk: Surveyed, columns: int) -> Ints:
    size = np.clip(_SAMPLE_CELLS // columns, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS)
    one_stratum = np.zeros(chunk.batch.count, np.int32)
    earlier, total = np.array([chunk.earlier]), np.array([chunk.total])
    ranks = ranks_within(one_stratum, earlier, total, random_keys(0, 1))
    return chunk.batch.order[np.flatnonzero(ranks < size)]


def quantile_edges(sample: Floats, weight: Floats, parts: int) -> Floats:
    """The distinct edges that cut a column into at most so many parts of equal weight.

    They are the inverse of the distribution function, averaged where it jumps.
    """
    order = np.argsort(sample)[: np.count_nonzero(~np.isnan(sample))]
    values, cumulative = sample[order], np.cumsum(weight[order])
    if parts < 2 or not len(values) or values[0] == values[-1]:
        return values[:0]
    goals = cumulative[-1] * np.arange(1, parts) / parts
    below, above = (values[np.searchsorted(cumulative, goals, side)] for side in ("left", "right"))
    edges = below + (above - below) / 2
    # An edge at the minimum would part nothing, and lose a column that is mostly zeros.
    second = values[np.searchsorted(values, values[0], "right")]
    return np.unique(np.where(edges > values[0], edges, second))

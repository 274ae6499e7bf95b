"""Actual against expected values of a regression, in bands of the prediction."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from proxflow.arrays import Floats
from proxflow.metrics.sample import Lots, Sample
from proxflow.metrics.scores import Scored, Task

BANDS = 10
_LEAST_ROWS = 15
"""In a band, so that its mean is not just noise."""
_SAMPLE = 10_000
_LARGEST = 1e100
"""Overflow is capped where its square is still a number."""


@dataclass(frozen=True)
class Bands:
    """Of about equal weight, from the lowest prediction up. Means are per unit of that weight."""

    weight: list[float]
    expected: list[float]
    actual: list[float]
    error: list[float]
    """The standard error of `actual - expected`."""


@dataclass(frozen=True)
class Ranked:
    """What puts each row in a band, and how much room it takes there."""

    key: Floats
    weight: Floats


Ranker = Callable[[Task, Scored], Ranked | None]
"""None where its order does not apply."""


def by_prediction(task: Task, block: Scored) -> Ranked:
    return Ranked(block.margins[:, 0, 0].astype(np.float64), block.row_weights)


def by_rate(task: Task, block: Scored) -> Ranked | None:
    """Under a log link, by the prediction for one unit of exposure, which is exp(offset)."""
    if block.offset is None or not task.family.link.multiplies:
        return None
    ranked = by_prediction(task, block)
    # Equal rates must stay equal. Their rounding errors would sort them by exposure.
    rate = (ranked.key - block.offset).round(4)
    return Ranked(rate, ranked.weight * np.exp(block.offset, dtype=np.float64))


def predictions(task: Task, block: Scored) -> Floats:
    """(rows,)"""
    return task.expect(block.margins[:, 0].astype(np.float64)).clip(-_LARGEST, _LARGEST)


class CutSearch:
    """The first pass: where the bands part."""

    def __init__(self, task: Task, rank: Ranker) -> None:
        self.task, self.rank = task, rank
        self.sample = Sample(_SAMPLE, 2)

    def add(self, block: Scored, random: np.random.Generator) -> None:
        if not (ranked := self.rank(self.task, block)):
            return
        lots = Lots.drawn(np.sign(ranked.weight), random)
        self.sample.add(np.column_stack([ranked.key, ranked.weight]), np.arange(len(block.y)), lots)

    def joined(self, other: Self) -> Self:
        both = copy(self)
        both.sample = self.sample.joined(other.sample)
        return both

    def cuts(self) -> Floats:
        keys, weights = self.sample.values().T
        count = min(len(keys) // _LEAST_ROWS, BANDS)
        if count < 2:
            return np.empty(0)
        shares = np.arange(1, count) / count
        cuts: Floats = np.quantile(keys, shares, weights=weights, method="inverted_cdf")
        return cuts


class BandSums:
    """The second pass."""

    def __init__(self, task: Task, rank: Ranker, cuts: Floats) -> None:
        self.task, self.rank, self.cuts = task, rank, cuts
        self.sums = np.zeros((4, len(cuts) + 1))

    def add(self, block: Scored, random: np.random.Generator) -> None:
        if not (ranked := self.rank(self.task, block)):
            return
        bands, weight = np.searchsorted(self.cuts, ranked.key), block.row_weights
        expected, actual = weight * predictions(self.task, block), weight * block.y
        terms = ranked.weight, expected, actual, (actual - expected) ** 2
        self.sums += [np.bincount(bands, each, len(self.cuts) + 1) for each in terms]

    def joined(self, other: Self) -> Self:
        both = copy(self)
        both.sums = self.sums + other.sums
        return both

    def bands(self) -> Bands | None:
        weight, expected, actual, squares = self.sums[:, self.sums[0] > 0]
        means = np.array([expected, actual, np.sqrt(squares)]) / weight
        return Bands(weight.tolist(), *means.tolist()) if len(weight) else None

"""AUC and average precision in two passes and constant memory.

The first pass picks edges among the scores themselves: each class's highest ones, those of its
heaviest rows, and quantiles of a sample that are closest at the top, where precision moves
fastest. The second counts each class on and between the edges. Ties on an edge are exact, and so
is a contest small enough for every score to be an edge. Otherwise only the order inside a narrow
bin is lost.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.metrics.sample import Lots, Sample
from proxflow.metrics.scores import Scored

SAMPLE = 8192
QUANTILES = 1535
LEADERS = 512
HEAVIEST = 2048
CONTEST_BYTES = 10 * 8 * SAMPLE
"""For one model. The peak comes when the two classes' samples are trimmed or joined."""


@dataclass(frozen=True)
class Entries:
    """Rows of one contest between two classes: a fold, or one class against the rest."""

    contest: int
    scores: Floats
    """(rows, models)"""
    positive: Mask


Enter = Callable[[Scored], Iterable[Entries]]


class Candidates:
    """What one class of one contest offers as edges."""

    def __init__(self, models: int) -> None:
        self.sample = Sample(SAMPLE, models)
        self.leaders: Floats = np.empty((models, 0))

    def add(self, scores: Floats, rows: Ints, lots: Lots) -> None:
        self.sample.add(scores, rows, lots)
        rivals = scores[rows]
        if self.leaders.shape[1] == LEADERS:
            rivals = rivals[(rivals > self.leaders.min(axis=1)).any(axis=1)]
        self.leaders = _highest(self.leaders, rivals.T)

    def joined(self, other: Self) -> Self:
        both = copy(self)
        both.sample = self.sample.joined(other.sample)
        both.leaders = _highest(self.leaders, other.leaders)
        return both

    def edges(self) -> Floats:
        """(models, edges), in no order."""
        sample, weights = np.ascontiguousarray(self.sample.values().T), self.sample.weights()
        if (size := sample.shape[1]) <= QUANTILES + LEADERS:
            return sample
        # One heavy row can outweigh many bins, so it must not be left between two quantiles.
        heavy = sample[:, weights.argsort()[-HEAVIEST:] if np.ptp(weights) else []]
        sample.sort(axis=1)
        # Depth from the top grows with the square of the step, but never by less than one row.
        steps = np.arange(QUANTILES)
        depths = steps + ((size - QUANTILES) * (steps / steps[-1]) ** 2).astype(np.intp)
        return np.hstack([sample[:, size - 1 - depths], self.leaders, heavy])


def _highest(left: Floats, right: Floats) -> Floats:
    both = np.ascontiguousarray(np.hstack([left, right]))
    if both.shape[1] > LEADERS:
        both.partition(-LEADERS, axis=1)
    return both[:, -LEADERS:].copy()


class EdgeSearch:
    """The first pass."""

    def __init__(self, enter: Enter, contests: int, models: int) -> None:
        self.enter = enter
        self.sides = [(Candidates(models), Candidates(models)) for _ in range(contests)]

    def add(self, block: Scored, random: np.random.Generator) -> None:
        lots = Lots.drawn(block.row_weights, random)
        for entries in self.enter(block):
            negatives, positives = self.sides[entries.contest]
            negatives.add(entries.scores, np.flatnonzero(~entries.positive), lots)
            positives.add(entries.scores, np.flatnonzero(entries.positive), lots)

    def joined(self, other: Self) -> Self:
        both = copy(self)
        both.sides = [
            (ours[0].joined(theirs[0]), ours[1].joined(theirs[1]))
            for ours, theirs in zip(self.sides, other.sides, strict=True)
        ]
        return both

    def edges(self) -> list[Floats]:
        """For each contest, sorted (models, edges), padded with infinity to a power of two."""
        return [_fence(np.hstack([side.edges() for side in sides])) for sides in self.sides]


def _fence(scores: Floats) -> Floats:
    models, count = scores.shape
    edges = np.full((models, 1 << count.bit_length()), np.inf)
    edges[:, :count] = scores
    edges.sort(axis=1)
    return edges


class RankCounts:
    """The second pass. `kernels.ranks` describes the bins."""

    def __init__(self, enter: Enter, edges: Sequence[Floats]) -> None:
        self.enter = enter
        self.edges = edges
        self.counts = [np.zeros((len(fence), 2 * fence.shape[1], 2)) for fence in edges]
        self.positive_rows = np.zeros(len(edges))

    def add(self, block: Scored, random: np.random.Generator) -> None:
        from proxflow.kernels.ranks import count_ranks  # Reading results needs no compiler.

        weight = block.row_weights.copy()
        for entries in self.enter(block):
            contest = entries.contest
            # Arrays that are all fresh and writable need only one compiled signature.
            scores = np.array(entries.scores.T, np.float64, order="C")
            edges = np.require(self.edges[contest], requirements="W")
            count_ranks(scores, entries.positive, weight, edges, self.counts[contest])
            self.positive_rows[contest] += np.count_nonzero(weight[entries.positive])

    def joined(self, other: Self) -> Self:
        both = copy(self)
        both.counts = [a + b for a, b in zip(self.counts, other.counts, strict=True)]
        both.positive_rows = self.positive_rows + other.positive_rows
        return both

    def metrics(self) -> dict[str, Floats]:
        """Each is (models, contests)."""
        from proxflow.kernels.ranks import areas

        auc, pr_auc = np.empty((2, len(self.counts), len(self.counts[0])))
        for contest, counts in enumerate(self.counts):
            grain = counts[0, :, 1].sum() / max(self.positive_rows[contest], 1)
            areas(counts, grain, auc[contest], pr_auc[contest])
        return {"auc": auc.T, "pr_auc": pr_auc.T}

"""The score above which to call a row positive, chosen on out-of-fold scores."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from proxflow.arrays import Floats
from proxflow.data.executor import Executor
from proxflow.metrics import Scored, ScoreSource, Task
from proxflow.metrics.ranking import EdgeSearch, Entries, RankCounts
from proxflow.metrics.tally import tally

_LARGEST_CUT = 30.0
"""Log-odds whose probability can still be told from 1."""


def best_cuts(
    task: Task, source: ScoreSource, executor: Executor, models: int, metric: str
) -> Floats:
    """(models,) log-odds with the best accuracy if that is `metric`, or else F1. Two passes."""
    enter = partial(_enter, task)
    edges = tally("rank", source, executor, partial(EdgeSearch, enter, 1, models)).edges()
    counts = tally("threshold", source, executor, partial(RankCounts, enter, edges)).counts
    return np.array([_best_cut(*each, metric) for each in zip(edges[0], counts[0], strict=True)])


def cut_at(source: ScoreSource, cuts: Floats) -> ScoreSource:
    """With each model's margins counted from its own cut."""
    return replace(source, read=partial(_shifted, source, cuts))


def _enter(task: Task, block: Scored) -> Iterator[Entries]:
    yield Entries(0, task.score(block.margins), block.y == task.positive)


def _shifted(source: ScoreSource, cuts: Floats, piece: object) -> Iterator[Scored]:
    for block in source.read(piece):
        yield replace(block, margins=block.margins - cuts[:, None])


def _best_cut(edges: Floats, counts: Floats, metric: str) -> float:
    """Bin 2i of `counts` lies just below edge i, and bin 2i + 1 on it. Infinities end `edges`."""
    above = counts[::-1].cumsum(axis=0)[::-1]
    lasts = np.flatnonzero(edges[:-1] < edges[1:])
    low, high = edges[lasts], np.minimum(edges[lasts + 1], edges[lasts] + 2)
    # Midway to the next score, where that is known.
    cuts = np.where(counts[2 * lasts + 2].any(axis=1), low, (low + high) / 2)
    cuts = np.append(edges[0] - 1, cuts)
    false, true = above[np.append(0, 2 * lasts + 2)].T
    gain = true - false if metric == "accuracy" else true / (true + false + above[0, 1])
    best = cuts[~(gain < gain.max())]
    return float(np.clip(best[np.abs(best).argmin()], -_LARGEST_CUT, _LARGEST_CUT))

"""Margins held in memory, as a source for the metrics."""

from dataclasses import dataclass

import numpy as np

from proxflow.metrics import Scored, ScoreSource


@dataclass(frozen=True)
class Blocks:
    blocks: list
    rows: int

    def prefetch(self):
        pass


def read_blocks(piece):
    return piece.blocks


def source_of(margins, y, weight=None, fold=None, pieces=3):
    """`margins` is (rows,), (rows, models) or (rows, models, outputs)."""
    margins, y = np.asarray(margins), np.asarray(y)
    margins = margins.reshape(*margins.shape, *[1] * (3 - margins.ndim))
    fold = np.zeros(len(y), int) if fold is None else fold
    made = []
    for rows in np.array_split(np.arange(len(y)), pieces):
        parts = {int(v): rows[fold[rows] == v] for v in np.unique(fold)}
        blocks = [
            Scored(v, margins[part], y[part], None if weight is None else weight[part])
            for v, part in parts.items()
        ]
        made.append(Blocks(blocks, len(rows)))
    return ScoreSource(made, read_blocks)

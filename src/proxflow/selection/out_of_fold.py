"""Each row's margins under the chosen lambda, from the folds that did not train on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.table import Drops, Table, input_rows
from proxflow.design.blocks import Span
from proxflow.metrics import ScoreSource
from proxflow.selection.scorer import Placed
from proxflow.solvers import Problem
from proxflow.split import Split, SplitChunk, in_part_order


@dataclass(frozen=True)
class OutOfFold:
    """A line for each row and each fold that validates it, sorted by row and then by fold."""

    row: Ints
    """From 0, in the input, where rows without a target count too."""
    fold: Ints
    y: Floats | Ints
    """The value, or the index of the class."""
    margins: Floats
    """(lines, outputs)"""


@dataclass(frozen=True)
class _Stretch:
    """A chunk of the table, with the chunks of the design that were made from it."""

    piece: SplitChunk
    first_row: int
    """In the table."""
    spans: tuple[Span, ...]


@dataclass(frozen=True)
class _Reader:
    source: ScoreSource
    drops: Drops

    def __call__(self, stretch: _Stretch) -> OutOfFold | None:
        rows, part = stretch.piece.load()
        order, found = in_part_order(part), []
        for span in stretch.spans:
            for block in self.source.read(span):
                assert isinstance(block, Placed)
                folds = np.full(len(block.y), block.fold, np.int32)
                found.append((order[block.rows], folds, block.y, block.margins[:, 0].astype(float)))
            order = order[span.rows :]
        if not found:
            return None
        row, fold, y, margins = map(np.concatenate, zip(*found, strict=True))
        skipped = 0 if rows.skipped is None else rows.skipped[row]
        row = input_rows(self.drops, stretch.first_row + row) + skipped
        by_row = np.lexsort((fold, row))
        return OutOfFold(row[by_row], fold[by_row], y[by_row], margins[by_row])


def out_of_fold(
    problem: Problem, source: ScoreSource, table: Table, split: Split
) -> Iterator[OutOfFold]:
    """A chunk of the table at a time. `source` holds the validation scores of one lambda."""
    stretches = _stretches(problem, table, split)
    return filter(None, problem.executor.map("predict", stretches, _Reader(source, table.drops)))


def _stretches(problem: Problem, table: Table, split: Split) -> Iterator[_Stretch]:
    chunks = iter(problem.sweep.chunks)
    first_rows = [0, *accumulate(chunk.rows for chunk in table.chunks)]
    for piece in split.cross_validated(table):
        spans: list[Span] = []
        while sum(span.rows for span in spans) < split.chunk_rows[piece.index]:
            spans.append(next(chunks))
        yield _Stretch(piece, first_rows[piece.index], tuple(spans))

"""The margins that each fold's models give to the rows that validate it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from proxflow.arrays import Ints, Mask
from proxflow.design.blocks import Span
from proxflow.design.passes import Models
from proxflow.metrics import Scored, ScoreSource
from proxflow.selection.accuracy import path_accuracy
from proxflow.selection.cache import Step
from proxflow.solvers import Problem, Subproblem
from proxflow.solvers.fit import support
from proxflow.solvers.subproblem import Batch

_LEAST_STRETCH = 500
"""With fewer rows for each stretch, it is cheaper to score all and drop the unwanted ones."""


@dataclass(frozen=True, kw_only=True)
class Placed(Scored):
    rows: Ints
    """Their places in the design's chunk."""


@dataclass(frozen=True)
class _Scorer:
    folds: tuple[Models, ...]
    validates: Mask
    """(parts, folds)"""
    pool_of_fold: Ints

    def __call__(self, span: Span) -> Iterator[Placed]:
        sizes = np.diff(span.load().part_starts)
        for fold, validates in enumerate(self.validates.T):
            wanted = validates.repeat(sizes)
            bounded = np.r_[False, wanted[span.first : span.last], False]
            edges = (span.first + np.flatnonzero(np.diff(bounded))).reshape(-1, 2).tolist()
            if len(edges) > 1 and span.rows < _LEAST_STRETCH * len(edges):
                edges = [[edges[0][0], edges[-1][1]]]
            for first, last in edges:
                yield from self._score(fold, replace(span, first=first, last=last), wanted)

    def _score(self, fold: int, stretch: Span, wanted: Mask) -> Iterator[Placed]:
        models, pool = self.folds[fold], int(self.pool_of_fold[fold])
        response = models.response
        for block, padded in models.margins([stretch]):
            stored, run, margins = block.stored, block.run, models.by_model(padded)
            if response.family.of_residual:
                margins += np.reshape(response.removed(stored, run), (-1, 1, 1))
            rows = run.start + np.flatnonzero(wanted[run])
            if len(rows) < len(margins):
                margins = margins[wanted[run]]
            weight = None if stored.weight is None else stored.weight[rows]
            offset = None if stored.offset is None else stored.offset[rows]
            yield Placed(pool, margins, response.observed(stored)[rows], weight, offset, rows=rows)


def score_source(
    problem: Problem, steps: Sequence[Step], folds: Ints, pools: int = 0
) -> ScoreSource:
    """Its blocks are `Placed`, and numbered by their fold's place in `folds`, modulo `pools`.

    Without folds, the full-data fit scores its own training rows.
    """
    resampling, accuracy, models = problem.design.folds, path_accuracy(problem), []
    scored = resampling.validates
    if not len(folds):
        folds, scored = np.array([resampling.full]), resampling.trains
    for fold in folds:
        fits = [step.fits[fold] for step in steps]
        view = problem.view(support(fits, problem.design.features)).uncentred()
        dtype = np.result_type(*([fit.theta for fit in fits if fit.nonzeros] or [float])).type
        batch = Batch(problem, view, [Subproblem(0.0, accuracy, fit) for fit in fits], dtype)
        models.append(batch.objective.models(batch.theta()))
    pool_of_fold = np.arange(len(models)) % (pools or len(models))
    scorer = _Scorer(tuple(models), scored[:, folds], pool_of_fold)
    return ScoreSource(problem.sweep.spans, scorer)

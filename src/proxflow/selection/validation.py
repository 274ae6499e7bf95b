"""Score each fold's model on the rows that it did not train on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.design.blocks import Span
from proxflow.design.passes import Models
from proxflow.metrics import Scored, ScoreSource, bytes_per_model, measure
from proxflow.selection.accuracy import path_accuracy
from proxflow.selection.cache import Step
from proxflow.selection.choice import Curve, summarize
from proxflow.solvers import Problem, Subproblem
from proxflow.solvers.fit import support
from proxflow.solvers.subproblem import Batch

_SCORING_ARRAYS = 3
_LEAST_ROWS, _LEAST_OF_A_CLASS = 30, 5
"""In a fold, for ratios such as F1, AUC and R2 to mean much there."""
_POOLS = 5
"""Small folds are joined into so many, to give a standard error."""


@dataclass(frozen=True)
class Scores:
    by_fold: dict[str, Floats]
    """Each metric, (steps, folds)."""
    curves: dict[str, Curve]


@dataclass(frozen=True)
class _Scorer:
    folds: tuple[Models, ...]
    validates: Mask
    """(parts, folds)"""
    pool_of_fold: Ints

    def __call__(self, span: Span) -> Iterator[Scored]:
        for part, stretch in span.by_part():
            for fold in np.flatnonzero(self.validates[part]):
                yield from self._score(self.folds[fold], int(self.pool_of_fold[fold]), stretch)

    def _score(self, models: Models, pool: int, stretch: Span) -> Iterator[Scored]:
        response = models.response
        for block, padded in models.margins([stretch]):
            stored, run, margins = block.stored, block.run, models.by_model(padded)
            if response.family.of_residual:
                margins += np.reshape(response.removed(stored, run), (-1, 1, 1))
            weight = None if stored.weight is None else stored.weight[run]
            offset = None if stored.offset is None else stored.offset[run]
            yield Scored(pool, margins, response.observed(stored)[run], weight, offset)


def score(problem: Problem, steps: Sequence[Step], names: Sequence[str] | None = None) -> Scores:
    """Curves are means over the folds, or where those are small, scores of all their rows."""
    by_fold, folds = validate(problem, steps, names), len(problem.design.folds.validated)
    if not _has_small_folds(problem):
        return Scores(by_fold, {name: summarize(values) for name, values in by_fold.items()})
    pooled = validate(problem, steps, names, pools=1)
    spread = validate(problem, steps, names, _POOLS) if folds > _POOLS else by_fold
    curves = {name: Curve(pooled[name][:, 0], summarize(spread[name]).error) for name in pooled}
    return Scores(by_fold, curves)


def validate(
    problem: Problem, steps: Sequence[Step], names: Sequence[str] | None = None, pools: int = 0
) -> dict[str, Floats]:
    """Each metric, (steps, folds), or with the folds dealt into so many `pools`."""
    task, budget = problem.task, problem.executor.budget
    folds = len(problem.design.folds.validated)
    size = max(len(fit.coordinates) for step in steps for fit in step.fits) + 1
    each = bytes_per_model(task, folds, names) * (1 + budget.slots)
    each += 8 * _SCORING_ARRAYS * size * folds * problem.outputs
    count = max(int(0.5 * min(budget.driver_bytes, budget.task_bytes * budget.slots) // each), 1)
    groups = [steps[first : first + count] for first in range(0, len(steps), count)]
    problem.sweep.passes += len(groups)
    found = [
        measure(
            task,
            score_source(problem, group, pools),
            problem.executor,
            pools or folds,
            len(group),
            names,
        )
        for group in groups
    ]
    return {name: np.vstack([some[name] for some in found]) for name in found[0]}


def score_source(problem: Problem, steps: Sequence[Step], pools: int = 0) -> ScoreSource:
    """Each fold's validation rows; without folds, the training rows."""
    folds, accuracy, models = problem.design.folds, path_accuracy(problem), []
    chosen, scored = folds.validated, folds.validates
    if not len(chosen):
        chosen, scored = np.array([folds.full]), folds.trains
    for fold in chosen:
        fits = [step.fits[fold] for step in steps]
        view = problem.view(support(fits, problem.design.features)).uncentred()
        dtype = np.result_type(*([fit.theta for fit in fits if fit.nonzeros] or [float])).type
        batch = Batch(problem, view, [Subproblem(0.0, accuracy, fit) for fit in fits], dtype)
        models.append(batch.objective.models(batch.theta()))
    pool_of_fold = np.arange(len(models)) % (pools or max(len(models), 1))
    scorer = _Scorer(tuple(models), scored[:, chosen], pool_of_fold)
    return ScoreSource(problem.sweep.spans, scorer)


def _has_small_folds(problem: Problem) -> bool:
    folds, totals = problem.design.folds, problem.scaling.totals
    validates = folds.validates[:, folds.validated]
    if (totals.rows @ validates).min() < _LEAST_ROWS:
        return True
    if not problem.task.classes or totals.class_weight is None:
        return False
    by_class = totals.class_weight.T @ validates / problem.training.response.mean_weight
    return bool(by_class.min() < _LEAST_OF_A_CLASS)

"""Score each fold's model on the rows that it did not train on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit

from proxflow.arrays import Floats, Ints
from proxflow.metrics import Task, bytes_per_model, measure
from proxflow.metrics.names import DECISIONS
from proxflow.selection.cache import Step
from proxflow.selection.choice import Curve, summarize
from proxflow.selection.scorer import score_source
from proxflow.selection.threshold import best_cuts, cut_at
from proxflow.solvers import Problem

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
    cuts: Floats | None = None
    """(steps,) the log-odds of each one's own threshold, where that is tuned."""

    def task_at(self, task: Task, step: int) -> Task:
        return task if self.cuts is None else replace(task, threshold=float(expit(self.cuts[step])))


def score(
    problem: Problem,
    steps: Sequence[Step],
    names: Sequence[str] | None = None,
    folds: Ints | None = None,
    tuned_for: str = "f1",
) -> Scores:
    """Curves are means over the folds, or where those are small, scores of all their rows.

    Under `threshold: auto`, each step decides by the threshold that is best for `tuned_for`.
    """
    folds = problem.design.folds.validated if folds is None else folds
    is_tuned = problem.model.threshold == "auto" and {*DECISIONS} & {*(names or DECISIONS)}
    cuts = _cuts(problem, steps, folds, tuned_for) if is_tuned else None
    scored = partial(validate, problem, steps, names, folds=folds, cuts=cuts)
    by_fold = pooled = spread = scored()
    if _has_small_folds(problem, folds) and len(folds) > 1:
        pooled = scored(pools=1)
        spread = scored(pools=_POOLS) if len(folds) > _POOLS else by_fold
    # Testing the same rows again steadies the mean, but tells nothing more about new rows.
    widening = np.sqrt(_tests_per_row(problem, folds))
    curves = {
        name: Curve(summarize(pooled[name]).mean, widening * summarize(spread[name]).error)
        for name in by_fold
    }
    return Scores(by_fold, curves, cuts)


def validate(
    problem: Problem,
    steps: Sequence[Step],
    names: Sequence[str] | None = None,
    pools: int = 0,
    folds: Ints | None = None,
    cuts: Floats | None = None,
) -> dict[str, Floats]:
    """Each metric, (steps, folds), or with the folds dealt into so many `pools`."""
    folds = problem.design.folds.validated if folds is None else folds
    task, found = problem.task, []
    for group in _groups(problem, steps, len(folds), names):
        source = score_source(problem, steps[group], folds, pools)
        sizes = pools or len(folds), len(steps[group])
        found.append(measure(task, source, problem.executor, *sizes, names))
        problem.sweep.passes += 1
        if cuts is not None:
            decisions = [name for name in found[-1] if name in DECISIONS]
            shifted = cut_at(source, cuts[group])
            found[-1] |= measure(task, shifted, problem.executor, *sizes, decisions)
            problem.sweep.passes += 1
    return {name: np.vstack([some[name] for some in found]) for name in found[0]}


def _cuts(problem: Problem, steps: Sequence[Step], folds: Ints, metric: str) -> Floats:
    cuts = np.empty(len(steps))
    for group in _groups(problem, steps, len(folds), ["auc"]):
        source, models = score_source(problem, steps[group], folds), len(steps[group])
        cuts[group] = best_cuts(problem.task, source, problem.executor, models, metric)
        problem.sweep.passes += 2
    return cuts


def _groups(
    problem: Problem, steps: Sequence[Step], folds: int, names: Sequence[str] | None
) -> Iterator[slice]:
    """As many steps at a time as memory can score."""
    budget = problem.executor.budget
    size = max(len(fit.coordinates) for step in steps for fit in step.fits) + 1
    each = bytes_per_model(problem.task, folds, names) * (1 + budget.slots)
    each += 8 * _SCORING_ARRAYS * size * folds * problem.outputs
    count = max(int(0.5 * min(budget.driver_bytes, budget.task_bytes * budget.slots) // each), 1)
    return (slice(first, first + count) for first in range(0, len(steps), count))


def _tests_per_row(problem: Problem, folds: Ints) -> float:
    rows, tests = problem.scaling.totals.rows, problem.design.folds.validates[:, folds].sum(axis=1)
    return float(rows @ tests / (rows @ (tests > 0)))


def _has_small_folds(problem: Problem, folds: Ints) -> bool:
    totals, validates = problem.scaling.totals, problem.design.folds.validates[:, folds]
    if (totals.rows @ validates).min() < _LEAST_ROWS:
        return True
    if not problem.task.classes or totals.class_weight is None:
        return False
    by_class = totals.class_weight.T @ validates / problem.training.response.mean_weight
    return bool(by_class.min() < _LEAST_OF_A_CLASS)

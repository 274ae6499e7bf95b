"""Nested cross-validation: each outer fold scores a choice of lambda that never saw its rows."""

from collections.abc import Sequence

import numpy as np

from proxflow.arrays import Ints
from proxflow.config import CvConfig
from proxflow.metrics import higher_is_better
from proxflow.selection.cache import Step
from proxflow.selection.choice import choose
from proxflow.selection.outcome import OuterFold
from proxflow.selection.path import FittedPath
from proxflow.selection.validation import score, validate
from proxflow.solvers import Problem


def score_outer_folds(problem: Problem, path: FittedPath, cv: CvConfig) -> tuple[OuterFold, ...]:
    """Each one's path ends where its inner folds ended it, since a longer one would be a hint."""
    _, *nests = zip(problem.design.folds.searches, path.ends, strict=True)
    return tuple(_outer_fold(problem, path.steps[:end], cv, *search) for search, end in nests)


def _outer_fold(
    problem: Problem, steps: Sequence[Step], cv: CvConfig, inner: Ints, fit: int
) -> OuterFold:
    curve = score(problem, steps, [cv.metric], inner, cv.metric).curves[cv.metric]
    sizes = np.array([step.fits[fit].nonzeros for step in steps])
    allowed = sizes <= (problem.model.max_features or np.inf)
    step = steps[choose(curve, higher_is_better(cv.metric), cv.rule, allowed)]
    inside = score(problem, [step], None, inner, cv.metric)
    outside = validate(problem, [step], folds=np.array([fit]), cuts=inside.cuts)
    return OuterFold(
        step.strength,
        inner={name: each.mean.item() for name, each in inside.curves.items()},
        outer={name: value.item() for name, value in outside.items()},
    )

"""Which lambdas a path has, and where `lambdas: auto` ends."""

from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats
from proxflow.config import CvConfig, LambdaGrid
from proxflow.metrics import higher_is_better
from proxflow.progress import progress
from proxflow.selection.choice import has_turned, is_slowing, still_improving, summarize
from proxflow.selection.fits import FitCache, Step
from proxflow.selection.problem import Problem
from proxflow.selection.start import Start
from proxflow.selection.task import check_metric
from proxflow.selection.validation import validate
from proxflow.selection.walk import Walk

_WAVE_LANES = 48
_WAVE_LAMBDAS = 8
_FEW_SPARSE = 1000
_TINY_FEATURES, _TINY_WAVE = 64, 32
# Steps to a decade, and decades to the floor, of `lambdas: auto`.
_SPARSE_GRID, _RIDGE_GRID = (10, 7), (5, 14)
_FINER = 3
"""Under `max_features`, so that the path does not skip the size that is asked for."""


@dataclass(frozen=True)
class FittedPath:
    lambda_max: float
    steps: tuple[Step, ...]
    """Largest lambda first; under `relax`, the refitted models."""
    fits_computed: int
    passes: int


def fit_path(problem: Problem, cv: CvConfig, cache: FitCache | None = None) -> FittedPath:
    check_metric(problem.task, cv)
    walk = Walk(problem, cache)
    lambdas = _lambdas(problem, walk.start.lambda_max)
    following = problem.model.lambdas == "auto" and len(lambdas) > 1
    steps: list[Step] = []
    with progress("fit", None if following else len(lambdas), "lambdas") as advance:
        while left := lambdas[len(steps) :]:
            size = _wave_size(problem, steps) if following else _fixed_wave_size(problem)
            wave = walk.wave(left[:size], following)
            steps += wave
            advance(len(wave))
            if following and _far_enough(problem, cv, walk.start, steps):
                break
    return FittedPath(
        walk.start.lambda_max, tuple(steps), walk.computed, round(problem.sweep.passes)
    )


def _fixed_wave_size(problem: Problem) -> int:
    """A tiny least-squares wave costs less to solve than to set up."""
    tiny = problem.is_small and problem.design.features <= _TINY_FEATURES
    return _TINY_WAVE if tiny and problem.task.loss == "squared" else _wave_size(problem, [])


def _wave_size(problem: Problem, followed: list[Step]) -> int:
    """Shorter waves start nearer to their answers, which pays where sparse fits are dear: past
    the best lambda, and under the hinge with no working set."""
    lanes = problem.design.folds.fits * problem.outputs
    size = int(np.clip(_WAVE_LANES // lanes, 1, _WAVE_LAMBDAS))
    if len(problem.design.addresses) <= _FEW_SPARSE:
        return size
    dear = problem.task.loss == "hinge" and not problem.regularizer.l1_share
    dear = dear or bool(followed and is_slowing(_losses(followed)))
    return max(size // 2, 1) if dear else size


def _losses(steps: list[Step]) -> Floats:
    return np.array([step.validation_loss for step in steps])


def _lambdas(problem: Problem, lambda_max: float) -> list[float]:
    asked = problem.model.lambdas
    if problem.model.penalty == "none":
        return [0.0]
    if isinstance(asked, tuple):
        return sorted(set(asked), reverse=True)
    if not lambda_max:
        return [0.0]
    if isinstance(asked, LambdaGrid):
        return [
            float(value) for value in lambda_max * np.geomspace(1, asked.min_ratio, asked.count)
        ]
    per_decade, decades = _SPARSE_GRID if problem.regularizer.l1_share else _RIDGE_GRID
    if problem.model.max_features is not None:
        per_decade *= _FINER
    return [lambda_max * 10 ** (-step / per_decade) for step in range(per_decade * decades + 1)]


def _far_enough(problem: Problem, cv: CvConfig, start: Start, steps: list[Step]) -> bool:
    most = problem.model.max_features
    if most is not None and steps[-1].fits[-1].nonzeros > 1.5 * most + 2:
        return True
    floor = float(problem.training.floor[-1])
    if not has_turned(_losses(steps), floor, steps[-1].penalty <= start.awake_below):
        return False
    if cv.metric == "loss":
        return True
    curve = summarize(validate(problem, steps, [cv.metric])[cv.metric])
    return not still_improving(curve, higher_is_better(cv.metric))

"""Walk down the lambdas, a batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from proxflow.config import CvConfig
from proxflow.progress import Batch, path_progress
from proxflow.selection.cache import FitCache, Step
from proxflow.selection.choice import summarize
from proxflow.selection.early_stopping import can_stop, validation_losses
from proxflow.selection.lambdas import lambdas_of
from proxflow.selection.path_solver import FindEarlier, PathSolver
from proxflow.selection.task import check_metric
from proxflow.solvers import Problem

_BATCH_COLUMNS, _BATCH_LAMBDAS = 96, 8
"""More columns no longer share the cost of reading a row, and more lambdas start too far away."""
_GRAM_LAMBDAS = 32
"""With the exact Hessian at hand, one step solves a lambda from any start."""
_FEW_SPARSE = 1000


@dataclass(frozen=True)
class FittedPath:
    lambda_max: float
    steps: tuple[Step, ...]
    """Largest lambda first; under `relax`, the refitted models."""
    fits_computed: int
    passes: int
    ends: tuple[int, ...]
    """For each of the design's searches, the steps that it would have made by itself."""


def fit_path(
    problem: Problem,
    cv: CvConfig,
    cache: FitCache | None = None,
    find_earlier: FindEarlier | None = None,
) -> FittedPath:
    check_metric(problem.task, cv)
    solver = PathSolver(problem, cache, problem.design.folds.on_path, find_earlier)
    lambdas = lambdas_of(problem, solver.start.lambda_max)
    automatic = problem.model.lambdas == "auto" and len(lambdas) > 1
    steps: list[Step] = []
    ends = [len(lambdas)] * len(problem.design.folds.searches)
    with path_progress(len(lambdas), may_end_early=automatic) as report:
        while left := lambdas[len(steps) : max(ends)]:
            batch = solver.steps(left[: _batch_size(problem, steps, automatic)], automatic)
            steps += batch
            report(_progress(problem, batch))
            for search, end in enumerate(ends if automatic else ()):
                if len(steps) < end and can_stop(solver, cv, steps, lambdas[-1], search):
                    ends[search] = len(steps)
    passes = round(problem.sweep.passes)
    return FittedPath(solver.start.lambda_max, tuple(steps), solver.computed, passes, tuple(ends))


def _progress(problem: Problem, batch: Sequence[Step]) -> Batch:
    losses = [np.nan if s.validation_loss is None else s.validation_loss[0].mean() for s in batch]
    gap = max(fit.gap for step in batch for fit in step.fits)
    return Batch([step.strength for step in batch], losses, problem.sweep.passes, gap)


def _batch_size(problem: Problem, steps: Sequence[Step], automatic: bool) -> int:
    """Sparse fits past the best lambda are the dearest, so an automatic path slows as it nears."""
    if problem.has_gram and not automatic:
        return _GRAM_LAMBDAS
    columns = problem.design.folds.on_path * problem.outputs
    size = int(np.clip(_BATCH_COLUMNS // columns, 1, _BATCH_LAMBDAS))
    if automatic and len(steps) > 1 and len(problem.design.addresses) > _FEW_SPARSE:
        gains = -np.diff(summarize(validation_losses(steps)).mean)
        return max(size // 2, 1) if gains[-1] < gains.max() / 2 else size
    return size

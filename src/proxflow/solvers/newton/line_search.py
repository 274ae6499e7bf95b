"""How far to go along a Newton step. Each pass tries many lengths side by side."""

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.batch import max_by_model, take_models
from proxflow.solvers.memory import CHECK_ARRAYS
from proxflow.solvers.newton.steps import Steps
from proxflow.solvers.subproblem import Batch

_SUFFICIENT = 0.25
"""Of the predicted fall, for the whole step to be taken without a search."""
_COARSE = np.append(0, 16.0 ** np.arange(-24, 7))
_LONGEST = 1e12
"""Times the point's size. Where the curvature has all but underflowed, a step is too long for
every length of the grid, so the grid shrinks with it."""
_SECTIONS, _REFINEMENTS = 15, 8
"""A piecewise loss needs an exact search, to land where the next Hessian sees the new piece."""


def search(batch: Batch, theta: Floats, total: Floats, noise: Floats, steps: Steps) -> Floats:
    """The next point of each model."""
    count, outputs = len(total), batch.problem.outputs
    lengths = np.ones(count)
    gain = total - _values(batch, theta, steps, lengths[:, None])[:, 0]
    as_predicted = (_SUFFICIENT * steps.fall - noise <= gain) & (gain <= 1.5 * steps.fall + noise)
    if len(some := np.flatnonzero(~as_predicted)):
        own = take_models(theta, some, outputs)
        lengths[some] = _least(batch.take(some), own, steps.take(some, outputs), noise[some])
    return _points(batch, theta, steps, lengths)


def _least(batch: Batch, theta: Floats, steps: Steps, noise: Floats) -> Floats:
    """The objective is convex along the step, so its least lies beside the least of a grid.

    Of lengths that rounding cannot tell apart the longest is taken, so that a step which ends at
    a steep new piece of the loss ends just inside it. A loss that flattens for ever gets
    the shortest instead.
    """

    endless = batch.problem.family.can_diverge

    def furthest(grid: Floats) -> Ints:
        values = _values(batch, theta, steps, grid)
        level = values <= values.min(axis=1, keepdims=True) + noise[:, None]
        last = grid.shape[1] - 1 - level[:, ::-1].argmax(axis=1)
        return np.asarray(np.where(level[:, -1] & endless, level.argmax(axis=1), last))

    models = np.arange(len(batch.subproblems))
    size, reach = (
        max_by_model(np.abs(a).max(axis=0), batch.problem.outputs) for a in (theta, steps.change)
    )
    grid = np.outer(np.fmin(1, _LONGEST * (1 + size) / reach), _COARSE)
    for _ in range(_REFINEMENTS):
        best = furthest(grid)
        low, middle, high = (
            grid[models, np.clip(best + k, 0, grid.shape[1] - 1)] for k in (-1, 0, 1)
        )
        halves = (
            np.linspace(*ends, _SECTIONS // 2 + 1, axis=1)
            for ends in ((low, middle), (middle, high))
        )
        grid = np.hstack([next(halves)[:, :-1], next(halves)])
    return np.asarray(grid[models, furthest(grid)])


def _values(batch: Batch, theta: Floats, steps: Steps, lengths: Floats) -> Floats:
    """The objective at (models, lengths)."""
    problem, owners, values = batch.problem, np.arange(len(lengths)).repeat(lengths.shape[1]), []
    for some in problem.memory.batches(range(len(owners)), len(theta), 8, CHECK_ARRAYS):
        tried, own = batch.take(owners[some]), take_models(theta, owners[some], problem.outputs)
        points = _points(
            tried, own, steps.take(owners[some], problem.outputs), lengths.ravel()[some]
        )
        values.append(tried.objective.value(points) + tried.penalty.value(points))
    return np.nan_to_num(np.concatenate(values), nan=np.inf).reshape(lengths.shape)


def _points(batch: Batch, theta: Floats, steps: Steps, lengths: Floats) -> Floats:
    by_column, box = lengths.repeat(batch.problem.outputs), batch.penalty.box
    points = np.where(by_column == 1, steps.point, theta + by_column * steps.change)
    return box.clip(points) if box else points

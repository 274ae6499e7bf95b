"""Solve a batch of models on a fixed set of coefficient rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.engine.frame import Frame
from proxflow.engine.objective import DataLoss
from proxflow.optim.batch import Point, take_models
from proxflow.optim.curvature import Metric
from proxflow.optim.driver import Method, Objective, Solution, solve
from proxflow.optim.losses import Squared
from proxflow.optim.penalties import Box, Penalty
from proxflow.optim.power import largest_eigenvalues
from proxflow.optim.stopping import Stopping
from proxflow.optim.textbook import Recipe, Textbook
from proxflow.optim.tuned import TunedFista
from proxflow.selection.fits import Fit, coefficients
from proxflow.selection.problem import SOLVER_ARRAYS, Problem


@dataclass(frozen=True)
class Goal:
    """A model to be fitted, and how far it has got."""

    penalty: float
    tolerance: float
    state: Fit
    confined: Fit | None = None
    """Penalized coefficients stay as they are in this model."""
    frees_support: bool = False
    """Only the zeros among them do."""

    def at(self, state: Fit) -> Self:
        return type(self)(self.penalty, self.tolerance, state, self.confined, self.frees_support)


@dataclass(frozen=True)
class Effort:
    dtype: type
    max_passes: int
    method: str = "auto"
    polishing: bool = False
    hopeless: float = -np.inf
    head_start: int = 0
    """Curvature is measured as finely as after so many slow passes."""


@dataclass(frozen=True)
class Batch:
    """Goals side by side on one frame."""

    problem: Problem
    frame: Frame
    goals: Sequence[Goal]
    dtype: type

    @cached_property
    def fits(self) -> Ints:
        return np.array([goal.state.fit for goal in self.goals])

    @property
    def smoothing(self) -> Floats:
        return np.array([goal.state.smoothing for goal in self.goals])

    def theta(self, states: Sequence[Fit] = ()) -> Floats:
        states = states or [goal.state for goal in self.goals]
        return coefficients(
            states, self.frame.rows, self.problem.training.response.centre, self.dtype
        )

    def penalty(self) -> Penalty:
        lambdas = np.array([goal.penalty for goal in self.goals])
        return self.problem.regularizer.penalty(
            self.frame.rows, self.fits, lambdas, self._box(), self.dtype
        )

    def _box(self) -> Box | None:
        box = self.problem.regularizer.box(self.frame.rows, self.fits, self.dtype)
        confined = [goal.confined for goal in self.goals if goal.confined]
        if not confined:
            return box
        anchor = self.theta(confined)
        free = np.array([goal.frees_support for goal in self.goals]).repeat(
            self.problem.outputs
        ) & (anchor != 0)
        free[self.problem.regularizer.factors[self.frame.rows] == 0] = True
        low, high = (box.low, box.high) if box else (-np.inf, np.inf)
        return Box(np.where(free, low, anchor), np.where(free, high, anchor))


def descend(problem: Problem, goals: Sequence[Goal], rows: Ints, effort: Effort) -> list[Fit]:
    frame, itemsize = problem.frame_to_solve(rows), np.dtype(effort.dtype).itemsize
    return [
        fit
        for some in problem.batches(goals, len(rows), itemsize, SOLVER_ARRAYS)
        for fit in _solve(Batch(problem, frame, some, effort.dtype), effort)
    ]


def spectral_norms(data: DataLoss, accuracy: float) -> Floats:
    """The largest eigenvalue of each model's X'WX / sum(W), over its scaled and centred rows."""
    squares = replace(data, loss=Squared(), outputs=1)
    size = np.sqrt(data.training.spread[data.fits]) + 1e-150
    origin = squares.evaluate(np.zeros((len(data.frame.rows), len(data.fits)))).gradient
    return largest_eigenvalues(
        lambda v: (squares.evaluate(v * size).gradient - origin) / size, origin.shape, accuracy
    )


def _solve(batch: Batch, effort: Effort) -> list[Fit]:
    problem, fits = batch.problem, batch.fits
    objective = problem.objective(
        batch.frame, fits, batch.smoothing, effort.polishing, effort.head_start
    )
    penalty = batch.penalty()
    theta = penalty.box.clip(batch.theta()) if penalty.box else batch.theta()
    start, metric = _survey(batch, objective, theta)
    tolerances = np.array([goal.tolerance for goal in batch.goals])
    training = problem.training
    stopping = Stopping(
        tolerances, effort.max_passes, training.floor[fits], training.spread[fits], effort.hopeless
    )
    method: Method = TunedFista(start, penalty, metric, stopping)
    if effort.method != "auto":
        recipe = Recipe(
            effort.method == "fista", problem.solver.step == "backtracking", effort.method == "gd"
        )
        method = Textbook(
            start, penalty, metric, recipe, _lipschitz(batch, recipe, penalty, metric)
        )
    return _as_fits(batch, solve(method, objective, stopping), effort)


def _survey(batch: Batch, objective: Objective, theta: Floats) -> tuple[Point, Metric]:
    """The lambdas of a wave set out from the same few points, which need evaluating only once."""
    identities = [id(goal.state) for goal in batch.goals]
    _, distinct, copies = np.unique(identities, return_index=True, return_inverse=True)
    order = np.argsort(distinct)
    distinct, copies = distinct[order], np.argsort(order)[copies]
    outputs, few = batch.problem.outputs, objective.take(distinct)
    points = take_models(theta, distinct, outputs)
    metric = few.metric(points)
    return few.evaluate(points).take(copies), metric.take(copies, outputs)


def _lipschitz(batch: Batch, recipe: Recipe, penalty: Penalty, metric: Metric) -> Floats:
    problem, models = batch.problem, len(batch.goals)
    if recipe.backtracking:
        return np.asarray(
            metric.diagonal.reshape(len(metric.diagonal), models, -1).mean(axis=(0, 2))
        )
    fits, copies = np.unique(batch.fits, return_inverse=True)
    # Power iteration comes up from below.
    norms = 1.01 * spectral_norms(problem.data_loss(batch.frame, fits), 1e-5)[copies]
    ridge = penalty.norm_terms(np.arange(len(batch.frame.rows))).ridge.max(axis=1)
    return np.asarray(problem.loss.curvature_bound * norms + ridge * recipe.smooth_penalty)


def _as_fits(batch: Batch, solution: Solution, effort: Effort) -> list[Fit]:
    frame, count = batch.frame, len(batch.goals)
    cube = solution.point.theta.reshape(len(frame.rows), count, -1).swapaxes(0, 1).copy()
    alive = frame.multiplier.T[batch.fits] != 0
    centre, thetas = batch.problem.training.response.centre, cube[:, 1:]
    intercepts = (cube[:, 0].astype(np.float64) + centre) * alive[:, :1]
    kept, rows = (cube.any(axis=2) & alive)[:, 1:], frame.rows[1:].astype(np.int32)
    lengths = (~np.isnan(solution.history)).sum(axis=0).tolist()
    fits = []
    for model, goal in enumerate(batch.goals):
        before, history = goal.state.history, solution.history[: lengths[model], model]
        own, total = kept[model].nonzero()[0], solution.total.item(model)
        fits.append(
            Fit(
                fit=goal.state.fit,
                rows=rows[own],
                theta=thetas[model].take(own, axis=0),
                intercept=intercepts[model],
                history=np.concatenate([before[:-1], history]) if len(before) else history.copy(),
                objective=total,
                train_loss=solution.point.loss.item(model),
                optimality=solution.optimality.item(model),
                converged=solution.converged.item(model),
                unbounded=bool(total < effort.hopeless),
                smoothing=goal.state.smoothing,
            )
        )
    return fits

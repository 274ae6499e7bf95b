"""What a solver is asked for, one model at a time and as a batch of matrices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.design.objective import RowObjective
from proxflow.design.view import View
from proxflow.penalties import Box, Penalty
from proxflow.solvers.certificate import Certifier
from proxflow.solvers.fit import Fit, side_by_side
from proxflow.solvers.problem import Problem
from proxflow.solvers.stopping import Stopping


@dataclass(frozen=True)
class Accuracy:
    """Distances of the objective from its least, relative."""

    proven: float
    """What the duality gap must show."""
    estimated: float
    """What the solver aims for. A gap falls only as the root of the true distance, so proving
    this much would take about twice the passes."""


@dataclass(frozen=True)
class Subproblem:
    """A model to be fitted, and how far it has got."""

    strength: float
    """Lambda."""
    accuracy: Accuracy
    fit: Fit
    confined: Fit | None = None
    """Penalized coefficients stay as they are in this model."""
    frees_support: bool = False
    """Only the zeros among them do."""

    def at(self, fit: Fit) -> Self:
        return type(self)(self.strength, self.accuracy, fit, self.confined, self.frees_support)


@dataclass(frozen=True)
class Options:
    max_passes: int
    method: str = "auto"
    """A value of `solver.method`."""
    single: bool = False
    """Whether to multiply the data in float32."""
    from_rows: bool = False
    """Passes up the Gram matrices, whose rounding a last polish must not share."""
    uncentred: bool = False
    """Steps on the uncentred view, scaled by each model's own Hessian diagonal."""

    @property
    def dtype(self) -> type:
        return np.float32 if self.single else np.float64


Solver = Callable[[Problem, Sequence[Subproblem], Options], list[Fit]]


def continued(
    solver: Solver,
    problem: Problem,
    subproblems: Sequence[Subproblem],
    options: Options,
    wanted: Callable[[Fit], bool],
) -> list[Subproblem]:
    """All of them, with the `wanted` ones taken further by `solver`."""
    after = list(subproblems)
    if some := [at for at, each in enumerate(after) if wanted(each.fit)]:
        for at, fit in zip(some, solver(problem, [after[at] for at in some], options), strict=True):
            after[at] = after[at].at(fit)
    return after


def fits_of(subproblems: Sequence[Subproblem]) -> list[Fit]:
    return [each.fit for each in subproblems]


def stopping_for(problem: Problem, subproblems: Sequence[Subproblem], max_passes: int) -> Stopping:
    training, folds = problem.training, [each.fit.fold for each in subproblems]
    asked = np.array([(each.accuracy.proven, each.accuracy.estimated) for each in subproblems]).T
    separated = -np.inf if subproblems[0].strength else problem.separation_threshold
    floor, null_excess = training.floor[folds], training.null_excess[folds]
    return Stopping(asked[0], asked[1], max_passes, floor, null_excess, separated)


@dataclass(frozen=True)
class Batch:
    """Subproblems side by side on one view. Their lambdas are all 0, or none is."""

    problem: Problem
    view: View
    subproblems: Sequence[Subproblem]
    dtype: type

    @cached_property
    def folds(self) -> Ints:
        return np.array([each.fit.fold for each in self.subproblems])

    def take(self, models: Ints) -> Self:
        return replace(self, subproblems=[self.subproblems[at] for at in models])

    @cached_property
    def objective(self) -> RowObjective:
        smoothing = np.array([each.fit.smoothing for each in self.subproblems])
        return RowObjective(self.problem.training, self.view, self.folds, smoothing)

    @cached_property
    def penalty(self) -> Penalty:
        lambdas = np.array([each.strength for each in self.subproblems])
        regularizer, coordinates = self.problem.regularizer, self.view.coordinates
        return regularizer.penalty(coordinates, self.folds, lambdas, self._box(), self.dtype)

    def certifier(self) -> Certifier:
        return Certifier.of(self.problem.training, self.folds, self.penalty, self.view.deviation)

    def theta(self) -> Floats:
        fits = fits_of(self.subproblems)
        theta = side_by_side(fits, self.view.coordinates, self.dtype)
        intercepts = np.concatenate([fit.intercept for fit in fits])
        theta[0] = (intercepts + self._shift(theta)) * self.problem.training.intercept
        return theta

    def fits(self, theta: Floats, histories: Sequence[Floats], **by_model: Any) -> list[Fit]:
        """The inverse of `theta`. `by_model` has an array for each further field of `Fit`."""
        view, count = self.view, len(self.subproblems)
        cube = theta[1:].reshape(view.size - 1, count, self.problem.outputs).swapaxes(0, 1).copy()
        intercepts = (theta[0] - self._shift(theta)) * self.problem.training.intercept
        kept = cube.any(axis=2) & (view.multiplier[1:].T[self.folds] != 0)
        coordinates = view.coordinates[1:].astype(np.int32)
        figures = zip(*(values.tolist() for values in by_model.values()), strict=True)
        return [
            Fit(
                each.fit.fold,
                each.strength,
                coordinates[own := used.nonzero()[0]],
                weights.take(own, axis=0),
                intercept,
                np.concatenate([each.fit.history[:-1], history]),
                smoothing=each.fit.smoothing,
                **dict(zip(by_model, values, strict=True)),
            )
            for each, used, weights, intercept, history, values in zip(
                self.subproblems, kept, cube, intercepts.reshape(count, -1), histories, figures,
                strict=True,
            )
        ]  # fmt: skip

    def _shift(self, theta: Floats) -> Floats:
        """theta_0 less a fit's intercept."""
        means = self.view.mean_margins(theta, self.folds.repeat(self.problem.outputs))
        return means - self.problem.training.response.centre

    def _box(self) -> Box | None:
        regularizer, coordinates = self.problem.regularizer, self.view.coordinates
        box = regularizer.box(coordinates, self.folds, self.dtype)
        confined = [each.confined for each in self.subproblems if each.confined]
        if not confined:
            return box
        anchor = side_by_side(confined, coordinates, self.dtype)
        frees = np.array([each.frees_support for each in self.subproblems])
        free = frees.repeat(self.problem.outputs) & (anchor != 0)
        free[regularizer.factors[coordinates] == 0] = True
        low, high = (box.low, box.high) if box else (-np.inf, np.inf)
        return Box(np.where(free, low, anchor), np.where(free, high, anchor))

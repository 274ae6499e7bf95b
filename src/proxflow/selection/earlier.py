"""Starts from a path that was fitted on the same folds, under other settings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from proxflow.arrays import Ints
from proxflow.config import SolverConfig
from proxflow.data.design import Design, Scaling
from proxflow.design.training import dense_origin
from proxflow.design.view import View, make_view
from proxflow.selection.cache import FitCache, Step, step_name
from proxflow.selection.start import Start
from proxflow.solvers import Fit, Problem, Subproblem
from proxflow.solvers.ladder import exact_values

_BETTER_SHARE = 0.25
"""Of a batch's starts. If fewer are better, the earlier path is given up."""


@dataclass(frozen=True)
class EarlierPath:
    cache: FitCache
    design: Design
    scaling: Scaling
    matches: Ints
    """For each feature of the new problem, its index in `design`, or -1."""


def distance(one: float, other: float) -> float:
    """Between two lambdas."""
    return abs(float(np.log(max(one, 1e-300)) - np.log(max(other, 1e-300))))


def gains_from_starts(problem: Problem) -> bool:
    """Not where steps are nearly free, nor where the start would show in the result.

    That is so at a corner's rough accuracy, and may be under the user's own limits.
    An adaptive penalty's fits are not in the units of the stored scaling.
    """
    thorough = problem.family.is_smooth and problem.solver == SolverConfig()
    cheap = problem.is_small or problem.has_gram
    return thorough and not cheap and not problem.regularizer.kind.is_adaptive


class EarlierStarts:
    def __init__(self, problem: Problem, lambda_max: float, path: EarlierPath) -> None:
        self._problem, self._path = problem, path
        start = path.cache.get("start", Start)
        # Lambdas correspond by their share of lambda_max, which moves with l1_ratio and scaling.
        self._lambdas = {
            value * lambda_max / start.lambda_max: value
            for value in path.cache.lambdas()
            if value and start and start.lambda_max
        }

    def improve(self, posed: Sequence[Subproblem]) -> list[Subproblem]:
        """Each keeps its own start, unless one pass shows a lower objective at the earlier fit."""
        steps = {value: self._nearest(value) for value in {each.strength for each in posed}}
        offers = {
            at: each.at(self._carried(step, each))
            for at, each in enumerate(posed)
            if (step := steps[each.strength]) and _is_nearer(step, each)
        }
        if not offers:
            return list(posed)
        with np.errstate(all="ignore"):  # An overflow loses the comparison.
            _, totals = exact_values(self._problem, list(offers.values()))
        better = {
            at: offer
            for (at, offer), total in zip(offers.items(), totals, strict=True)
            if total < _objective_at_start(posed[at])
        }
        if len(better) < len(offers) * _BETTER_SHARE:
            self._lambdas, better = {}, {}
        return [better.get(at, each) for at, each in enumerate(posed)]

    def _nearest(self, value: float) -> Step | None:
        """Its `strength` is in the new problem's terms."""
        if not (value and self._lambdas):
            return None
        nearest = min(self._lambdas, key=lambda known: distance(known, value))
        step = self._path.cache.get(step_name(self._lambdas[nearest], False), Step)
        if step is None or not all(fit.converged for fit in step.fits):
            return None
        return replace(step, strength=nearest)

    def _carried(self, step: Step, posed: Subproblem) -> Fit:
        """The same weights on the stored values, and the same mean margin."""
        problem, path, fold = self._problem, self._path, posed.fit.fold
        old = step.fits[fold]
        weights = old.theta * path.scaling.multiplier[old.coordinates - 1, old.fold, None]
        means = path.scaling.mean[old.coordinates - 1, old.fold]
        if old.intercept.any():
            dense = old.coordinates[old.coordinates <= path.design.dense] - 1
            means[: len(dense)] -= dense_origin(path.design, path.scaling)[dense]

        rows = np.full(path.design.features + 1, -1)
        rows[old.coordinates - 1] = np.arange(len(weights))
        rows = rows[path.matches]
        kept = np.flatnonzero((rows >= 0) & (self._view.multiplier[1:, fold] != 0))
        multiplier = self._view.multiplier[kept + 1, fold, None]
        theta = weights[rows[kept]] / multiplier
        if box := problem.regularizer.box(np.append(0, kept + 1), np.array([fold]), np.float64):
            theta = np.clip(theta, box.low[1:], box.high[1:])
        shift = means @ weights - self._view.mean[kept + 1, fold] @ (theta * multiplier)
        intercept = (old.intercept + shift) * problem.training.intercept
        # Its strength tells it apart from the batch's other starts.
        return Fit(fold, posed.strength, kept + 1, theta, intercept, np.empty(0))

    @cached_property
    def _view(self) -> View:
        return make_view(self._problem.training, self._problem.coordinates)


def _is_nearer(step: Step, posed: Subproblem) -> bool:
    value = posed.strength
    return distance(step.strength, value) < distance(posed.fit.strength, value)


def _objective_at_start(posed: Subproblem) -> float:
    """It costs no pass, as the penalty is proportional to lambda."""
    fit = posed.fit
    penalty = (fit.objective - fit.train_loss) * posed.strength / (fit.strength or np.inf)
    return fit.train_loss + penalty

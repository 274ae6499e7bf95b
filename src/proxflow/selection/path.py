"""Walk down the lambdas in waves, all folds together, each wave starting from the last."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from proxflow.config import CvConfig, LambdaGrid
from proxflow.errors import ConfigError
from proxflow.metrics import higher_is_better, metric_names
from proxflow.progress import progress
from proxflow.selection.choice import has_turned, still_improving, summarize
from proxflow.selection.descent import Goal
from proxflow.selection.fits import Fit, FitCache, Step, step_name
from proxflow.selection.problem import Problem
from proxflow.selection.solving import path_tolerance, reach
from proxflow.selection.start import Start, find_start
from proxflow.selection.validation import validate

T = TypeVar("T")

_WAVE_LANES = 48
_WAVE_LAMBDAS = 8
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
    _check_metric(problem, cv)
    walk = _Walk(problem, cache)
    lambdas = _lambdas(problem, walk.start.lambda_max)
    following = problem.model.lambdas == "auto" and len(lambdas) > 1
    lanes = problem.design.folds.fits * problem.outputs
    size = int(np.clip(_WAVE_LANES // lanes, 1, _WAVE_LAMBDAS))
    steps: list[Step] = []
    with progress("fit", None if following else len(lambdas), "lambdas") as advance:
        for first in range(0, len(lambdas), size):
            wave = walk.wave(lambdas[first : first + size], following)
            steps += wave
            advance(len(wave))
            if following and _far_enough(problem, cv, walk.start, steps):
                break
    return FittedPath(
        walk.start.lambda_max, tuple(steps), walk.computed, round(problem.sweep.passes)
    )


def nonzeros(fit: Fit) -> int:
    return int(np.count_nonzero(fit.theta))


class _Walk:
    def __init__(self, problem: Problem, cache: FitCache | None) -> None:
        self.problem, self.cache, self.computed = problem, cache, 0
        self.start = self._stored("start", Start) or self._store("start", find_start(problem))
        self._last: Step | None = None

    def wave(self, lambdas: Sequence[float], validated: bool) -> list[Step]:
        steps = {value: self._stored(step_name(value, False), Step) for value in lambdas}
        missing = [value for value, step in steps.items() if step is None]
        steps.update({step.penalty: step for step in self._fit(missing)})
        relaxed = self.problem.model.relax
        wave = [step for step in steps.values() if step]
        wave = self._keep(wave, missing, validated and not relaxed, relaxed=False)
        self._last = wave[-1]
        return self._relax(wave, validated) if relaxed else wave

    def _fit(self, lambdas: Sequence[float]) -> list[Step]:
        tolerance, null = path_tolerance(self.problem), self.start
        origins = {step.penalty: step for step in map(self._neighbour, lambdas) if step}
        fresh = {key: [fit.restarted() for fit in step.fits] for key, step in origins.items()}
        fresh[np.inf] = [fit.restarted() for fit in null.fits]
        goals = {}
        for value in lambdas:
            nearest = min(fresh, key=lambda known: _distance(min(known, null.lambda_max), value))
            for state in fresh[nearest]:
                if value < null.null_above[state.fit]:
                    goals[value, state.fit] = Goal(value, tolerance, state)
        fits = dict(zip(goals, self._reach(list(goals.values())), strict=True))
        return [
            Step(value, tuple(_marked(fits.get((value, fit.fit), fit), fit) for fit in null.fits))
            for value in lambdas
        ]

    def _reach(self, goals: list[Goal]) -> list[Fit]:
        """Lambda 0 comes last in a wave, and takes another route."""
        penalized = [goal for goal in goals if goal.penalty]
        batches = penalized, goals[len(penalized) :]
        return [fit for batch in batches if batch for fit in reach(self.problem, batch)]

    def _neighbour(self, value: float) -> Step | None:
        """The known step that is nearest to this lambda."""
        stored = self.cache.lambdas() if self.cache else []
        nearest = min(stored, key=lambda known: _distance(known, value), default=None)
        if nearest is None or (
            self._last and _distance(self._last.penalty, value) <= _distance(nearest, value) + 1e-9
        ):
            return self._last
        return self._stored(step_name(nearest, False), Step) or self._last

    def _relax(self, wave: list[Step], validated: bool) -> list[Step]:
        stored = [self._stored(step_name(step.penalty, True), Step) for step in wave]
        missing = [step for step, known in zip(wave, stored, strict=True) if known is None]
        tolerance = path_tolerance(self.problem)
        goals = [
            Goal(0.0, tolerance, fit.restarted(), fit, True)
            for step in missing
            for fit in step.fits
        ]
        fits = iter(self._reach(goals))
        steps = [
            known or Step(step.penalty, tuple(next(fits) for _ in step.fits))
            for step, known in zip(wave, stored, strict=True)
        ]
        return self._keep(steps, [step.penalty for step in missing], validated, relaxed=True)

    def _keep(
        self, steps: list[Step], new: Sequence[float], validated: bool, relaxed: bool
    ) -> list[Step]:
        """Validate the steps that need it, and store those that have changed."""
        self.computed += len(new) * self.problem.design.folds.fits
        changed = {step.penalty: step for step in steps if step.penalty in new}
        unscored = [step for step in steps if validated and step.validation_loss is None]
        if unscored:
            losses = validate(self.problem, unscored, ["loss"])["loss"]
            for step, loss in zip(unscored, losses, strict=True):
                changed[step.penalty] = replace(step, validation_loss=loss)
        changed = {
            value: self._store(step_name(value, relaxed), step) for value, step in changed.items()
        }
        return [changed.get(step.penalty, step) for step in steps]

    def _stored(self, name: str, kind: type[T]) -> T | None:
        return self.cache.get(name, kind) if self.cache else None

    def _store(self, name: str, record: T) -> T:
        return self.cache.put(name, record) if self.cache else record


def _marked(fit: Fit, null: Fit) -> Fit:
    """If unpenalized columns alone separate the classes, no lambda has an optimum."""
    return replace(fit, converged=False, unbounded=True) if null.unbounded else fit


def _distance(one: float, other: float) -> float:
    return abs(float(np.log(max(one, 1e-300)) - np.log(max(other, 1e-300))))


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
    if most is not None and nonzeros(steps[-1].fits[-1]) > 1.5 * most + 2:
        return True
    losses = np.array([step.validation_loss for step in steps])
    floor = float(problem.training.floor[-1])
    if not has_turned(losses, floor, steps[-1].penalty <= start.awake_below):
        return False
    if cv.metric == "loss":
        return True
    curve = summarize(validate(problem, steps, [cv.metric])[cv.metric])
    return not still_improving(curve, higher_is_better(cv.metric))


def _check_metric(problem: Problem, cv: CvConfig) -> None:
    names = metric_names(problem.task)
    if cv.metric not in names:
        raise ConfigError(
            "cv.metric",
            f"{cv.metric} does not apply to this {problem.task.loss} model. "
            f"Use one of: {', '.join(names)}.",
        )
    asked = problem.model.lambdas
    several = (
        len(set(asked)) > 1 if isinstance(asked, tuple) else asked == "auto" or asked.count > 1
    )
    if problem.design.folds.fits == 1 and several and problem.model.penalty != "none":
        raise ConfigError("cv.folds", "without folds nothing can choose lambda. Give it one value.")

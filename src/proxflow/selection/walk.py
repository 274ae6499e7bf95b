"""Fit a wave of lambdas, all folds together, each from the nearest lambda that is known."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from proxflow.selection.descent import Goal
from proxflow.selection.fits import Fit, FitCache, Step, step_name
from proxflow.selection.problem import Problem
from proxflow.selection.solving import path_tolerance, reach
from proxflow.selection.start import Start, find_start
from proxflow.selection.validation import validate

T = TypeVar("T")


class Walk:
    """Fits the lambdas that it is given, or finds them in the cache."""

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
        last = [self._last.penalty] if self._last else []
        nearest = min(last + stored, key=lambda known: _distance(known, value), default=None)
        if nearest is None or nearest in last:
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

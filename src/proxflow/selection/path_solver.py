"""Fit a batch of lambdas, all folds together, each warm-started from the nearest known lambda."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from proxflow.selection.accuracy import path_accuracy
from proxflow.selection.cache import FitCache, Step, step_name
from proxflow.selection.earlier import EarlierPath, EarlierStarts, distance, gains_from_starts
from proxflow.selection.start import Start, find_start
from proxflow.selection.validation import validate
from proxflow.solvers import Accuracy, Fit, Problem, Subproblem, solve

T = TypeVar("T")

FindEarlier = Callable[[], EarlierPath | None]
"""Called only if there is something to fit, and a start could save passes."""

_GLIMPSE = Accuracy(proven=np.inf, estimated=1e-8)
"""For a fit that only guides the path, and is never reported."""


class PathSolver:
    """Fits the lambdas that it is given, or finds them in the cache."""

    def __init__(
        self,
        problem: Problem,
        cache: FitCache | None,
        fits: int | None = None,
        find_earlier: FindEarlier | None = None,
    ) -> None:
        """It makes the design's first `fits`, or all of them."""
        self.problem, self.cache, self.computed = problem, cache, 0
        start = self._stored("start", Start) or self._store("start", find_start(problem))
        self.start = replace(start, fits=start.fits[:fits])
        self._find_earlier = find_earlier
        self._last: Step | None = None
        self._glimpses: dict[float, Step] = {}

    def steps(self, lambdas: Sequence[float], validated: bool) -> list[Step]:
        known = {value: self._stored(step_name(value, False), Step) for value in lambdas}
        missing = [value for value, step in known.items() if step is None]
        known.update(
            {step.strength: step for step in self._fit(missing, path_accuracy(self.problem))}
        )
        relaxed = self.problem.model.relax
        steps = [step for step in known.values() if step]
        steps = self._keep(steps, missing, validated and not relaxed, relaxed=False)
        self._last = steps[-1]
        return self._relax(steps, validated) if relaxed else steps

    def glimpse(self, strength: float) -> Step:
        """A lambda further down the path, validated but not proven."""
        if strength not in self._glimpses:
            name = f"glimpse-{step_name(strength, False)}"
            if (step := self._stored(name, Step)) is None:
                accuracy = _GLIMPSE if self.problem.family.is_smooth else Accuracy(1e-2, 1e-2)
                step = self._store(name, self._validated(self._fit([strength], accuracy))[0])
            self._glimpses[strength] = step
        return self._glimpses[strength]

    def _fit(self, lambdas: Sequence[float], accuracy: Accuracy) -> list[Step]:
        null = self.start
        origins = {step.strength: step for step in map(self._neighbour, lambdas) if step}
        fresh = {key: [fit.restarted() for fit in step.fits] for key, step in origins.items()}
        fresh[np.inf] = [fit.restarted() for fit in null.fits]
        # Where unpenalized columns alone separate the classes, no lambda has an optimum to prove.
        asked = [
            replace(accuracy, proven=np.inf) if fit.unbounded else accuracy for fit in null.fits
        ]
        posed = {}
        for value in lambdas:
            nearest = min(fresh, key=lambda known: distance(min(known, null.lambda_max), value))
            for fit in fresh[nearest]:
                if value < null.null_above[fit.fold]:
                    posed[value, fit.fold] = Subproblem(value, asked[fit.fold], fit)
        started = list(posed.values())
        if started and self._earlier:
            started = self._earlier.improve(started)
        solved = solve(self.problem, started, self.problem.solver.method)
        fits = dict(zip(posed, solved, strict=True))
        return [
            Step(value, tuple(_marked(fits.get((value, fit.fold), fit), fit) for fit in null.fits))
            for value in lambdas
        ]

    @cached_property
    def _earlier(self) -> EarlierStarts | None:
        if (
            self._find_earlier
            and gains_from_starts(self.problem)
            and (path := self._find_earlier())
        ):
            return EarlierStarts(self.problem, self.start.lambda_max, path)
        return None

    def _neighbour(self, value: float) -> Step | None:
        """The known step that is nearest to this lambda."""
        stored = self.cache.lambdas() if self.cache else []
        last = [self._last.strength] if self._last else []
        nearest = min(last + stored, key=lambda known: distance(known, value), default=None)
        if nearest is None or nearest in last:
            return self._last
        return self._stored(step_name(nearest, False), Step) or self._last

    def _relax(self, penalized: list[Step], validated: bool) -> list[Step]:
        stored = [self._stored(step_name(step.strength, True), Step) for step in penalized]
        missing = [step for step, known in zip(penalized, stored, strict=True) if known is None]
        accuracy = path_accuracy(self.problem)
        posed = [
            Subproblem(0.0, accuracy, fit.restarted(), fit, frees_support=True)
            for step in missing
            for fit in step.fits
        ]
        fits = iter(solve(self.problem, posed, self.problem.solver.method))
        steps = [
            known or Step(step.strength, tuple(next(fits) for _ in step.fits))
            for step, known in zip(penalized, stored, strict=True)
        ]
        return self._keep(steps, [step.strength for step in missing], validated, relaxed=True)

    def _keep(
        self, steps: list[Step], new: Sequence[float], validated: bool, relaxed: bool
    ) -> list[Step]:
        """Validate the steps that need it, and store those that have changed."""
        self.computed += len(new) * len(self.start.fits)
        unscored = [step for step in steps if validated and step.validation_loss is None]
        changed = [step for step in steps if step.strength in new] + self._validated(unscored)
        latest = {step.strength: step for step in changed}
        kept = {
            value: self._store(step_name(value, relaxed), step) for value, step in latest.items()
        }
        return [kept.get(step.strength, step) for step in steps]

    def _validated(self, steps: list[Step]) -> list[Step]:
        if not steps:
            return []
        folds = np.array([own for own, _ in self.problem.design.folds.searches])
        losses = validate(self.problem, steps, ["loss"], folds=folds.ravel())["loss"]
        pairs = zip(steps, losses.reshape(-1, *folds.shape), strict=True)
        return [replace(step, validation_loss=loss) for step, loss in pairs]

    def _stored(self, name: str, kind: type[T]) -> T | None:
        return self.cache.get(name, kind) if self.cache else None

    def _store(self, name: str, record: T) -> T:
        return self.cache.put(name, record) if self.cache else record


def _marked(fit: Fit, null: Fit) -> Fit:
    return replace(fit, converged=False, unbounded=True) if null.unbounded else fit

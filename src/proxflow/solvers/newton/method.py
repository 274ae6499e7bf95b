"""The iteration: a Newton step on some coordinates, a proof once it is short, a line search."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Array, Floats, Ints, Mask
from proxflow.batch import take_models
from proxflow.design.view import View, make_view
from proxflow.solvers.fit import Fit, support
from proxflow.solvers.memory import SOLVER_ARRAYS
from proxflow.solvers.newton.line_search import search
from proxflow.solvers.newton.proof import NOISE, DualPoint, dual_point, refined_proof
from proxflow.solvers.newton.separation import follows_ray, is_ray, one_sided_features
from proxflow.solvers.newton.steps import DenseStepper, IterativeStepper, Stepper, Steps
from proxflow.solvers.problem import Problem
from proxflow.solvers.subproblem import Batch, Options, Subproblem, fits_of, stopping_for
from proxflow.solvers.working_set import candidate_coordinates

_MOST_STEPS = 300
"""An extreme cell can hold a margin to a gain of 1 a step, and a piecewise loss to one piece."""
_MOST_IDLE = 6
_SETTLED_MARGINS = 0.5
"""Where a step moves no margin further, the corrected dual point lies strictly inside the
conjugate's domain, which proves that an optimum exists."""


@dataclass(frozen=True)
class _Standing:
    """Where the models of a batch are, before their next step."""

    figures: dict[str, Array]
    """By the name of a field of `Fit`."""
    steps: Steps
    noise: Floats
    stops: Mask


def newton(
    problem: Problem, subproblems: Sequence[Subproblem], moving: Ints, options: Options
) -> list[Fit]:
    """Only the coordinates `moving` change. If they are many, they must be unpenalized."""
    used = support(fits_of(subproblems), problem.design.features)
    inside = problem.regularizer.whole_groups(np.union1d(used, moving))
    view = covered = problem.cached_view(inside).uncentred()
    candidates = np.union1d(candidate_coordinates(problem, subproblems), inside)
    if len(candidates) > len(inside):
        covered = make_view(problem.training, candidates).uncentred()
    hessian = len(moving) ** 2 * problem.outputs * problem.memory.holds_hessian(len(moving))
    size, block = max(len(candidates), hessian // 3), np.searchsorted(inside, moving)
    batches = problem.memory.batches(subproblems, size, 8, SOLVER_ARRAYS // 2)
    with np.errstate(all="ignore"):  # A trial step may overflow, and is then rejected.
        runs = (_Run(Batch(problem, view, some, np.float64), block, covered) for some in batches)
        return [fit for run in runs for fit in run.finish(options.max_passes)]


class _Run:
    """`block` has the places of the moving coordinates in the batch's view. A proof must cover
    all of `covered`. Vectors have an entry for each model that is still running."""

    def __init__(self, batch: Batch, block: Ints, covered: View) -> None:
        count, box = len(batch.subproblems), batch.penalty.box
        self._batch, self._block, self._covered = batch, block, covered
        self._theta = box.clip(batch.theta()) if box else batch.theta()
        self._outputs, self._by_qr = batch.problem.outputs, False
        self._may_diverge = batch.problem.family.can_diverge and not batch.subproblems[0].strength
        self._totals: Floats = np.empty((0, count))
        self._least_fall: Floats = np.full(count, np.inf)
        self._idle: Ints = np.zeros(count, np.int64)

    def finish(self, max_passes: int) -> list[Fit]:
        found, models = fits_of(self._batch.subproblems), np.arange(len(self._idle))
        while True:
            standing = self._assess(max_passes)
            stopped, going = np.flatnonzero(standing.stops), np.flatnonzero(~standing.stops)
            for model, fit in zip(models[stopped], self._fits(standing, stopped), strict=True):
                found[model] = fit
            if not len(going):
                return found
            self._step(standing, going)
            models = models[going]

    def _assess(self, max_passes: int) -> _Standing:
        batch, theta, box = self._batch, self._theta, self._batch.penalty.box
        stopping = stopping_for(batch.problem, batch.subproblems, 0)
        here = dual_point(batch.objective, theta, 0 * theta, batch.view)
        total = here.point.loss + batch.penalty.value(theta)
        size, unbounded = stopping.size(total), total < stopping.separated
        if self._may_diverge and not len(self._totals):
            ray = one_sided_features(batch.objective, here)
            unbounded |= is_ray(batch.objective, theta, ray, box)
        stepper, steps = self._steps(here, unbounded)
        exhausted = self._record(total, here.point.noise, steps.fall, max_passes)

        fall = np.maximum(steps.fall, 0) / size
        settled = fall <= np.minimum(stopping.estimated, stopping.proven) / 4
        near = (settled | (self._idle > 0) | exhausted) & ~unbounded
        partial = len(self._block) < batch.view.size
        proof = refined_proof(batch, self._covered, stepper, theta, steps, near, partial)
        gap = np.fmin(proof.gap, total - stopping.floor) / size
        drifting = near & self._may_diverge & (proof.reach >= _SETTLED_MARGINS)
        if drifting.any():
            change = steps.change * drifting.repeat(self._outputs)
            unbounded |= follows_ray(batch.objective, theta, change, box)

        converged = near & (gap <= stopping.proven) & ~unbounded
        # Once the moving coordinates are at their least, the rest of the gap is the others'.
        spent = proof.balanced & (len(self._block) < self._covered.size) & (fall < 1e-3 * gap**2)
        finished = (converged | spent) & ~drifting
        stops = unbounded | exhausted | (finished & (settled | (self._idle > 1)))
        failing = (self._idle > 0) | (settled & ~drifting & ~finished)
        self._by_qr |= bool(failing[~stops].any())
        figures = {
            "objective": total, "train_loss": here.point.loss, "gap": gap,
            "optimality": np.sqrt(2 * fall), "converged": converged, "unbounded": unbounded,
            "settled": settled | converged, "dual_squares": proof.dual_squares,
        }  # fmt: skip
        return _Standing(figures, steps, here.point.noise, stops)

    def _steps(self, here: DualPoint, skipped: Mask) -> tuple[Stepper, Steps]:
        batch, point = self._batch, here.point
        stepper: Stepper
        if batch.problem.memory.holds_hessian(len(self._block)) and not skipped.all():
            stepper = DenseStepper.measure(batch.objective, point.theta, self._block, self._by_qr)
        else:
            stepper = IterativeStepper.measure(batch.objective, point.theta)
        gradient = point.gradient * ~skipped.repeat(self._outputs)
        return stepper, stepper.steps(batch.penalty, point.theta, gradient, NOISE * here.magnitude)

    def _record(self, total: Floats, noise: Floats, fall: Floats, max_passes: int) -> Mask:
        """Returns which models must give up. A step is idle if it lowered neither the objective
        nor the next step's predicted fall."""
        gained = total < self._totals[-1] - noise if len(self._totals) else np.True_
        self._idle = np.where(gained | (np.abs(fall) < 0.7 * self._least_fall), 0, self._idle + 1)
        self._totals = np.vstack([self._totals, total])
        self._least_fall = np.fmin(self._least_fall, np.abs(fall))
        left = max_passes - np.array([each.fit.steps for each in self._batch.subproblems])
        out_of_steps = len(self._totals) > np.minimum(_MOST_STEPS, left)
        return np.asarray((self._idle >= _MOST_IDLE) | out_of_steps)

    def _fits(self, standing: _Standing, some: Ints) -> list[Fit]:
        if not len(some):
            return []
        theta, histories = take_models(self._theta, some, self._outputs), self._totals.T[some]
        figures = {name: values[some] for name, values in standing.figures.items()}
        return self._batch.take(some).fits(theta, list(histories), **figures)

    def _step(self, standing: _Standing, going: Ints) -> None:
        self._batch, self._totals = self._batch.take(going), self._totals[:, going]
        self._least_fall, self._idle = self._least_fall[going], self._idle[going]
        theta, steps = (
            take_models(self._theta, going, self._outputs),
            standing.steps.take(going, self._outputs),
        )
        self._theta = search(self._batch, theta, self._totals[-1], standing.noise[going], steps)

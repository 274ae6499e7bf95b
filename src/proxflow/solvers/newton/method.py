"""The iteration: a Newton step on some coordinates, a proof once it is short, a line search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.batch import take_models
from proxflow.design.view import View, make_view
from proxflow.solvers.fit import Fit, support
from proxflow.solvers.memory import SOLVER_ARRAYS
from proxflow.solvers.newton.line_search import search
from proxflow.solvers.newton.proof import NOISE, DualPoint, Proof, dual_point, prove
from proxflow.solvers.newton.separation import follows_ray, is_ray, one_sided_features
from proxflow.solvers.newton.steps import (
    DenseStepper,
    IterativeStepper,
    Stepper,
    Steps,
)
from proxflow.solvers.problem import Problem
from proxflow.solvers.subproblem import Batch, Options, Subproblem, fits_of, stopping_for
from proxflow.solvers.working_set import candidate_coordinates

_MOST_STEPS = 300
"""An extreme cell can hold a margin to a gain of 1 a step, and a piecewise loss to one piece."""
_MOST_IDLE = 6
_MOST_REFINEMENTS = 4
_SETTLED_MARGINS = 0.5
"""Where a step moves no margin further, the corrected dual point lies strictly inside the
conjugate's domain, which proves that an optimum exists."""


@dataclass(frozen=True)
class _Setting:
    block: Ints
    """The places, among the batch's coordinates, of those that move."""
    candidates: View
    """What a proof must cover."""
    max_passes: int


def newton(
    problem: Problem, subproblems: Sequence[Subproblem], moving: Ints, options: Options
) -> list[Fit]:
    """Only the coordinates `moving` change. If they are many, they must be unpenalized."""
    used = support(fits_of(subproblems), problem.design.features)
    inside = problem.regularizer.whole_groups(np.union1d(used, moving))
    view = problem.cached_view(inside).uncentred()
    candidates = np.union1d(candidate_coordinates(problem, subproblems), inside)
    covered = (
        view
        if len(candidates) == len(inside)
        else make_view(problem.training, candidates).uncentred()
    )
    setting = _Setting(np.searchsorted(inside, moving), covered, options.max_passes)
    hessian = len(moving) ** 2 * problem.outputs * problem.memory.holds_hessian(len(moving))
    batches = problem.memory.batches(
        subproblems, max(len(candidates), hessian // 3), 8, SOLVER_ARRAYS // 2
    )
    with np.errstate(all="ignore"):  # A trial step may overflow, and is then rejected.
        return [
            fit
            for some in batches
            for fit in _solve(Batch(problem, view, some, np.float64), setting)
        ]


def _solve(batch: Batch, setting: _Setting) -> list[Fit]:
    problem, count = batch.problem, len(batch.subproblems)
    theta, outputs, by_qr = batch.theta(), problem.outputs, False
    theta = batch.penalty.box.clip(theta) if batch.penalty.box else theta
    may_diverge = problem.family.can_diverge and not batch.subproblems[0].strength
    found, models = fits_of(batch.subproblems), np.arange(count)
    totals, least_fall, idle = (
        np.empty((0, count)),
        np.full(count, np.inf),
        np.zeros(count, np.int64),
    )
    while True:
        objective, stopping = batch.objective, stopping_for(problem, batch.subproblems, 0)
        here = dual_point(objective, theta, 0 * theta, batch.view)
        total = here.point.loss + batch.penalty.value(theta)
        unbounded = total < stopping.separated
        if may_diverge and not len(totals):
            unbounded |= is_ray(
                objective, theta, one_sided_features(objective, here), batch.penalty.box
            )
        stepper, steps = _steps(batch, setting, here, by_qr, unbounded)

        gained = total < totals[-1] - here.point.noise if len(totals) else np.True_
        idle = np.where(gained | (np.abs(steps.fall) < 0.7 * least_fall), 0, idle + 1)
        totals, least_fall = np.vstack([totals, total]), np.fmin(least_fall, np.abs(steps.fall))
        size, spent = stopping.size(total), np.array([each.fit.steps for each in batch.subproblems])
        relative = np.maximum(steps.fall, 0) / size
        exhausted = (idle >= _MOST_IDLE) | (
            len(totals) > np.minimum(_MOST_STEPS, setting.max_passes - spent)
        )
        settled = relative <= np.minimum(stopping.estimated, stopping.proven) / 4
        near = settled | (idle > 0) | exhausted

        gap, squares, balanced, moves = np.full(len(total), np.inf), 0 * total, near & False, ~near
        if len(some := np.flatnonzero(near & ~unbounded)):
            own = take_models(theta, some, outputs)
            proof, reach = _proof(
                batch.take(some), setting, stepper.take(some), own, steps.take(some, outputs)
            )
            gap[some], squares[some], balanced[some] = (
                proof.gap / size[some],
                proof.dual_squares,
                proof.balanced,
            )
            moves[some] = may_diverge & (reach >= _SETTLED_MARGINS)
        if may_diverge and (near & moves).any():
            change = steps.change * (near & moves).repeat(outputs)
            unbounded |= follows_ray(objective, theta, change, batch.penalty.box)
        converged = (gap <= stopping.proven) & ~unbounded
        # With its own coordinates at their least, a partial block can do no more for the gap.
        finished = converged | (
            balanced & (len(setting.block) < setting.candidates.size) & _is_minor(relative, gap)
        )
        stops = unbounded | exhausted | (finished & ~moves & (settled | (idle > 1)))
        by_qr |= bool(((idle > 0) | (settled & ~moves & ~finished))[~stops].any())

        if len(some := np.flatnonzero(stops)):
            trivial = (total - stopping.floor) / size
            figures = {
                "objective": total, "train_loss": here.point.loss, "gap": np.fmin(gap, trivial),
                "optimality": np.sqrt(2 * relative), "converged": converged, "unbounded": unbounded,
                "settled": settled | converged, "dual_squares": squares,
            }  # fmt: skip
            fits = batch.take(some).fits(
                take_models(theta, some, outputs), list(totals.T[some]),
                **{name: values[some] for name, values in figures.items()},
            )  # fmt: skip
            for at, fit in zip(models[some], fits, strict=True):
                found[at] = fit
        if not len(going := np.flatnonzero(~stops)):
            return found
        batch, models, totals = batch.take(going), models[going], totals[:, going]
        least_fall, idle, theta = least_fall[going], idle[going], take_models(theta, going, outputs)
        theta = search(
            batch, theta, total[going], here.point.noise[going], steps.take(going, outputs)
        )


def _is_minor(fall: Floats, gap: Floats) -> Mask:
    return np.asarray(fall < 1e-3 * gap**2)


def _steps(
    batch: Batch, setting: _Setting, here: DualPoint, by_qr: bool, skipped: Mask
) -> tuple[Stepper, Steps]:
    point, block = here.point, setting.block
    stepper: Stepper
    if batch.problem.memory.holds_hessian(len(block)) and not skipped.all():
        stepper = DenseStepper.measure(batch.objective, point.theta, block, by_qr)
    else:
        stepper = IterativeStepper.measure(batch.objective, point.theta)
    gradient = point.gradient * ~skipped.repeat(point.outputs)
    return stepper, stepper.steps(batch.penalty, point.theta, gradient, NOISE * here.magnitude)


def _proof(
    batch: Batch, setting: _Setting, stepper: Stepper, theta: Floats, steps: Steps
) -> tuple[Proof, Floats]:
    """With how far the step moves a margin.

    The step is refined from the dual point's own gradient, for as long as that is not feasible.
    """
    wide = replace(batch, view=setting.candidates)
    places = np.searchsorted(wide.view.coordinates, batch.view.coordinates)
    stopping = stopping_for(batch.problem, batch.subproblems, 0)

    def widened(matrix: Floats) -> Floats:
        out = np.zeros((wide.view.size, matrix.shape[1]))
        out[places] = matrix
        return out

    def attempt(steps: Steps) -> tuple[DualPoint, Proof]:
        dual = dual_point(batch.objective, theta, steps.change, wide.view)
        return dual, prove(
            wide.certifier(), dual, *map(widened, (theta, steps.point, steps.change))
        )

    dual, best = attempt(steps)
    reach, allowed = (
        dual.reach,
        stopping.proven * stopping.size(dual.point.loss + batch.penalty.value(theta)),
    )
    whole = len(setting.block) == batch.view.size
    for _ in range(_MOST_REFINEMENTS):
        if not ((best.gap > allowed) & (whole | ~best.balanced)).any():
            break
        gradient, noise = dual.point.gradient[places], NOISE * dual.magnitude[places]
        more = stepper.steps(batch.penalty, steps.point, gradient, noise)
        steps = Steps(more.point, steps.change + more.change, steps.fall)
        dual, proof = attempt(steps)
        better = proof.gap < best.gap
        best = Proof(
            np.where(better, proof.gap, best.gap),
            best.balanced | proof.balanced,
            np.where(better, proof.dual_squares, best.dual_squares),
        )
    return best, reach

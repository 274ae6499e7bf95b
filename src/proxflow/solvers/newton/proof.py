"""The duality gap at a dual point that a Newton step has corrected.

With u the derivatives, h the Hessian weights and d the step, v = u + h X d has the gradient of
the quadratic model at its least. So X'wv is feasible, even where there is no penalty, and the gap
is about d'Hd. A pass measures both, so nothing rests on the Hessian having been accurate.

Rounding keeps X'wv from ever being exactly 0. An excess within `ALLOWANCE` of the sum of the
terms' sizes is taken as 0, and its effect is added to the gap. The proof is then exact for data
that differs in its last two digits.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from proxflow.arrays import Floats, Mask
from proxflow.batch import inner, max_by_model, take_models
from proxflow.design.exact import dual_sums
from proxflow.design.objective import RowObjective
from proxflow.design.point import Point
from proxflow.design.view import View
from proxflow.penalties import Uncertainty
from proxflow.solvers.certificate import Certifier, penalty_gap, without_pressure
from proxflow.solvers.newton.steps import Stepper, Steps
from proxflow.solvers.subproblem import Batch, stopping_for

_EPSILON = float(np.finfo(np.float64).eps)
ALLOWANCE = 64 * _EPSILON
NOISE = 8 * _EPSILON
"""The same share, up to which a gradient is not worth a step."""
_MOST_REFINEMENTS = 4


@dataclass(frozen=True)
class DualPoint:
    """Matrices are on the coordinates of the view that it was measured on."""

    point: Point
    """Its gradient is that of the dual point, and its noise counts cancelling terms."""
    magnitude: Floats
    fenchel_gap: Floats
    squares: Floats
    reach: Floats


@dataclass(frozen=True)
class Proof:
    gap: Floats
    """Absolute."""
    balanced: Mask
    """Whether the dual point was feasible on the unpenalized coordinates."""
    dual_squares: Floats
    reach: Floats
    """How far the Newton step moves a margin."""


def dual_point(objective: RowObjective, theta: Floats, change: Floats, on: View) -> DualPoint:
    """One pass. Both views are uncentred."""
    training, fits = objective.training, objective.fit_of_column
    step = objective.view.weights(change, fits)
    work = partial(dual_sums, objective.models(theta), step, on.features)
    cost = 8 * RowObjective(training, on, objective.fits, objective.smoothing).nanoseconds
    sums, total = training.sweep.run("proof", work, cost), training.total[objective.fits]
    gradient = on.gradient(sums.gradient, fits, training.total)
    # A feature outside the view gets no allowance. If it needs one, it joins the working set.
    magnitude, places = (
        np.zeros_like(gradient),
        on.coordinates.searchsorted(objective.view.coordinates),
    )
    magnitude[places] = objective.view.gradient(sums.magnitude, fits, training.total)
    point = objective.point(theta, gradient, sums.loss)
    noise = point.noise + 4 * _EPSILON * np.sqrt(sums.blur) / total
    point = Point(theta, point.loss, gradient, point.duals, noise, point.rounding)
    return DualPoint(
        point, magnitude, sums.fenchel_gap / total, sums.squares / total, sums.reach.values
    )


def prove(
    certifier: Certifier, dual: DualPoint, theta: Floats, stepped: Floats, change: Floats
) -> Proof:
    """All three matrices are on the dual point's coordinates, as is the certifier's penalty."""
    penalty, point, outputs = certifier.penalty, dual.point, dual.point.outputs
    allowed = ALLOWANCE * dual.magnitude
    forgiven = np.clip(penalty.residual(stepped, point.gradient), -allowed, allowed)
    gradient = point.gradient - forgiven
    unbalanced = (without_pressure(penalty, stepped, gradient) != 0)[penalty.unpenalized()]
    balanced = max_by_model(unbalanced.sum(axis=0), outputs) == 0

    ones = np.ones(len(point.loss))
    shrink, gap = penalty_gap(penalty, stepped, gradient, Uncertainty.none(theta), ones)
    # That is the penalty's gap at the end of the step, and this carries it back to theta.
    value = penalty.value(theta)
    gap += value - penalty.value(stepped) - shrink * inner(gradient, change, outputs)
    gap += certifier.loss_gap(point, shrink, dual.fenchel_gap)
    gap += point.noise + 8 * _EPSILON * value + inner(np.abs(forgiven), np.abs(theta), outputs)
    trivial = point.loss - certifier.floor + value
    useful = balanced & (gap < trivial)
    gap = np.maximum(np.where(useful, gap, trivial), 0)
    return Proof(gap, balanced, np.where(useful, shrink**2 * dual.squares, 0), dual.reach)


def refined_proof(
    batch: Batch,
    covered: View,
    stepper: Stepper,
    theta: Floats,
    steps: Steps,
    wanted: Mask,
    partial: bool,
) -> Proof:
    """Of the `wanted` models; the others get an infinite gap.

    The step is refined from the dual point's own gradient while the gap is too large. If the step
    is `partial`, on some coordinates only, that can only help until those are balanced.
    """
    count, outputs, some = len(wanted), batch.problem.outputs, np.flatnonzero(wanted)
    best = Proof(np.full(count, np.inf), wanted & False, np.zeros(count), np.zeros(count))
    if not len(some):
        return best
    batch, stepper, steps = batch.take(some), stepper.take(some), steps.take(some, outputs)
    theta, stopping = (
        take_models(theta, some, outputs),
        stopping_for(batch.problem, batch.subproblems, 0),
    )
    certifier = replace(batch, view=covered).certifier()
    places = np.searchsorted(covered.coordinates, batch.view.coordinates)

    def widened(matrix: Floats) -> Floats:
        out = np.zeros((covered.size, matrix.shape[1]))
        out[places] = matrix
        return out

    for refinements in range(_MOST_REFINEMENTS + 1):
        dual = dual_point(batch.objective, theta, steps.change, covered)
        proof = prove(certifier, dual, *map(widened, (theta, steps.point, steps.change)))
        better = proof.gap < best.gap[some]
        best.gap[some[better]], best.dual_squares[some[better]] = (
            proof.gap[better],
            proof.dual_squares[better],
        )
        best.balanced[some] |= proof.balanced
        if not refinements:
            best.reach[some] = proof.reach
        allowed = stopping.proven * stopping.size(dual.point.loss + batch.penalty.value(theta))
        if not ((best.gap[some] > allowed) & ~(best.balanced[some] & partial)).any():
            break
        gradient, noise = dual.point.gradient[places], NOISE * dual.magnitude[places]
        more = stepper.steps(batch.penalty, steps.point, gradient, noise)
        steps = Steps(more.point, steps.change + more.change, steps.fall)
    return best

"""Newton steps for a batch: from dense Hessians where they fit, else by conjugate gradients."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.batch import coordinate_major, inner, max_by_model, model_major, take_models
from proxflow.design.curvature import join_outputs
from proxflow.design.exact import half_hessians, hessian_factors, hessian_products
from proxflow.design.objective import RowObjective
from proxflow.design.view import make_view
from proxflow.penalties import Penalty
from proxflow.solvers.newton.quadratic import Hessian, IllConditionedError, Model, Step

_MOST_PRODUCTS, _CG_ACCURACY = 500, 1e-14
"""For one solve, and on its squared residual. A proof refines the step with further solves."""


@dataclass(frozen=True)
class Steps:
    """(coordinates, columns) matrices as in `Step`, and each quadratic model's fall."""

    point: Floats
    change: Floats
    fall: Floats

    def take(self, models: Ints, outputs: int) -> Self:
        point, change = (take_models(a, models, outputs) for a in (self.point, self.change))
        return type(self)(point, change, self.fall[models])


class Stepper(Protocol):
    """Holds the Hessians of a batch at one point."""

    def take(self, models: Ints) -> Self: ...

    def steps(self, penalty: Penalty, theta: Floats, gradient: Floats, noise: Floats) -> Steps:
        """From `theta`, where the quadratic model has this gradient, with this rounding."""


@dataclass
class DenseStepper:
    objective: RowObjective
    theta: Floats
    block: Ints
    """The places in the view of the coordinates that move. The first is the intercept's."""
    hessians: list[Hessian]

    @classmethod
    def measure(cls, objective: RowObjective, theta: Floats, block: Ints, by_qr: bool) -> Self:
        return cls(objective, theta, block, _hessians(objective, theta, block, by_qr))

    def take(self, models: Ints) -> Self:
        theta = take_models(self.theta, models, self.objective.outputs)
        hessians = [self.hessians[at] for at in models]
        return type(self)(self.objective.take(models), theta, self.block, hessians)

    def steps(self, penalty: Penalty, theta: Floats, gradient: Floats, noise: Floats) -> Steps:
        try:
            return self._steps(penalty, theta, gradient, noise)
        except IllConditionedError:
            self.hessians = _hessians(self.objective, self.theta, self.block, by_qr=True)
            return self._steps(penalty, theta, gradient, noise)

    def _steps(self, penalty: Penalty, theta: Floats, gradient: Floats, noise: Floats) -> Steps:
        block, outputs, terms = self.block, self.objective.outputs, penalty.norm_terms(self.block)
        open_end = np.full_like(theta, np.inf)
        low, high = (penalty.box.low, penalty.box.high) if penalty.box else (-open_end, open_end)
        starts, *posed = (
            model_major(a[block], outputs) for a in (theta, gradient, noise, low, high)
        )
        found, falls = [], np.zeros(len(starts))
        for at, hessian in enumerate(self.hessians):
            gradient, noise, low, high = (a[at] for a in posed)
            own = replace(terms, weight=terms.weight[at : at + 1], ridge=terms.ridge[at : at + 1])
            model, still = (
                Model(hessian, gradient, noise, own, low, high),
                Step(starts[at], 0 * noise),
            )
            sound = np.isfinite(hessian.matrix).all() and np.isfinite(gradient).all()
            found.append(model.minimize(starts[at]) if sound else still)
            falls[at] = model.fall(still, found[-1])
        point, change = theta.copy(), np.zeros_like(theta)
        point[block] = coordinate_major(np.array([step.point for step in found]), outputs)
        change[block] = coordinate_major(np.array([step.change for step in found]), outputs)
        return Steps(point, change, falls)


def _hessians(objective: RowObjective, theta: Floats, block: Ints, by_qr: bool) -> list[Hessian]:
    """One pass."""
    training, outputs, size = objective.training, objective.outputs, len(block)
    view = make_view(training, objective.view.coordinates[block])
    scales = np.tile(view.multiplier / np.sqrt(training.total), (outputs, 1)).T[objective.fits]
    models, sweep = objective.models(theta), training.sweep
    cost = 4 * objective.nanoseconds + 0.03 * sweep.rows * scales.size * scales.shape[1]
    if by_qr:
        factors = sweep.run("hessian", partial(hessian_factors, models, view.features), cost)
        return [Hessian(root.T @ root, root) for root in factors.values * scales[:, None]]
    sums = sweep.run("hessian", partial(half_hessians, models, view.features), cost)
    pairs = (sums + sums.swapaxes(1, 2)).reshape(len(scales), -1, size, size)
    return list(map(Hessian, join_outputs(pairs, outputs) * scales[:, None] * scales[:, :, None]))


@dataclass(frozen=True)
class IterativeStepper:
    """For unpenalized coordinates only. Each product with the Hessian is a pass."""

    objective: RowObjective
    theta: Floats
    diagonal: Floats

    @classmethod
    def measure(cls, objective: RowObjective, theta: Floats) -> Self:
        stepper = cls(objective, theta, np.empty(0))
        diagonal = stepper._product(None) * objective.view.multiplier[:, objective.fit_of_column]
        return replace(stepper, diagonal=np.where(diagonal > 0, diagonal, np.inf))

    def take(self, models: Ints) -> Self:
        outputs = self.objective.outputs
        theta, diagonal = (take_models(a, models, outputs) for a in (self.theta, self.diagonal))
        return type(self)(self.objective.take(models), theta, diagonal)

    def steps(self, penalty: Penalty, theta: Floats, gradient: Floats, noise: Floats) -> Steps:
        outputs, box = self.objective.outputs, penalty.box
        free = penalty.unpenalized()[:, None] & ~(
            box.presses(gradient, theta) if box else np.False_
        )
        free = free & ((box.low < box.high) if box else True)
        change, residual = np.zeros_like(theta), -gradient * free
        direction = residual / self.diagonal
        first = size = inner(residual, direction, outputs)
        for _ in range(_MOST_PRODUCTS):
            audible = max_by_model((np.abs(residual) - noise).max(axis=0), outputs) > 0
            if not (going := audible & (size > _CG_ACCURACY * first)).any():
                break
            product = self._product(direction) * free
            curvature = inner(direction, product, outputs)
            length = np.where(going & (curvature > 0), size / curvature, 0).repeat(outputs)
            change, residual = change + length * direction, residual - length * product
            last, size = size, inner(residual, residual / self.diagonal, outputs)
            direction = (
                residual / self.diagonal
                + np.where(going, size / last, 0).repeat(outputs) * direction
            )
        point = box.clip(theta + change) if box else theta + change
        change = np.where(point == theta + change, change, point - theta)
        return Steps(point, change, -inner(gradient, change, outputs) / 2)

    def _product(self, vectors: Floats | None) -> Floats:
        objective, view, fits = self.objective, self.objective.view, self.objective.fit_of_column
        weights = None if vectors is None else view.weights(vectors, fits)
        work = partial(hessian_products, objective.models(self.theta), weights)
        sums = objective.training.sweep.run("hessian", work, 4 * objective.nanoseconds)
        return view.gradient(sums, fits, objective.training.total)

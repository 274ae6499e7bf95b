"""One model over the columns of X, and a user's operator, in the terms that the solvers speak."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.design.objective import RowObjective
from proxflow.design.point import Point
from proxflow.errors import ProxflowError
from proxflow.prox import Operator, SmoothOperator


@dataclass(frozen=True)
class ColumnObjective:
    """Coordinate 1 + j is column j of X, even where a sparse column is empty."""

    rows: RowObjective
    places: Ints
    """Where each of the coordinates of `rows` is."""
    size: int

    @property
    def outputs(self) -> int:
        return self.rows.outputs

    @cached_property
    def curvatures(self) -> Floats:
        """(size,) the order of the Hessian's diagonal."""
        view, training = self.rows.view, self.rows.training
        squares = self.spread((view.multiplier**2 * view.variance)[:, 0])
        squares[squares == 0] = squares.max() or 1.0
        family = training.family
        if np.isfinite(family.curvature_bound):
            return squares * family.curvature_bound
        return squares * family.null_curvature(training.target)

    def spread(self, values: Floats) -> Floats:
        """From the coordinates of `rows` to these."""
        out = np.zeros((self.size, *values.shape[1:]))
        out[self.places] = values
        return out

    def take(self, models: Ints) -> Self:
        return replace(self, rows=self.rows.take(models))

    def width(self, models: int) -> int:
        return self.rows.width(models)

    def evaluate(self, theta: Floats) -> Point:
        point = self.rows.evaluate(theta[self.places])
        return replace(point, theta=theta, gradient=self.spread(point.gradient))

    def intercept(self, theta: Floats) -> Floats:
        """(outputs,) for X as it was given. Coordinate 0 belongs to centred columns."""
        training = self.rows.training
        if not training.intercept:
            return np.zeros(self.outputs)
        shift = training.scaling.mean[:, training.design.folds.full] @ theta[self.places[1:]]
        return np.asarray(theta[0] + training.response.centre - shift)


@dataclass(frozen=True)
class OperatorPenalty:
    """An operator as the penalty of a batch of one model. The intercept is left alone."""

    operator: Operator
    outputs: int
    lipschitz: float
    """The order of L. It stays fixed, so that the residuals of all steps compare."""
    smooth: bool

    def coefficients(self, theta: Floats) -> Floats:
        """A copy, which an operator is free to overwrite."""
        return np.array(theta[1:] if self.outputs > 1 else theta[1:, 0])

    def feasible(self, theta: Floats) -> Floats:
        """`theta`, or one proximal step from it if it lies outside the domain."""
        if np.isfinite(self.operator.value(self.coefficients(theta))):
            return theta
        return self._prox(theta, 1 / self.lipschitz)

    def take(self, models: Ints) -> Self:
        return self

    def value(self, theta: Floats) -> Floats:
        value = np.asarray(self.operator.value(self.coefficients(theta)), np.float64)
        if value.size != 1 or not np.isfinite(value):
            raise ProxflowError(
                f"penalty.value gave {value} at a point from penalty.prox, not a finite number. "
                "A constraint must allow for rounding, and a fixed step needs a large enough L."
            )
        return value.reshape(1)

    def prox(self, target: Floats, curvature: Floats) -> Floats:
        return self._prox(target, 1 / float(curvature[0, 0]))

    def residual(self, theta: Floats, gradient: Floats) -> Floats:
        """Zero at the optimum, and only there.

        With no subdifferential to hand, it is the gradient mapping
        L (theta - prox(theta - gradient / L, 1 / L)), which has the same zeros for any L.
        """
        return gradient + self.tangent(theta, gradient)[1]

    def tangent(self, theta: Floats, gradient: Floats) -> tuple[Floats, Floats]:
        """A point near `theta`, and a subgradient there that is near -gradient."""
        if self.smooth and isinstance(self.operator, SmoothOperator):
            own = self._as_matrix(
                self.operator.gradient(self.coefficients(theta)), theta, "gradient"
            )
            return theta, np.vstack([np.zeros(self.outputs), own])
        target = theta - gradient / self.lipschitz
        point = self._prox(target, 1 / self.lipschitz)
        return point, (target - point) * self.lipschitz

    def _prox(self, theta: Floats, step: float) -> Floats:
        moved = self.operator.prox(self.coefficients(theta), step)
        return np.vstack([theta[0], self._as_matrix(moved, theta, "prox")])

    def _as_matrix(self, result: Floats, theta: Floats, method: str) -> Floats:
        shape = theta[1:].shape if self.outputs > 1 else (len(theta) - 1,)
        if np.shape(result) != shape:
            raise ProxflowError(
                f"penalty.{method} must return the shape {shape}, and returned {np.shape(result)}."
            )
        return np.reshape(result, theta[1:].shape)

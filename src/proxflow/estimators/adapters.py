"""One model over the columns of X, in the terms that the batch driver speaks."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.engine.objective import DataLoss
from proxflow.errors import ProxflowError
from proxflow.optim.batch import Point
from proxflow.optim.curvature import Metric
from proxflow.prox import Operator, SmoothOperator


@dataclass(frozen=True)
class ColumnLoss:
    """Row 0 is the intercept and row 1 + j is column j, even where a sparse column is empty."""

    data: DataLoss
    rows: Ints
    """Where each of the rows of `data` is."""
    size: int

    @property
    def outputs(self) -> int:
        return self.data.outputs

    @cached_property
    def curvatures(self) -> Floats:
        """(size,) the order of the Hessian's diagonal."""
        frame, training = self.data.frame, self.data.training
        squares = (frame.multiplier**2 * frame.variance)[:, 0]
        diagonal: Floats = np.full(self.size, squares.max() or 1.0)
        diagonal[self.rows[squares > 0]] = squares[squares > 0]
        bound = training.loss.curvature_bound
        return diagonal * float(bound if np.isfinite(bound) else training.spread[0] or 1)

    def take(self, models: Ints) -> Self:
        return replace(self, data=self.data.take(models))

    def evaluate(self, theta: Floats) -> Point:
        point, gradient = self.data.evaluate(theta[self.rows]), np.zeros_like(theta)
        gradient[self.rows] = point.gradient
        return replace(point, theta=theta, gradient=gradient)

    def metric(self, theta: Floats, spent: int = 0) -> Metric:
        return Metric(np.tile(self.curvatures[:, None], theta.shape[1]))

    def intercept(self, theta: Floats) -> Floats:
        """(outputs,) for X as it was given. Row 0 belongs to centred columns."""
        training = self.data.training
        if not training.intercept:
            return np.zeros(self.outputs)
        shift = training.scaling.mean[:, -1] @ theta[self.rows[1:]]
        return np.asarray(theta[0] + training.response.centre - shift)


@dataclass(frozen=True)
class OperatorPenalty:
    """A user's operator as the penalty of a batch of one model. The intercept is left alone."""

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
        if self.smooth and isinstance(self.operator, SmoothOperator):
            slope = self._as_rows(
                self.operator.gradient(self.coefficients(theta)), theta, "gradient"
            )
            return gradient + np.vstack([np.zeros(self.outputs), slope])
        target = theta - gradient / self.lipschitz
        return gradient + (target - self._prox(target, 1 / self.lipschitz)) * self.lipschitz

    def ridge(self) -> None:
        """Nothing is known of the operator's curvature."""

    def _prox(self, theta: Floats, step: float) -> Floats:
        moved = self.operator.prox(self.coefficients(theta), step)
        return np.vstack([theta[0], self._as_rows(moved, theta, "prox")])

    def _as_rows(self, result: Floats, theta: Floats, method: str) -> Floats:
        shape = theta[1:].shape if self.outputs > 1 else (len(theta) - 1,)
        if np.shape(result) != shape:
            raise ProxflowError(
                f"penalty.{method} must return the shape {shape}, and returned {np.shape(result)}."
            )
        return np.reshape(result, theta[1:].shape)

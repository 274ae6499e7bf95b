"""The mean training loss of a batch of models. One evaluation is one pass."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol, Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.batch import max_by_model
from proxflow.design.passes import Models
from proxflow.design.point import Point
from proxflow.design.training import Training
from proxflow.design.view import View
from proxflow.families.base import Columns
from proxflow.kernels.lanes import padded
from proxflow.kernels.pointwise import LOSS, SQUARES

# Rough nanoseconds for each column. They only weigh one kind of work against another.
_PER_ROW, _PER_DENSE_VALUE, _PER_SPARSE_VALUE = 2.0, 0.06, 0.2
_READING = 8
"""Reading the rows costs about as much as so many columns."""


class Objective(Protocol):
    """The smooth part of a problem."""

    def take(self, models: Ints) -> Self: ...

    def evaluate(self, theta: Floats) -> Point: ...

    def width(self, models: int) -> int:
        """The columns that an evaluation of so many models pays for."""


@dataclass(frozen=True)
class RowObjective:
    """By passes over the stored rows."""

    training: Training
    view: View
    fits: Ints
    """(models,), as is `smoothing`."""
    smoothing: Floats

    @property
    def outputs(self) -> int:
        return self.training.outputs

    def take(self, models: Ints) -> Self:
        return replace(self, fits=self.fits[models], smoothing=self.smoothing[models])

    def width(self, models: int) -> int:
        return padded(models * self.outputs)

    @cached_property
    def fit_of_column(self) -> Ints:
        return np.repeat(self.fits, self.outputs)

    @cached_property
    def column_nanoseconds(self) -> float:
        dense, rows = 1 + len(self.view.features.dense), self.training.sweep.rows
        sparse = self.view.counts[dense:].sum() * _PER_SPARSE_VALUE
        return float(rows * (_PER_ROW + dense * _PER_DENSE_VALUE) + sparse)

    @property
    def nanoseconds(self) -> float:
        """What a pass costs on one core."""
        return self.column_nanoseconds * (self.width(len(self.fits)) + _READING)

    def models(self, theta: Floats) -> Models:
        training, weights = self.training, self.view.weights(theta, self.fit_of_column)
        used, width = len(self.fit_of_column), weights.shape[1]
        fit_of_column = np.zeros(width, np.int64)
        table = np.zeros((len(training.table), width), theta.dtype)
        parameters = np.ones((2, width), theta.dtype)
        fit_of_column[:used] = self.fit_of_column
        table[:, :used] = training.table[:, self.fit_of_column]
        parameters[0] = training.shapes[fit_of_column]
        parameters[1, :used] = np.repeat(self.smoothing, self.outputs)
        return Models(
            self.view.features, weights, len(self.fits), fit_of_column,
            Columns(table, parameters, self.outputs), training.response, training.sweep.most_rows,
        )  # fmt: skip

    def evaluate(self, theta: Floats) -> Point:
        training = self.training
        sums = training.sweep.run("gradient", self.models(theta).gradient, self.nanoseconds)
        gradient = self.view.gradient(sums.by_feature, self.fit_of_column, training.total)
        return self.point(theta, gradient, sums.loss)

    def point(self, theta: Floats, gradient: Floats, sums: Floats) -> Point:
        training, fits, epsilon = self.training, self.fits, float(np.finfo(theta.dtype).eps)
        loss = self._mean(sums)
        duals = sums[:, : theta.shape[1]] / training.total[self.fit_of_column]
        size = np.sqrt(np.abs(loss - training.floor[fits]) * training.null_excess[fits])
        derivatives = max_by_model(duals[SQUARES], self.outputs) * training.class_leverage[fits]
        noise = 4 * epsilon * (np.abs(loss) + size)
        return Point(theta, loss, gradient, duals, noise, epsilon / 2 * np.sqrt(derivatives))

    def value(self, theta: Floats) -> Floats:
        """At half the cost of `evaluate`."""
        work = self.models(theta).losses
        return self._mean(self.training.sweep.run("loss", work, self.nanoseconds / 2))

    def gradient_on(self, other: View, theta: Floats) -> Floats:
        """On the coordinates of another view, where the coefficients are zero."""
        work = partial(self.models(theta).gradient_on, other.features)
        nanoseconds = self.nanoseconds + replace(self, view=other).nanoseconds
        sums = self.training.sweep.run("check", work, nanoseconds)
        return other.gradient(sums, self.fit_of_column, self.training.total)

    def gram_product(self, vectors: Floats) -> Floats:
        """X'WX vectors / sum(W)"""
        sums = self.training.sweep.run("power", self.models(vectors).gram_product, self.nanoseconds)
        return self.view.gradient(sums, self.fit_of_column, self.training.total)

    def _mean(self, sums: Floats) -> Floats:
        by_model = sums[LOSS, : len(self.fit_of_column) : self.outputs]
        return np.asarray(by_model / self.training.total[self.fits])

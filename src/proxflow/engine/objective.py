"""The mean training loss of a batch of models, by passes over the stored rows."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.engine.frame import Frame
from proxflow.engine.passes import Models
from proxflow.engine.training import Training
from proxflow.kernels.lanes import padded
from proxflow.optim.batch import Point
from proxflow.optim.losses import LaneSettings, Loss

# Rough nanoseconds for each lane. They only weigh one kind of work against another.
_PER_ROW, _PER_DENSE_VALUE, _PER_SPARSE_VALUE = 2.0, 0.06, 0.2


def _larger(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.maximum(a, b))


@dataclass(frozen=True)
class DataLoss:
    training: Training
    frame: Frame
    loss: Loss
    outputs: int
    fits: Ints
    """(models,) as is `smoothing`."""
    smoothing: Floats

    def take(self, models: Ints) -> Self:
        return replace(self, fits=self.fits[models], smoothing=self.smoothing[models])

    @cached_property
    def fit_of_lane(self) -> Ints:
        return np.repeat(self.fits, self.outputs)

    @cached_property
    def lane_nanoseconds(self) -> float:
        dense, rows = 1 + len(self.frame.selection.dense), self.training.sweep.rows
        sparse = self.frame.counts[dense:].sum() * _PER_SPARSE_VALUE
        return float(rows * (_PER_ROW + dense * _PER_DENSE_VALUE) + sparse)

    @property
    def nanoseconds(self) -> float:
        """What a pass costs on one core. Reading the rows costs about as much as eight lanes."""
        return self.lane_nanoseconds * (padded(len(self.fit_of_lane)) + 8)

    def models(self, theta: Floats) -> Models:
        weights = self.frame.weights(theta, self.fit_of_lane)
        lanes, width = len(self.fit_of_lane), weights.shape[1]
        fit_of_lane = np.zeros(width, np.int64)
        table = np.zeros((len(self.training.table), width), theta.dtype)
        smoothing = np.ones((1, width), theta.dtype)
        fit_of_lane[:lanes], table[:, :lanes] = (
            self.fit_of_lane,
            self.training.table[:, self.fit_of_lane],
        )
        smoothing[0, :lanes] = np.repeat(self.smoothing, self.outputs)
        return Models(
            self.frame.selection, weights, fit_of_lane, self.loss,
            LaneSettings(table, smoothing, self.outputs),
            self.training.response, self.training.sweep.most_rows,
        )  # fmt: skip

    def evaluate(self, theta: Floats) -> Point:
        training, fits = self.training, self.fits
        sums = training.sweep.run("gradient", self.models(theta).gradient, self.nanoseconds)
        loss = self._mean(sums.by_stratum)
        gradient = self.frame.gradient(sums.by_feature, self.fit_of_lane, training.total)
        size = np.abs(loss) + np.sqrt(np.abs(loss - training.floor[fits]) * training.spread[fits])
        return Point(theta, loss, gradient, 4 * float(np.finfo(theta.dtype).eps) * size)

    def value(self, theta: Floats) -> Floats:
        """At half the cost of `evaluate`."""
        work = self.models(theta).losses
        return self._mean(self.training.sweep.run("loss", work, self.nanoseconds / 2))

    def _mean(self, by_stratum: Floats) -> Floats:
        table = self.training.table[:, self.fits]
        by_model = np.where(table > 0, by_stratum[:, : len(self.fit_of_lane) : self.outputs], 0)
        return np.asarray((by_model * table).sum(axis=0) / self.training.total[self.fits])

    def gradient_on(self, other: Frame, theta: Floats) -> Floats:
        """On the rows of another frame, where the coefficients are zero."""
        work = partial(self.models(theta).gradient_on, other.selection)
        nanoseconds = self.nanoseconds + replace(self, frame=other).nanoseconds
        sums = self.training.sweep.run("check", work, nanoseconds)
        return other.gradient(sums, self.fit_of_lane, self.training.total)

    def largest_margins(self, theta: Floats) -> Floats:
        """(models,) over training rows. A shift of all classes alike does not count."""
        if self.outputs > 1:
            by_class = theta.reshape(len(theta), -1, self.outputs)
            theta = (by_class - by_class.mean(axis=2, keepdims=True)).reshape(theta.shape)
        work = self.models(theta).largest_margins
        largest = self.training.sweep.run("margins", work, self.nanoseconds, merge=_larger)
        return np.asarray(largest[: theta.shape[1]].reshape(-1, self.outputs).max(axis=1))

"""Many models side by side.

Coefficients are a (rows, lanes) matrix. Model m owns `outputs` neighbouring lanes, one for each
class of a multinomial and otherwise one. Figures about whole models are (models,) vectors.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from proxflow.arrays import Array, Floats, Ints, Mask


def lanes_of(models: Ints, outputs: int) -> Ints:
    return models if outputs == 1 else (models[:, None] * outputs + np.arange(outputs)).ravel()


def take_models(matrix: Floats, models: Ints, outputs: int) -> Floats:
    """Where `models` are all of them in order, the matrix itself."""
    by_model = matrix.reshape(*matrix.shape[:-1], matrix.shape[-1] // outputs, outputs)
    if np.array_equal(models, np.arange(by_model.shape[-2])):
        return matrix
    return by_model.take(models, axis=-2).reshape(*matrix.shape[:-1], len(models) * outputs)


def sum_by_model(by_lane: Floats, outputs: int) -> Floats:
    return by_lane if outputs == 1 else by_lane.reshape(-1, outputs).sum(axis=1)


def inner(a: Floats, b: Floats, outputs: int) -> Floats:
    """Each model's inner product."""
    return sum_by_model(np.einsum("jl,jl->l", a, b, dtype=np.float64), outputs)


def model_major(matrix: Array, outputs: int, order: tuple[int, int, int] = (1, 2, 0)) -> Floats:
    """A float64 copy with one row per model, by default output after output."""
    cube = matrix.reshape(len(matrix), -1, outputs).transpose(order)
    return np.array(cube, np.float64, order="C").reshape(len(cube), -1)


@dataclass(frozen=True)
class Point:
    """What one pass tells about the loss."""

    theta: Floats
    loss: Floats
    gradient: Floats
    noise: Floats
    """How far rounding may have moved `loss`."""

    @property
    def outputs(self) -> int:
        return int(self.theta.shape[1]) // len(self.loss)

    def take(self, models: Ints) -> Self:
        theta, gradient = (
            take_models(a, models, self.outputs) for a in (self.theta, self.gradient)
        )
        return type(self)(theta, self.loss[models], gradient, self.noise[models])

    def unless(self, keep: Mask, other: Self) -> Self:
        """This point, but `other` for the models in `keep`."""
        if not keep.any():
            return self
        lanes = np.repeat(keep, self.outputs)
        return type(self)(
            np.where(lanes, other.theta, self.theta),
            np.where(keep, other.loss, self.loss),
            np.where(lanes, other.gradient, self.gradient),
            np.where(keep, other.noise, self.noise),
        )

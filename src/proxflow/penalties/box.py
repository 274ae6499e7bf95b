"""Bounds on the coefficients, which any penalty can have."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.batch import take_models


@dataclass(frozen=True)
class Box:
    """Shaped like the coefficients."""

    low: Floats
    high: Floats

    def take(self, models: Ints, outputs: int) -> Self:
        return type(self)(*(take_models(edge, models, outputs) for edge in (self.low, self.high)))

    def clip(self, theta: Floats) -> Floats:
        return np.clip(theta, self.low, self.high)

    def presses(self, gradient: Floats, theta: Floats) -> Mask:
        """Where descent would only press `theta` against a bound."""
        return ((theta <= self.low) & (gradient > 0)) | ((theta >= self.high) & (gradient < 0))

    def block(self, gradient: Floats, theta: Floats) -> Floats:
        """`gradient` without the entries that press."""
        return np.where(self.presses(gradient, theta), 0, gradient)

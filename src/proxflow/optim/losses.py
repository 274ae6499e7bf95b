"""Losses of a margin z. Two-class losses take y = +-1, and the multinomial a class index.

A loss of one output only states its `terms`. That one formula is compiled on SIMD vectors, for
gradients and metrics alike.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.kernels.elementary import exp, if_positive, log1p_unit, maximum, minimum
from proxflow.kernels.pointwise import compile_terms, derive_softmax

NO_SMOOTHING = 1e-30


@dataclass(frozen=True)
class Targets:
    """The rows of one block; `kernels.pointwise` says how they are weighted."""

    y: Floats
    weight: Floats
    stratum: Ints


@dataclass(frozen=True)
class LaneSettings:
    table: Floats
    """(strata, lanes) weights"""
    smoothing: Floats
    """(1, lanes)"""
    outputs: int


class Loss:
    kind: ClassVar[Literal["regression", "binary", "multiclass"]]
    slope_bound: ClassVar[float] = np.inf
    curvature_bound: ClassVar[float] = np.inf
    can_diverge: ClassVar[bool] = False
    """Whether the loss can keep falling as unpenalized coefficients grow without end."""

    @staticmethod
    def terms(y: Any, z: Any, smoothing: Any) -> tuple[Any, Any, Any]:
        """The value, its slope in z, and its curvature.

        The curvature only shapes the solver's steps. Where the true one drops to zero, let it
        fade instead, so that a step foresees the bend that it is about to reach.
        """
        raise NotImplementedError

    def derive(
        self, margins: Floats, rows: Targets, lanes: LaneSettings, second: bool, sums: Floats
    ) -> None:
        """Turn `margins` into weighted slopes or curvatures, and add the values to `sums`."""
        compile_terms(self.terms)(
            margins, rows.y, rows.weight, rows.stratum, lanes.table, lanes.smoothing, second, sums
        )


class Squared(Loss):
    """(y - z)^2 / 2"""

    kind = "regression"
    curvature_bound = 1.0

    @staticmethod
    def terms(y: Any, z: Any, smoothing: Any) -> tuple[Any, Any, Any]:
        error = z - y
        return 0.5 * error * error, error, 1.0


class Poisson(Loss):
    """exp(z) - yz"""

    kind = "regression"
    can_diverge = True

    @staticmethod
    def terms(y: Any, z: Any, smoothing: Any) -> tuple[Any, Any, Any]:
        mean = exp(z)
        return mean - y * z, mean - y, mean


class Logistic(Loss):
    """log(1 + exp(-yz))"""

    kind = "binary"
    slope_bound = 1.0
    curvature_bound = 0.25
    can_diverge = True

    @staticmethod
    def terms(y: Any, z: Any, smoothing: Any) -> tuple[Any, Any, Any]:
        wrong = -y * z
        tail = exp(minimum(z, -z))
        likelier = 1.0 / (1.0 + tail)
        miss = maximum(if_positive(wrong, 1.0), tail) * likelier
        return maximum(wrong, 0.0) + log1p_unit(tail), -y * miss, tail * likelier * likelier


class SquaredHinge(Loss):
    """max(0, 1 - yz)^2"""

    kind = "binary"
    curvature_bound = 2.0

    @staticmethod
    def terms(y: Any, z: Any, smoothing: Any) -> tuple[Any, Any, Any]:
        signed = 1.0 - y * z
        short = maximum(signed, 0.0)
        return short * short, -2.0 * y * short, 2.0 * exp(minimum(20.0 * signed, 0.0))


class Hinge(Loss):
    """max(0, 1 - yz), with its corner rounded over a width of `smoothing`."""

    kind = "binary"
    slope_bound = 1.0

    @staticmethod
    def terms(y: Any, z: Any, smoothing: Any) -> tuple[Any, Any, Any]:
        signed = 1.0 - y * z
        short = maximum(signed, 0.0)
        corner = minimum(short, smoothing)
        pull = corner / smoothing
        away = maximum(maximum(-signed, signed - smoothing), 0.0)
        bend = 1.0 / (smoothing + 20.0 * away)
        return pull * (short - 0.5 * corner), -y * pull, bend


class HingeTangent(Hinge):
    """The line under the exact hinge that has the rounded hinge's slope: its dual bound."""

    @staticmethod
    def terms(y: Any, z: Any, smoothing: Any) -> tuple[Any, Any, Any]:
        short = maximum(1.0 - y * z, 0.0)
        pull = minimum(short, smoothing) / smoothing
        return pull * short, -y * pull, 0.0


class Multinomial(Loss):
    """log(sum_k exp(z_k)) - z_y"""

    kind = "multiclass"
    slope_bound = 1.0
    curvature_bound = 0.5
    can_diverge = True

    def derive(
        self, margins: Floats, rows: Targets, lanes: LaneSettings, second: bool, sums: Floats
    ) -> None:
        derive_softmax(
            margins, rows.y, rows.weight, rows.stratum, lanes.table, lanes.outputs, second, sums
        )


_LOSSES = {
    "squared": Squared(),
    "logistic": Logistic(),
    "multinomial": Multinomial(),
    "hinge": Hinge(),
    "squared_hinge": SquaredHinge(),
    "poisson": Poisson(),
}


def loss_named(name: str) -> Loss:
    return _LOSSES[name]

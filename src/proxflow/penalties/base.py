"""What the solvers may ask of a penalty. Matrices are laid out as `proxflow.batch` says."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.penalties.box import Box


@dataclass(frozen=True)
class NormTerms:
    """A penalty as sum_g weight_g |x_g| + sum ridge x^2 / 2, on `model_major` coordinates."""

    members: Ints
    starts: Ints
    weight: Floats
    """(models, groups)"""
    ridge: Floats
    """(models, coordinates)"""


@dataclass(frozen=True)
class Ridge:
    """A curvature of factors[coordinate] * l2[column]."""

    factors: Floats
    l2: Floats


@dataclass(frozen=True)
class Uncertainty:
    """A gradient is known to within deviation[coordinate] * drift[column]."""

    deviation: Floats
    drift: Floats

    @classmethod
    def none(cls, like: Floats) -> Self:
        return cls(np.zeros(len(like)), np.zeros(like.shape[1]))

    def largest(self, gradient: Floats) -> Floats:
        sizes: Floats = np.outer(*(a.astype(gradient.dtype) for a in (self.deviation, self.drift)))
        sizes += np.abs(gradient)
        return sizes


class Proximable(Protocol):
    """All that ISTA and FISTA need."""

    def take(self, models: Ints) -> Self: ...

    def value(self, theta: Floats) -> Floats: ...

    def prox(self, target: Floats, curvature: Floats) -> Floats:
        """argmin_x sum curvature (x - target)^2 / 2 + penalty(x), inside any bounds."""

    def residual(self, theta: Floats, gradient: Floats) -> Floats:
        """The shortest vector in gradient + subdifferential: zero at the optimum, only there."""


class Penalty(Proximable, Protocol):
    """Adds what working sets, Newton steps and the duality gap need. It is never negative.

    The methods from `subgradient` on leave the box out of account.
    """

    @property
    def box(self) -> Box | None: ...

    def subgradient(self, theta: Floats) -> Floats:
        """The shortest."""

    def kkt_ratio(self, gradient: Floats) -> Floats:
        """A coefficient at zero stays there while this is at most 1."""

    def dual_norm(self, gradient: Floats, uncertainty: Uncertainty) -> Floats:
        """(models,) what `gradient` must be divided by for the conjugate to be finite.

        This and `fenchel_gap` skip unpenalized coordinates, and take the worst gradient that
        `uncertainty` allows.
        """

    def fenchel_gap(
        self, theta: Floats, gradient: Floats, uncertainty: Uncertainty, shrink: Floats
    ) -> Floats:
        """(models,) penalty(theta) + penalty*(-v) + v.theta, for a feasible v = shrink gradient."""

    def unpenalized(self) -> Mask:
        """(coordinates,)"""

    def corners(self) -> Mask:
        """(coordinates,) where there is a corner whenever one coefficient passes through zero."""

    def ridge(self) -> Ridge | None:
        """The strongly convex part, if there is one."""

    def norm_terms(self, coordinates: Ints) -> NormTerms:
        """The penalty on these coordinates, for steps with a dense Hessian."""


def ratio(pull: Floats, threshold: Floats) -> Floats:
    """Infinite where there is no threshold."""
    shape = np.broadcast_shapes(pull.shape, threshold.shape)
    return np.divide(pull, threshold, out=np.full(shape, np.inf, pull.dtype), where=threshold > 0)

"""Convex functions g with a cheap proximal operator, for `proxflow.minimize`.

    prox(x, step) = argmin_u |u - x|^2 / 2 + step g(u)

`x` is (features,), or (features, classes) for the multinomial loss. A parameter with one entry
for each feature applies to all of its classes, and norms run over all entries.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from proxflow import penalties
from proxflow.arrays import Floats, Ints
from proxflow.errors import ProxflowError

__all__ = [
    "Ball",
    "BlockSoftThreshold",
    "Box",
    "ElasticNet",
    "Group",
    "Linear",
    "LogBarrier",
    "NonNegative",
    "Operator",
    "Quadratic",
    "Shrinkage",
    "SmoothOperator",
    "SoftThreshold",
    "Zero",
]

_ROUNDING = 1e-12


@runtime_checkable
class Operator(Protocol):
    """Any object with these two methods is a penalty."""

    def value(self, x: Floats, /) -> float:
        """g(x), which is infinite outside the domain."""

    def prox(self, x: Floats, step: float, /) -> Floats: ...


@runtime_checkable
class SmoothOperator(Operator, Protocol):
    """What gradient descent needs as well."""

    @property
    def lipschitz(self) -> float:
        """Of the gradient."""

    def gradient(self, x: Floats, /) -> Floats: ...


class BuiltIn(ABC):
    """An operator that is one of the solver's own penalties, for one model."""

    @abstractmethod
    def as_penalty(self, features: int, outputs: int) -> penalties.Penalty:
        """Its first coordinate is a free intercept."""

    def value(self, x: Floats) -> float:
        penalty, theta = self._posed(x)
        inside = penalty.box is None or np.array_equal(theta, penalty.box.clip(theta))
        return float(penalty.value(theta)[0]) + _indicator(inside)

    def prox(self, x: Floats, step: float = 1.0) -> Floats:
        penalty, theta = self._posed(x)
        curvature = np.full_like(theta, 1 / step if step else np.finfo(float).max ** 0.25)
        return penalty.prox(theta, curvature)[1:].reshape(np.shape(x))

    def _posed(self, x: Floats) -> tuple[penalties.Penalty, Floats]:
        matrix = np.reshape(x, (len(x), -1))
        theta = np.ascontiguousarray(np.vstack([np.zeros(matrix.shape[1]), matrix]), np.float64)
        return self.as_penalty(*matrix.shape), theta


@dataclass(frozen=True)
class Zero:
    """g(x) = constant. Its prox is the identity."""

    constant: float = 0.0
    lipschitz, is_constant = 0.0, True

    def value(self, x: Floats) -> float:
        return self.constant

    def prox(self, x: Floats, step: float = 1.0) -> Floats:
        return np.array(x, np.float64)

    def gradient(self, x: Floats) -> Floats:
        return np.zeros(np.shape(x))


@dataclass(frozen=True)
class Box(BuiltIn):
    """The constraint low <= x <= high. Its prox is the projection."""

    low: ArrayLike = -np.inf
    high: ArrayLike = np.inf

    def __post_init__(self) -> None:
        if not np.less_equal(self.low, self.high).all():
            raise ProxflowError("Box needs low <= high.")

    def as_penalty(self, features: int, outputs: int) -> penalties.Penalty:
        like, ends = np.empty((features, outputs)), ((self.low, -np.inf), (self.high, np.inf))
        low, high = (np.vstack([np.full(outputs, end), _by_feature(a, like)]) for a, end in ends)
        nothing = np.zeros(features + 1), np.zeros(outputs), np.zeros(outputs)
        return penalties.ElasticNet(*nothing, outputs, penalties.Box(low, high))


@dataclass(frozen=True)
class NonNegative(BuiltIn):
    """The constraint x >= 0. Its prox is the projection."""

    def as_penalty(self, features: int, outputs: int) -> penalties.Penalty:
        return Box(low=0.0).as_penalty(features, outputs)


@dataclass(frozen=True)
class Ball:
    """The constraint |x|_2 <= radius. Its prox is the projection."""

    radius: float = 1.0

    def __post_init__(self) -> None:
        _require_non_negative(self, "radius")

    def value(self, x: Floats) -> float:
        return _indicator(np.linalg.norm(x) <= self.radius * (1 + _ROUNDING))

    def prox(self, x: Floats, step: float = 1.0) -> Floats:
        norm = float(np.linalg.norm(x))
        return np.asarray(x) * (self.radius / norm if norm > self.radius else 1.0)


@dataclass(frozen=True)
class Linear:
    """g(x) = <b, x> + c. Its prox is x - step b."""

    b: ArrayLike
    c: float = 0.0
    lipschitz = 0.0

    def value(self, x: Floats) -> float:
        return float(np.sum(self.gradient(x) * x)) + self.c

    def prox(self, x: Floats, step: float = 1.0) -> Floats:
        return x - step * self.gradient(x)

    def gradient(self, x: Floats) -> Floats:
        return _by_feature(self.b, x)


@dataclass(frozen=True)
class Quadratic:
    """g(x) = x'Ax / 2 + <b, x> + c, with A symmetric and positive semi-definite.

    Its prox is (I + step A)^-1 (x - step b). One eigendecomposition serves every step.
    """

    A: ArrayLike
    b: ArrayLike = 0.0
    c: float = 0.0

    def __post_init__(self) -> None:
        matrix = np.asarray(self.A, np.float64)
        slack = np.sqrt(_ROUNDING) * np.abs(matrix).max(initial=0)
        square = matrix.ndim == 2 and matrix.shape == matrix.T.shape
        if not (square and np.abs(matrix - matrix.T).max() <= slack):
            raise ProxflowError("Quadratic needs a symmetric matrix A.")
        if self._spectrum[0][0] < -slack:
            raise ProxflowError("Quadratic needs a matrix A with no negative eigenvalue.")

    @property
    def lipschitz(self) -> float:
        return float(self._spectrum[0][-1])

    def value(self, x: Floats) -> float:
        return float(np.sum((self.gradient(x) + _by_feature(self.b, x)) * x)) / 2 + self.c

    def prox(self, x: Floats, step: float = 1.0) -> Floats:
        values, vectors = self._spectrum
        damping = 1 + step * _by_feature(np.maximum(values, 0), x)
        return vectors @ (vectors.T @ (x - step * _by_feature(self.b, x)) / damping)

    def gradient(self, x: Floats) -> Floats:
        _require_features(len(self._spectrum[0]), x)
        return np.asarray(self.A, np.float64) @ x + _by_feature(self.b, x)

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        return np.linalg.eigh(np.asarray(self.A, np.float64))


@dataclass(frozen=True)
class _Weighted(BuiltIn):
    """A function times `strength`: one number, or one for each feature."""

    strength: ArrayLike = 1.0

    def __post_init__(self) -> None:
        _require_non_negative(self, "strength")

    def _elastic_net(self, features: int, outputs: int, l1: float, l2: float) -> penalties.Penalty:
        factors = np.append(0.0, _by_feature(self.strength, np.empty(features)))
        return penalties.ElasticNet(factors, np.full(outputs, l1), np.full(outputs, l2), outputs)


@dataclass(frozen=True)
class Shrinkage(_Weighted):
    """Ridge: g(x) = strength |x|_2^2 / 2. Its prox is x / (1 + step strength)."""

    @property
    def lipschitz(self) -> float:
        return float(np.asarray(self.strength).max())

    def as_penalty(self, features: int, outputs: int) -> penalties.Penalty:
        return self._elastic_net(features, outputs, 0.0, 1.0)

    def gradient(self, x: Floats) -> Floats:
        return _by_feature(self.strength, x) * x


@dataclass(frozen=True)
class SoftThreshold(_Weighted):
    """Lasso: g(x) = strength |x|_1. Its prox is sign(x) (|x| - step strength)_+."""

    def as_penalty(self, features: int, outputs: int) -> penalties.Penalty:
        return self._elastic_net(features, outputs, 1.0, 0.0)


@dataclass(frozen=True)
class ElasticNet(_Weighted):
    """g(x) = strength (|x|_1 + gamma |x|_2^2 / 2). Its prox soft-thresholds, then shrinks."""

    gamma: float = 1.0

    def __post_init__(self) -> None:
        _require_non_negative(self, "strength", "gamma")

    def as_penalty(self, features: int, outputs: int) -> penalties.Penalty:
        return self._elastic_net(features, outputs, 1.0, float(self.gamma))


@dataclass(frozen=True)
class LogBarrier:
    """g(x) = -strength sum log x. Its prox is (x + sqrt(x^2 + 4 step strength)) / 2."""

    strength: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.strength < np.inf:
            raise ProxflowError("LogBarrier needs a finite strength above 0.")

    def value(self, x: Floats) -> float:
        return -self.strength * float(np.log(x).sum()) if np.min(x) > 0 else np.inf

    def prox(self, x: Floats, step: float = 1.0) -> Floats:
        # The formula would cancel to 0 for a very negative x. Its two roots multiply to -push.
        push = step * self.strength
        larger: Floats = (np.abs(x) + np.hypot(x, 2 * np.sqrt(push))) / 2
        return np.where(np.asarray(x) >= 0, larger, push / larger)


@dataclass(frozen=True)
class BlockSoftThreshold(BuiltIn):
    """g(x) = strength |x|_2. Its prox is (1 - step strength / |x|_2)_+ x."""

    strength: float = 1.0

    def __post_init__(self) -> None:
        _require_non_negative(self, "strength")

    def as_penalty(self, features: int, outputs: int) -> penalties.Penalty:
        return Group(np.zeros(features), self.strength).as_penalty(features, outputs)


@dataclass(frozen=True)
class Group(BuiltIn):
    """Group lasso: g(x) = strength sum_g weight_g |x_g|_2. Its prox thresholds each block.

    `labels` names each feature's group, and `weights` follows the sorted labels.
    """

    labels: ArrayLike
    strength: float = 1.0
    weights: ArrayLike = 1.0

    def __post_init__(self) -> None:
        _require_non_negative(self, "strength", "weights")
        if np.ndim(self.labels) != 1:
            raise ProxflowError("Group needs a flat list of labels, one for each feature.")
        if np.shape(self.weights) not in ((), (count := self._members.max() + 1,)):
            raise ProxflowError(f"Group needs one weight for each of its {count} groups.")

    def as_penalty(self, features: int, outputs: int) -> penalties.Penalty:
        _require_features(len(self._members), np.empty(features))
        weights = np.broadcast_to(self.strength * np.asarray(self.weights), self._members.max() + 1)
        groups = penalties.Groups(np.append(0, self._members + 1))
        return penalties.GroupLasso(groups, np.append(0.0, weights)[:, None], outputs)

    @cached_property
    def _members(self) -> Ints:
        return np.unique(np.asarray(self.labels), return_inverse=True)[1]


def _indicator(inside: bool | np.bool_) -> float:
    return 0.0 if inside else np.inf


def _by_feature(parameter: ArrayLike, x: Floats) -> Floats:
    """Shaped like `x`. NumPy alone would line a vector up with the classes."""
    values = np.asarray(parameter, np.float64)
    if values.ndim:
        _require_features(len(values), x)
    return np.broadcast_to(values.T, np.shape(x)[::-1]).T


def _require_features(count: int, x: Floats) -> None:
    if count != len(x):
        raise ProxflowError(f"The penalty is made for {count} features, and there are {len(x)}.")


def _require_non_negative(operator: object, *names: str) -> None:
    for name in names:
        values = np.asarray(getattr(operator, name), np.float64)
        if not (np.isfinite(values) & (values >= 0)).all():
            raise ProxflowError(f"{type(operator).__name__} needs a finite {name} of 0 or more.")

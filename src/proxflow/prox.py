"""Convex functions g with a cheap proximal operator, for `proxflow.minimize`.

    prox(x, step) = argmin_u |u - x|^2 / 2 + step g(u)

`x` is (features,), or (features, classes) for the multinomial loss. A parameter with one entry
for each feature applies to all of its classes, and norms run over all entries.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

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


@dataclass(frozen=True)
class Zero:
    """g(x) = constant. Its prox is the identity."""

    constant: float = 0.0
    lipschitz = 0.0

    def value(self, x: Floats) -> float:
        return self.constant

    def prox(self, x: Floats, step: float = 1.0) -> Floats:
        return np.array(x, np.float64)

    def gradient(self, x: Floats) -> Floats:
        return np.zeros(np.shape(x))


@dataclass(frozen=True)
class Box:
    """The constraint low <= x <= high. Its prox is the projection."""

    low: ArrayLike = -np.inf
    high: ArrayLike = np.inf

    def __post_init__(self) -> None:
        if not np.less_equal(self.low, self.high).all():
            raise ProxflowError("Box needs low <= high.")

    def value(self, x: Floats) -> float:
        return _indicator(np.array_equal(x, self.prox(x)))

    def prox(self, x: Floats, step: float = 1.0) -> Floats:
        return np.clip(x, _by_feature(self.low, x), _by_feature(self.high, x))


@dataclass(frozen=True)
class NonNegative:
    """The constraint x >= 0. Its prox is the projection."""

    def value(self, x: Floats) -> float:
        return _indicator(np.min(x) >= 0)

    def prox(self, x: Floats, step: float = 1.0) -> Floats:
        return np.maximum(x, 0.0)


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
class _Weighted:
    """A function times `strength`: one number, or one for each feature."""

    strength: ArrayLike = 1.0

    def __post_init__(self) -> None:
        _require_non_negative(self, "strength")


@dataclass(frozen=True)
class Shrinkage(_Weighted):
    """Ridge: g(x) = strength |x|_2^2 / 2. Its prox is x / (1 + step strength)."""

    @property
    def lipschitz(self) -> float:
        return float(np.asarray(self.strength).max())

    def value(self, x: Floats) -> float:
        return float(np.sum(self.gradient(x) * x)) / 2

    def prox(self, x: Floats, step: float = 1.0) -> Floats:
        return x / (1 + step * _by_feature(self.strength, x))

    def gradient(self, x: Floats) -> Floats:
        return _by_feature(self.strength, x) * x


@dataclass(frozen=True)
class SoftThreshold(_Weighted):
    """Lasso: g(x) = strength |x|_1. Its prox is sign(x) (|x| - step strength)_+."""

    def value(self, x: Floats) -> float:
        return float(np.sum(_by_feature(self.strength, x) * np.abs(x)))

    def prox(self, x: Floats, step: float = 1.0) -> Floats:
        threshold = step * _by_feature(self.strength, x)
        return x - np.clip(x, -threshold, threshold)


@dataclass(frozen=True)
class ElasticNet(_Weighted):
    """g(x) = strength (|x|_1 + gamma |x|_2^2 / 2). Its prox soft-thresholds, then shrinks."""

    gamma: float = 1.0

    def __post_init__(self) -> None:
        _require_non_negative(self, "strength", "gamma")

    def value(self, x: Floats) -> float:
        lasso, ridge = SoftThreshold(self.strength), Shrinkage(self.strength)
        return lasso.value(x) + self.gamma * ridge.value(x)

    def prox(self, x: Floats, step: float = 1.0) -> Floats:
        lasso, ridge = SoftThreshold(self.strength), Shrinkage(self.strength)
        return ridge.prox(lasso.prox(x, step), step * self.gamma)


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
class BlockSoftThreshold:
    """g(x) = strength |x|_2. Its prox is (1 - step strength / |x|_2)_+ x."""

    strength: float = 1.0

    def __post_init__(self) -> None:
        _require_non_negative(self, "strength")

    def value(self, x: Floats) -> float:
        return self.strength * float(np.linalg.norm(x))

    def prox(self, x: Floats, step: float = 1.0) -> Floats:
        return x - Ball(step * self.strength).prox(x)


@dataclass(frozen=True)
class Group:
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

    def value(self, x: Floats) -> float:
        return self.strength * float(np.sum(np.asarray(self.weights) * self._norms(x)))

    def prox(self, x: Floats, step: float = 1.0) -> Floats:
        norms = self._norms(x)
        left = np.maximum(norms - step * self.strength * np.asarray(self.weights), 0)
        return x * _by_feature((left / np.where(norms > 0, norms, 1))[self._members], x)

    @cached_property
    def _members(self) -> Ints:
        return np.unique(np.asarray(self.labels), return_inverse=True)[1]

    def _norms(self, x: Floats) -> Floats:
        _require_features(len(self._members), x)
        squares = np.square(x).reshape(len(x), -1).sum(axis=1)
        return np.asarray(np.sqrt(np.bincount(self._members, squares)))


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

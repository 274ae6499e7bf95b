"""One model's Newton step, to the last digits and however ill-conditioned.

It minimizes gradient.d + d'Hd / 2 + penalty(theta + d) inside a box, by an active-set method:
solve where the penalty is smooth, stop at the first corner or bound, and let a sweep of coordinate
descent change the set. The step d is kept apart from the point, because a proof may need a
correction that is too small to change theta.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from proxflow.arrays import Floats, Ints, Mask
from proxflow.kernels.descent import Quadratic, minimize_quadratics, sweep
from proxflow.penalties import NormTerms

_FLAT = 1e-14
"""A smaller singular value, of a matrix with a unit diagonal, is rounding."""
_SOUND_PIVOT = 1e-4
"""Of a Cholesky factor. Under it, flat directions need telling from shallow ones."""
_RESOLVED = 1e-12
"""The least eigenvalue that a product X'HX still knows to a few digits."""
_MOST_SWEEPS, _MOST_GROUP_STEPS = 50, 30


class IllConditionedError(ArithmeticError):
    """The step needs a direction that only the Hessian's QR factor can resolve."""


@dataclass(frozen=True)
class Hessian:
    matrix: Floats
    root: Floats | None = None
    """R with R'R = `matrix`, which keeps the digits that the product loses."""

    def times(self, d: Floats) -> Floats:
        return self.matrix @ d if self.root is None else self.root.T @ (self.root @ d)

    def along(self, d: Floats) -> float:
        """d'Hd"""
        return float(d @ self.matrix @ d if self.root is None else np.sum((self.root @ d) ** 2))

    def solve(self, free: Mask, more: Floats, pull: Floats, noise: Floats) -> Floats:
        """(H + more'more)^-1 pull on the `free` coordinates.

        Along a nearly flat direction, a pull within its `noise` is no reason to move.
        """
        scale = np.sqrt(self.matrix.diagonal()[free] + (more**2).sum(axis=0))
        scale[scale == 0] = 1
        more, pull = more[more.any(axis=1)] / scale, pull / scale
        if self.root is None:
            matrix = self.matrix[np.ix_(free, free)] / np.outer(scale, scale) + more.T @ more
            if (factor := _sound_cholesky(matrix)) is not None:
                return np.asarray(cho_solve((factor, False), pull, check_finite=False) / scale)
            values, vectors = np.linalg.eigh(matrix)
            values, basis = np.maximum(values, _FLAT), vectors.T
        else:
            stacked = np.vstack([self.root[:, free] / scale, more])
            _, singular, basis = np.linalg.svd(stacked, full_matrices=False)
            values = np.maximum(singular, _FLAT) ** 2
        noise, along = noise / scale + _FLAT * np.abs(pull), basis @ pull
        quiet = (values < _SOUND_PIVOT**2) & (
            np.abs(along) <= np.abs(basis) @ noise + _FLAT * np.abs(along).max()
        )
        if self.root is None and (values[~quiet] < _RESOLVED).any():
            raise IllConditionedError
        if quiet.any():
            # What is ignored must fall on the coordinates whose own noise can cover it.
            ignored = noise * np.linalg.lstsq(basis[quiet] * noise, along[quiet])[0]
            covered = (np.abs(ignored) <= 4 * noise).all()
            along = np.where(quiet, 0, basis @ (pull - ignored) if covered else along)
        return np.asarray((along / values) @ basis / scale)


@dataclass(frozen=True)
class Step:
    point: Floats
    """theta + `change`, but exactly on any zero or bound that it has reached."""
    change: Floats


@dataclass(frozen=True)
class Model:
    """The quadratic model of one fit. `terms` has that one model."""

    hessian: Hessian
    gradient: Floats
    noise: Floats
    """The gradient's rounding."""
    terms: NormTerms
    low: Floats
    high: Floats

    def minimize(self, theta: Floats) -> Step:
        step = Step(theta, np.zeros_like(theta))
        if self.terms.weight.any():
            step = self._if_lower(step, self._by_coordinate_descent(theta)) or step
        for _ in range(_MOST_SWEEPS):
            step = self._least_on_face(step)
            swept = self._swept(step)
            if (self._free(swept) == self._free(step.point)).all():
                break
            step = Step(swept, step.change + (swept - step.point))
        return step

    def fall(self, step: Step, to: Step) -> float:
        """How much lower the model is at `to`."""
        d, before, after = to.change - step.change, step.point, to.point
        sizes = self._norms(after) + self._norms(before)
        # |a| - |b| = (a - b).(a + b) / (|a| + |b|), which loses no digits for a short step.
        grown = self._by_group(d * (after + before)) / np.where(sizes > 0, sizes, 1)
        penalty = self.terms.weight[0] @ grown + self.terms.ridge[0] @ (d * (after + before)) / 2
        return -float(self._gradient_at(step) @ d + self.hessian.along(d) / 2 + penalty)

    def _least_on_face(self, step: Step) -> Step:
        """Each round ends at the least, or takes one more coordinate out of the free set."""
        curved = bool(((np.diff(self.terms.starts) > 1) & (self.terms.weight[0] > 0)).any())
        for _ in range(len(step.point) + _MOST_GROUP_STEPS * curved):
            free = self._free(step.point)
            if not free.any():
                break
            direction = self._direction(step, free)
            moved, whole = self._to_first_corner(step, direction, 1.0)
            if curved:
                moved, whole = self._backtracked(step, direction, moved, whole)
            step = moved
            if whole:
                break
        return step

    def _backtracked(
        self, step: Step, direction: Floats, moved: Step, whole: bool
    ) -> tuple[Step, bool]:
        """A group's norm is not quadratic, so the step is final only once it is very short."""
        change = self._norms(moved.change - step.change) * (self.terms.weight[0] > 0)
        if (change <= 1e-7 * self._norms(step.point)).all():
            return moved, whole
        length = np.abs(moved.change - step.change).max() / np.abs(direction).max()
        for halvings in range(1, 40):
            if self.fall(step, moved) > 0:
                return moved, halvings > 4  # A group is heading for zero, which takes a sweep.
            moved = self._to_first_corner(step, direction, length * 0.5**halvings)[0]
        return step, True

    def _direction(self, step: Step, free: Mask) -> Floats:
        x, group, ridge = step.point, self._group, self.terms.ridge[0]
        norm = self._norms(x)[group]
        norm[norm == 0] = 1
        curve, unit = (self.terms.weight[0][group] / norm)[free], (x / norm)[free]
        pull = (
            -(self._gradient_at(step) + ridge * x)[free] - self.terms.weight[0][group][free] * unit
        )
        # A norm curves across its own direction, by a projection, which is its own square root.
        across = np.eye(len(unit)) - np.outer(unit, unit) * (group[free, None] == group[free])
        more = np.vstack([np.sqrt(curve)[:, None] * across, np.diag(np.sqrt(ridge[free]))])
        direction = np.zeros_like(x)
        noise = self.noise + _FLAT / 8 * np.abs(self.hessian.matrix) @ np.abs(step.change)
        direction[free] = self.hessian.solve(free, more, pull, noise[free])
        return direction

    def _to_first_corner(self, step: Step, direction: Floats, most: float) -> tuple[Step, bool]:
        """With whether it went all the way."""
        x, limit = step.point, np.where(direction > 0, self.high, self.low)
        limit[self._has_corner & (x * direction < 0) & (x * limit < 0)] = 0
        reach = np.where(
            direction != 0, (limit - x) / np.where(direction != 0, direction, 1), np.inf
        )
        length = min(most, reach.min())
        point = np.where(reach <= length, limit, x + length * direction)
        return Step(
            np.clip(point, self.low, self.high), step.change + length * direction
        ), length == most

    def _swept(self, step: Step) -> Floats:
        """A coordinate leaves zero or a bound only if its pull is more than rounding."""
        terms, x, gradient = self.terms, step.point.copy(), self._gradient_at(step)
        if not (terms.weight.any() or np.isfinite([self.low, self.high]).any()):
            return x
        gradient = np.where(
            self._free(x), gradient, gradient - np.clip(gradient, -self.noise, self.noise)
        )
        correlation, scale = self._correlation()
        posed = Quadratic(
            correlation, scale, terms.members, terms.starts, terms.weight[0], terms.ridge[0],
            self.low, self.high,
        )  # fmt: skip
        sweep(posed, x, gradient / scale)
        return x

    def _by_coordinate_descent(self, theta: Floats) -> Step:
        """It finds most of the active set at little cost."""
        terms, x, first = self.terms, theta[None].copy(), np.zeros(1, np.int64)
        correlation, scale = self._correlation()
        minimize_quadratics(
            first, correlation[None], first, scale[None], terms.members, terms.starts, terms.weight,
            terms.ridge, self.low[None], self.high[None], self.gradient[None], 1e-8, np.zeros(1), x,
        )  # fmt: skip
        return Step(x[0], x[0] - theta)

    def _if_lower(self, step: Step, to: Step) -> Step | None:
        return to if self.fall(step, to) > 0 else None

    def _correlation(self) -> tuple[Floats, Floats]:
        diagonal = self.hessian.matrix.diagonal()
        scale = np.sqrt(np.where(diagonal > 0, diagonal, 1))
        correlation = self.hessian.matrix / np.outer(scale, scale)
        np.fill_diagonal(correlation, 1)
        return correlation, scale

    def _gradient_at(self, step: Step) -> Floats:
        return self.gradient + self.hessian.times(step.change)

    def _free(self, x: Floats) -> Mask:
        """Where the objective is smooth, and the coordinate has any effect."""
        smooth = ((self._norms(x) > 0) | (self.terms.weight[0] == 0))[self._group]
        alive = (self.hessian.matrix.diagonal() > 0) | (self.gradient != 0) | (x != 0)
        return np.asarray(smooth & alive & (self.low < x) & (x < self.high))

    @cached_property
    def _group(self) -> Ints:
        group = np.empty_like(self.terms.members)
        group[self.terms.members] = np.arange(len(self.terms.weight[0])).repeat(
            np.diff(self.terms.starts)
        )
        return group

    @cached_property
    def _has_corner(self) -> Mask:
        return np.asarray(
            ((np.diff(self.terms.starts) == 1) & (self.terms.weight[0] > 0))[self._group]
        )

    def _by_group(self, values: Floats) -> Floats:
        return np.add.reduceat(values[self.terms.members], self.terms.starts[:-1])

    def _norms(self, x: Floats) -> Floats:
        return np.sqrt(self._by_group(x * x))


def _sound_cholesky(matrix: Floats) -> Floats | None:
    try:
        factor = cho_factor(matrix, check_finite=False)[0]
    except LinAlgError:
        return None
    return factor if factor.diagonal().min() > _SOUND_PIVOT else None

"""Momentum from measured curvature, in place of a fixed schedule.

The last three points and their gradients give the objective, to second order, on the plane through
them. The mix of those points at which it is least is applied to their proximal steps, which is
Anderson acceleration of depth two. On ill-conditioned data it halves the passes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.batch import sum_by_model, take_models
from proxflow.kernels.steps import mix_steps, step_products

_DAMPING = 1e-3
"""Of the curvature along either move, since the two may be nearly parallel."""


@dataclass(frozen=True)
class Move:
    """A proximal step, from `theta` to `stepped`, shortened by `lipschitz`."""

    theta: Floats
    stepped: Floats
    lipschitz: Floats

    def take(self, models: Ints, outputs: int) -> Self:
        theta, stepped = (take_models(a, models, outputs) for a in (self.theta, self.stepped))
        return type(self)(theta, stepped, self.lipschitz[models])


@dataclass(frozen=True)
class Trail:
    """The latest three moves, newest first. Secant 0 joins the first two points, secant 1 the
    last two."""

    moves: tuple[Move, Move, Move]
    residual: Floats
    """At the newest point."""
    decrement: Floats
    """(models,) its product with the newest step."""
    slopes: Floats
    """(2, models) its products with the secants."""
    curvatures: Floats
    """(2, models) the curvature along each secant."""
    coupling: Floats
    """(models,) the curvature between them."""

    @classmethod
    def at_rest(cls, theta: Floats, models: int) -> Self:
        still, zeros = Move(theta, theta, np.ones(models)), np.zeros((2, models))
        return cls((still, still, still), theta, zeros[0], zeros, zeros, zeros[0])

    def after(self, move: Move, residual: Floats) -> Self:
        last, older, _ = self.moves
        products = step_products(
            move.theta, last.theta, older.theta, move.stepped, residual, self.residual
        )
        outputs = move.theta.shape[1] // len(move.lipschitz)
        decrement, newer_slope, older_slope, curvature = (
            sum_by_model(p, outputs) for p in products
        )
        return type(self)(
            (move, last, older),
            residual,
            decrement,
            np.array([newer_slope, older_slope]),
            np.array([curvature, self.curvatures[0]]),
            older_slope - self.slopes[0],
        )

    def take(self, models: Ints, outputs: int) -> Self:
        newest, last = (move.take(models, outputs) for move in self.moves[:2])
        return type(self)(
            (newest, last, last),  # The oldest move has had its last use.
            take_models(self.residual, models, outputs),
            *(
                a[..., models]
                for a in (self.decrement, self.slopes, self.curvatures, self.coupling)
            ),
        )

    def ahead(self, restart: Mask, corners: Mask) -> Floats:
        """The next point to try; for the models that `restart`, the plain step."""
        newest, last, oldest = self.moves
        newer, older = self._lengths() * ~restart
        # Each step is rescaled to the length that it would have now.
        shares = [
            newer,
            older,
            newer,
            (older - newer) * last.lipschitz / newest.lipschitz,
            -older * oldest.lipschitz / newest.lipschitz,
        ]
        outputs = newest.theta.shape[1] // len(restart)
        by_column = np.repeat(shares, outputs, axis=1).astype(newest.theta.dtype)
        out = np.empty_like(newest.theta)
        mix_steps(
            out, newest.theta, newest.stepped, last.theta, last.stepped,
            oldest.theta, oldest.stepped, corners, by_column,
        )  # fmt: skip
        return out

    def _lengths(self) -> Floats:
        """(2, models) how far along each secant the least lies."""
        with np.errstate(all="ignore"):
            unit = np.where(self.curvatures > 0, self.curvatures**-0.5, 0)
            cosine, slopes = self.coupling * unit[0] * unit[1], self.slopes * unit
            # A kink between the points can make the plane look concave, hence the absolute values.
            along = (slopes[0] + slopes[1]) / (np.abs(1 + cosine) + _DAMPING)
            across = (slopes[0] - slopes[1]) / (np.abs(1 - cosine) + _DAMPING)
            lengths = -unit * np.array([along + across, along - across]) / 2
        return np.where(np.isfinite(lengths).all(axis=0), lengths, 0)

"""ISTA and FISTA as Beck and Teboulle print them. Gradient descent is ISTA with a smooth penalty.

    x_k = prox_{penalty / L}(z_k - gradient(z_k) / L)
    z_{k+1} = x_k                                        (ISTA)
    z_{k+1} = x_k + (t_k - 1) / t_{k+1} (x_k - x_{k-1})  (FISTA)

Backtracking doubles L until the descent lemma holds at z_k, and lowers it a little after each
step. FISTA evaluates x_k and the z_{k+1} that would follow it in the same pass.
"""

from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.batch import inner, take_models
from proxflow.design.point import Point
from proxflow.penalties import Proximable
from proxflow.solvers.driver import Request
from proxflow.solvers.preconditioners.tuning import TUNING
from proxflow.solvers.stopping import Patience

_DECREASE = 0.9


@dataclass(frozen=True)
class Recipe:
    accelerated: bool
    backtracking: bool
    smooth_penalty: bool = False
    """Step along the penalty's gradient too, in place of its proximal operator."""

    @classmethod
    def named(cls, method: str, step: str) -> "Recipe":
        """From `solver.method` and `solver.step`."""
        return cls(method == "fista", step == "backtracking", method == "gd")


def _next_momentum(t: Floats) -> tuple[Floats, Floats]:
    """The next t, and the weight of the extrapolation that goes with it."""
    following = (1 + np.sqrt(1 + 4 * t**2)) / 2
    return following, (t - 1) / following


class Fista:
    """The Hessian's `diagonal` only scales the decrement; the steps do not use it."""

    def __init__(
        self, start: Point, penalty: Proximable, diagonal: Floats, recipe: Recipe, lipschitz: Floats
    ) -> None:
        self.point, self.penalty, self.recipe = start, penalty, recipe
        self._diagonal = diagonal
        self.total: Floats = start.loss + penalty.value(start.theta)
        self._ahead = start
        self.lipschitz = lipschitz
        self._t: Floats = np.ones(len(start.loss))

    def ask(self) -> Request:
        point, outputs = self.point, self.point.outputs
        residual = self.penalty.residual(point.theta, point.gradient)
        decrement = inner(residual, residual / self._diagonal, outputs)
        curvature = np.tile(np.repeat(self.lipschitz, outputs), (len(point.theta), 1))
        stepped: Floats = self._ahead.theta - self._gradient() / curvature
        if not self.recipe.smooth_penalty:
            stepped = self.penalty.prox(stepped, curvature)
        if not self.recipe.accelerated:
            return Request(stepped, decrement, TUNING.diagonal_safety, Patience())
        momentum = np.repeat(_next_momentum(self._t)[1], outputs)
        ahead = stepped + momentum * (stepped - point.theta)
        return Request(
            np.hstack([stepped, ahead]), decrement, TUNING.diagonal_safety, Patience(), 2
        )

    def tell(self, result: Point) -> None:
        models = np.arange(len(self.total))
        stepped = result.take(models)
        ahead = result.take(models + len(models)) if self.recipe.accelerated else stepped
        total = stepped.loss + self.penalty.value(stepped.theta)
        retry = np.zeros(len(models), np.bool_)
        if self.recipe.backtracking:
            holds = self._lemma_slack(stepped, total) >= -self._ahead.noise
            retry = ~(holds & np.isfinite(ahead.loss))
            self.lipschitz = self.lipschitz * np.where(retry, 2.0, _DECREASE)
        self.point = stepped.unless(retry, self.point)
        self._ahead = ahead.unless(retry, self._ahead)
        self.total = np.where(retry, self.total, total)
        self._t = np.where(retry, self._t, _next_momentum(self._t)[0])

    def keep(self, models: Ints) -> None:
        self._diagonal = take_models(self._diagonal, models, self.point.outputs)
        self.point, self._ahead = self.point.take(models), self._ahead.take(models)
        self.penalty, self.total = self.penalty.take(models), self.total[models]
        self.lipschitz, self._t = self.lipschitz[models], self._t[models]

    def _gradient(self) -> Floats:
        if self.recipe.smooth_penalty:
            return self.penalty.residual(self._ahead.theta, self._ahead.gradient)
        return self._ahead.gradient

    def _lemma_slack(self, stepped: Point, total: Floats) -> Floats:
        """f(z) + gradient(z).(x - z) + L |x - z|^2 / 2 - f(x)"""
        change, outputs = stepped.theta - self._ahead.theta, stepped.outputs
        rise = stepped.loss - self._ahead.loss
        if self.recipe.smooth_penalty:
            rise = total - self._ahead.loss - self.penalty.value(self._ahead.theta)
        bound = self.lipschitz / 2 * inner(change, change, outputs)
        return inner(self._gradient(), change, outputs) + bound - rise

"""The default method: proximal steps under a measured preconditioner, with Anderson acceleration.

Under the exact Hessian it is proximal Newton. One pass gives the loss and gradient at the next
point. If the objective rose there, the model stays where it was, whose gradient is known, so no
other model waits for its line search.
"""

from typing import Protocol, Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.design.point import Point
from proxflow.penalties import Penalty
from proxflow.solvers.driver import Request
from proxflow.solvers.momentum import Move, Trail
from proxflow.solvers.preconditioners import Pace, Preconditioner
from proxflow.solvers.stopping import Stopping

_RELAXATION = 0.8
"""The least share of its Lipschitz estimate that a model keeps from one step to the next."""
_GOOD_PROGRESS = 0.5
"""While a step cuts most decrements to this share, the preconditioner is good enough."""
_BLOCK_STEP_EVERY = 4
"""In a long descent. More often would cost the momentum more than it gains."""
_NEGLIGIBLE = 0.02
"""Of the distance from the optimum that is aimed for."""
_LIPSCHITZ_RANGE = (0.05, 1e25)
_LOST_IN_ROUNDING = 1e4
"""Above this estimate, a step may be too short to show how far from optimal a point is."""


class Curvature(Protocol):
    """Where preconditioners come from."""

    def take(self, models: Ints) -> Self: ...

    def measure(self, theta: Floats, spent: int) -> Preconditioner:
        """The more steps are `spent`, the more finely."""


class ProxNewton:
    def __init__(
        self,
        start: Point,
        penalty: Penalty,
        curvature: Curvature,
        preconditioner: Preconditioner,
        stopping: Stopping,
    ) -> None:
        count = len(start.loss)
        self.point, self._penalty = start, penalty
        self._curvature, self._preconditioner = curvature, preconditioner
        self.total: Floats = start.loss + penalty.value(start.theta)
        aim = np.minimum(stopping.estimated, stopping.proven)
        self._negligible = _NEGLIGIBLE * aim * stopping.size(self.total)
        self._lipschitz: Floats = np.ones(count)
        self._trail = Trail.at_rest(start.theta, count)
        self._decrement: Floats = np.zeros(count)
        self._plain = np.ones(count, np.bool_)
        self._rejected = np.zeros(count, np.bool_)
        self._steps = self._measured_at = 0
        self._is_slow = False

    def ask(self) -> Request:
        age = self._steps - self._measured_at
        is_old = age >= max(self._preconditioner.lifetime, self._measured_at / 4)
        if is_old and (self._is_slow or self._preconditioner.is_newton):
            self._measure()
        point, penalty, preconditioner = self.point, self._penalty, self._preconditioner
        last = self._decrement
        # A proof can need more than the estimate did, and then so does each step.
        negligible = (
            np.minimum(self._negligible, _NEGLIGIBLE * last) if self._steps else self._negligible
        )
        stepped = preconditioner.step(point, Pace(self._lipschitz, negligible), penalty)
        residual = penalty.residual(point.theta, point.gradient)
        self._trail = self._trail.after(Move(point.theta, stepped, self._lipschitz), residual)
        decrement = self._trail.decrement * np.maximum(self._lipschitz, 1)
        blind = self._lipschitz > _LOST_IN_ROUNDING
        decrement = np.where(blind, np.maximum(decrement, last), decrement)
        self._plain = self._rejected | preconditioner.is_newton | (self._trail.curvatures[0] <= 0)
        self._is_slow = self._steps > 0 and bool(np.mean(decrement < _GOOD_PROGRESS * last) <= 0.5)
        self._decrement, ahead = decrement, self._trail.ahead(self._plain, penalty.corners())
        if self._steps > _BLOCK_STEP_EVERY and (self._steps + 1) % _BLOCK_STEP_EVERY == 0:
            self._step_block_alone(ahead, negligible)
        ahead = penalty.box.clip(ahead) if penalty.box else ahead
        return Request(ahead, decrement, preconditioner.safety, preconditioner.patience)

    def tell(self, result: Point) -> None:
        total = result.loss + self._penalty.value(result.theta)
        rejected = ~(total <= self.total + self.point.noise)
        observed = self._preconditioner.observed_lipschitz(self.point, result, self._penalty)
        retreat = np.where(self._plain, np.where(self._rejected, 4.0, 2.0), 1.0)
        least = np.where(rejected, retreat, _RELAXATION)
        # A wild step sees curvature far from here, so one pass may only raise the estimate so much.
        estimate = np.clip(observed, least * self._lipschitz, 30 * self._lipschitz)
        self._lipschitz = np.clip(estimate, *_LIPSCHITZ_RANGE)
        self.point = result.unless(rejected, self.point)
        self.total = np.where(rejected, self.total, total)
        self._rejected, self._steps = rejected, self._steps + 1

    def keep(self, models: Ints) -> None:
        outputs = self.point.outputs
        self.point, self._penalty = self.point.take(models), self._penalty.take(models)
        self._curvature = self._curvature.take(models)
        self._preconditioner = self._preconditioner.take(models, outputs)
        self._trail = self._trail.take(models, outputs)
        self.total, self._lipschitz = self.total[models], self._lipschitz[models]
        self._negligible, self._plain = self._negligible[models], self._plain[models]
        self._decrement, self._rejected = self._decrement[models], self._rejected[models]

    def _step_block_alone(self, ahead: Floats, negligible: Floats) -> None:
        """For the models that only lack their proof, move none but the block's coordinates.

        Each step of the many rare features jolts the gradient of the frequent ones, and a lasso's
        gap is set by its one worst KKT ratio.
        """
        point, preconditioner = self.point, self._preconditioner
        settled = preconditioner.safety * _NEGLIGIBLE * self._decrement < self._negligible
        columns = (settled & ~self._rejected).repeat(point.outputs)
        if preconditioner.block and not preconditioner.is_dense and columns.any():
            stepped = preconditioner.step(
                point, Pace(np.ones(len(settled)), negligible), self._penalty
            )
            stepped[preconditioner.block.size :] = point.theta[preconditioner.block.size :]
            ahead[:, columns] = stepped[:, columns]

    def _measure(self) -> None:
        self._preconditioner = self._curvature.measure(self.point.theta, self._steps)
        self._measured_at = self._steps
        if self._preconditioner.is_dense:
            self._lipschitz = np.where(self._rejected, self._lipschitz, 1.0)

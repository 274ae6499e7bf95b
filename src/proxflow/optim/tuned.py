"""FISTA, tuned: a measured metric, and a step and a momentum from successive gradients.

One pass gives the loss and gradient at the extrapolated point. If the objective rose there, the
model stays where it was, whose gradient is known, so no other model waits for its line search.
"""

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.optim.batch import Point
from proxflow.optim.curvature import Metric
from proxflow.optim.driver import Request
from proxflow.optim.momentum import Move, Trail
from proxflow.optim.penalties import Penalty
from proxflow.optim.stopping import Stopping
from proxflow.optim.subproblems import Pace

_RELAXATION = 0.8
"""The least share of its Lipschitz estimate that a model keeps from one step to the next."""
_FAST_PROGRESS = 0.1
"""Where a plain step cuts the decrement to this share, momentum would only overshoot."""
_NEGLIGIBLE = 0.02
"""Of the tolerance."""
_LIPSCHITZ_RANGE = (0.05, 1e25)
_LOST_IN_ROUNDING = 1e4
"""Above this estimate, a step may be too short to show how far from optimal a point is."""


class TunedFista:
    def __init__(self, start: Point, penalty: Penalty, metric: Metric, stopping: Stopping) -> None:
        count = len(start.loss)
        self.point, self.penalty, self.metric = start, penalty, metric
        self.total: Floats = start.loss + penalty.value(start.theta)
        size = stopping.size(self.total, np.arange(count))
        self._negligible = _NEGLIGIBLE * stopping.tolerance * size
        self._lipschitz: Floats = np.ones(count)
        self._trail = Trail.at_rest(start.theta, count)
        self._decrement: Floats = np.zeros(count)
        self._plain = np.ones(count, np.bool_)
        self._rejected = np.zeros(count, np.bool_)

    def ask(self) -> Request:
        point = self.point
        stepped = self.metric.step(point, Pace(self._lipschitz, self._negligible), self.penalty)
        residual = self.penalty.residual(point.theta, point.gradient)
        self._trail = self._trail.after(Move(point.theta, stepped, self._lipschitz), residual)
        decrement = self._trail.decrement * np.maximum(self._lipschitz, 1)
        stalled = self._lipschitz > _LOST_IN_ROUNDING
        decrement = np.where(stalled, np.maximum(decrement, self._decrement), decrement)
        racing = self.metric.is_dense & (decrement < _FAST_PROGRESS * self._decrement)
        racing |= self.metric.is_newton
        self._plain = self._rejected | racing | (self._trail.bends[0] <= 0)
        ahead, self._decrement = self._trail.ahead(self._plain, self.penalty.corners()), decrement
        ridge = None if self.metric.is_exact else self.penalty.ridge()
        gap = ridge.worst_gap(residual, self.metric.diagonal, point.outputs) if ridge else None
        return Request(
            self.penalty.box.clip(ahead) if self.penalty.box else ahead, decrement, 1, gap
        )

    def tell(self, result: Point) -> None:
        total = result.loss + self.penalty.value(result.theta)
        rejected = ~(total <= self.total + self.point.noise)
        observed = self.metric.observed_lipschitz(self.point, result, self.penalty)
        retreat = np.where(self._plain, np.where(self._rejected, 4.0, 2.0), 1.0)
        least = np.where(rejected, retreat, _RELAXATION)
        # A wild step sees curvature far from here, so one pass may only raise the estimate so much.
        estimate = np.clip(observed, least * self._lipschitz, 30 * self._lipschitz)
        self._lipschitz = np.clip(estimate, *_LIPSCHITZ_RANGE)
        self.point = result.unless(rejected, self.point)
        self.total = np.where(rejected, self.total, total)
        self._rejected = rejected

    def keep(self, models: Ints) -> None:
        outputs = self.point.outputs
        self.point, self.penalty = self.point.take(models), self.penalty.take(models)
        self.metric = self.metric.take(models, outputs)
        self._trail = self._trail.take(models, outputs)
        self.total, self._lipschitz = self.total[models], self._lipschitz[models]
        self._negligible, self._plain = self._negligible[models], self._plain[models]
        self._decrement, self._rejected = self._decrement[models], self._rejected[models]

    def use(self, metric: Metric) -> None:
        self.metric = metric
        if metric.is_dense:
            self._lipschitz = np.where(self._rejected, self._lipschitz, 1.0)

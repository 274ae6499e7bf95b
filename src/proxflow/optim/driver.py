"""The one loop that every method runs in: ask for points, make a pass, tell the results."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.kernels.lanes import padded
from proxflow.optim.batch import Point, lanes_of, take_models
from proxflow.optim.curvature import Metric
from proxflow.optim.stopping import Monitor, Stopping


class Objective(Protocol):
    """The smooth part, over a batch of models."""

    def take(self, models: Ints) -> Self: ...

    def evaluate(self, theta: Floats) -> Point:
        """One pass."""

    def metric(self, theta: Floats, spent: int = 0) -> Metric:
        """The curvature at `theta`, measured the more finely the more passes are `spent`."""


@dataclass(frozen=True)
class Request:
    theta: Floats
    """The next points: `copies` for each model, the whole batch repeated."""
    decrement: Floats
    """The squared distance from optimality of the present point, in the inverse metric."""
    copies: int = 1
    gap: Floats | None = None
    """A bound on how far the objective is above its least, where one is known."""


class Method(Protocol):
    """Never touches data. `point` is its answer so far, and `total` the objective there."""

    point: Point
    total: Floats
    metric: Metric

    def ask(self) -> Request: ...

    def tell(self, result: Point) -> None: ...

    def keep(self, models: Ints) -> None:
        """Forget the other models."""

    def use(self, metric: Metric) -> None: ...


@dataclass(frozen=True)
class Solution:
    point: Point
    total: Floats
    converged: Mask
    optimality: Floats
    history: Floats
    """(passes + 1, models) objectives; NaN once a model has stopped."""


def solve(method: Method, objective: Objective, stopping: Stopping) -> Solution:
    """Advance all models together, and let those that are done leave the batch."""
    monitor = Monitor(stopping)
    answer = deepcopy(method.point)
    batch, outputs, measured_at = np.arange(len(method.total)), answer.outputs, 0
    while True:
        stale = monitor.passes - measured_at >= max(method.metric.lifetime, measured_at / 4)
        if stale and (method.metric.is_newton or not monitor.is_racing):
            method.use(objective.metric(method.point.theta, monitor.passes))
            measured_at = monitor.passes
        request = method.ask()
        stopped = monitor.observe(
            batch,
            method.total,
            method.point.noise,
            request.decrement,
            request.gap,
            method.metric.doubt,
        )
        if stopped.any():
            _record(answer, batch[stopped], method.point.take(np.flatnonzero(stopped)))
        going = np.flatnonzero(monitor.running[batch])
        if not len(going):
            history = np.array(monitor.history)
            return Solution(answer, monitor.total, monitor.converged, monitor.optimality, history)
        theta = request.theta
        if padded(len(going) * outputs) <= 0.85 * padded(len(batch) * outputs):
            copies = (going + len(batch) * np.arange(request.copies)[:, None]).ravel()
            theta = take_models(theta, copies, outputs)
            method.keep(going)
            batch, objective = batch[going], objective.take(going)
        repeated = np.tile(np.arange(len(batch)), request.copies)
        method.tell((objective.take(repeated) if request.copies > 1 else objective).evaluate(theta))


def _record(answer: Point, models: Ints, found: Point) -> None:
    lanes = lanes_of(models, answer.outputs)
    answer.theta[:, lanes], answer.gradient[:, lanes] = found.theta, found.gradient
    answer.loss[models], answer.noise[models] = found.loss, found.noise

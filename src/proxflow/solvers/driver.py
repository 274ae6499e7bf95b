"""The one loop that first-order methods run in: ask for points, make a pass, tell the results."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from proxflow.arrays import Array, Floats, Ints, Mask
from proxflow.batch import columns_of, take_models
from proxflow.design.objective import Objective
from proxflow.design.point import Point
from proxflow.solvers.certificate import Certificate
from proxflow.solvers.stopping import Patience, Progress, Stopping

_WORTH_SHRINKING = 0.85
"""Of a pass's columns. Dropping models from a batch copies all its matrices."""
_AT_ROUNDING = 1e-30
"""A relative decrement that float64 cannot improve on."""


@dataclass(frozen=True)
class Request:
    theta: Floats
    """The next points: `copies` for each model, the whole batch repeated."""
    decrement: Floats
    """Of the present point; see `stopping`."""
    safety: float
    patience: Patience
    copies: int = 1


class Method(Protocol):
    """`point` is its answer so far, and `total` the objective there."""

    point: Point
    total: Floats

    def ask(self) -> Request: ...

    def tell(self, result: Point) -> None: ...

    def keep(self, models: Ints) -> None:
        """Forget the other models."""


class Prover(Protocol):
    def take(self, models: Ints) -> Self: ...

    def __call__(self, point: Point) -> Certificate: ...


@dataclass(frozen=True)
class Solution:
    theta: Floats
    histories: list[Floats]
    figures: dict[str, Array]
    """By the name of a field of `Fit`."""

    def record(
        self, models: Ints, theta: Floats, totals: Floats, figures: dict[str, Array]
    ) -> None:
        self.theta[:, columns_of(models, theta.shape[1] // len(models))] = theta
        for model, history in zip(models, totals.T, strict=True):
            self.histories[model] = history
        for name, values in figures.items():
            self.figures.setdefault(name, np.zeros(len(self.histories), values.dtype))[models] = (
                values
            )


def iterate(method: Method, objective: Objective, prover: Prover, stopping: Stopping) -> Solution:
    """Advance all models together, and let those that stop leave the batch."""
    count, outputs = len(method.total), method.point.outputs
    solution = Solution(method.point.theta.copy(), [np.empty(0)] * count, {})
    models, running, progress = np.arange(count), np.ones(count, np.bool_), Progress(count)
    while True:
        request = method.ask()
        progress.add(method.total, request.decrement)
        stopped, figures = _stopped(method, request, prover, stopping, progress, running)
        if len(stopped):
            theta = take_models(method.point.theta, stopped, outputs)
            solution.record(models[stopped], theta, progress.totals[:, stopped], figures)
            running[stopped] = False
        going, theta = np.flatnonzero(running), request.theta
        if not len(going):
            return solution
        if objective.width(len(going)) <= _WORTH_SHRINKING * objective.width(len(models)):
            copies = (going + len(models) * np.arange(request.copies)[:, None]).ravel()
            theta = take_models(theta, copies, outputs)
            method.keep(going)
            progress.keep(going)
            objective, prover = objective.take(going), prover.take(going)
            stopping, models, running = stopping.take(going), models[going], running[going]
        repeated = np.tile(np.arange(len(models)), request.copies)
        method.tell((objective.take(repeated) if request.copies > 1 else objective).evaluate(theta))


def _stopped(
    method: Method,
    request: Request,
    prover: Prover,
    stopping: Stopping,
    progress: Progress,
    running: Mask,
) -> tuple[Ints, dict[str, Array]]:
    """The running models that stop at the present point, and their figures."""
    point, total, size = method.point, method.total, stopping.size(method.total)
    relative, unbounded = np.maximum(request.decrement, 0) / size, total < stopping.separated
    settled = progress.estimate(size, point.noise, request.safety) <= stopping.estimated
    stuck = progress.has_stalled(request.patience) | ~(relative > _AT_ROUNDING) | unbounded
    stuck |= progress.steps >= stopping.max_passes
    if not (running & (settled | stuck)).any():
        return np.empty(0, np.int64), {}
    certificate = prover(point)
    gap = certificate.gap / size
    settled |= certificate.is_proof & (gap <= np.minimum(stopping.estimated, stopping.proven))
    converged = (gap <= stopping.proven) & ~unbounded
    stopped = np.flatnonzero(running & (stuck | (settled & converged)))
    figures = {
        "objective": total, "train_loss": point.loss, "optimality": np.sqrt(relative), "gap": gap,
        "converged": converged, "settled": settled, "unbounded": unbounded,
        "drift": certificate.drift, "dual_squares": certificate.dual_squares,
        "is_proof": np.full(len(gap), certificate.is_proof),
    }  # fmt: skip
    return stopped, {name: values[stopped] for name, values in figures.items()}

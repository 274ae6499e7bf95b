"""When a model stops: once it is proven and seems settled, or when it makes no more progress.

Only the duality gap decides whether a fit has converged. The estimate here says when a gap is
worth computing, and takes a fit on to the true accuracy that would be too dear to prove.

The decrement d is the squared distance of -gradient from the penalty's subdifferential, in the
inverse preconditioner. The distance from the optimum is k d for an unknown k, which is 1/2 if the
preconditioner is exact. Each earlier step j shows that k >= (F_j - F_now) / d_j. The estimate is

    safety * d * max(1/2, the largest such ratio, safety / steps^2)

where the last term stands in for k until there are steps to show it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints, Mask

_LONG_RUN = 10
"""From so many steps on, a model must also have stopped gaining: momentum makes d dip by chance."""
_MEMORY = 200
_EXACT = 1e-22
_VANISHED = 1e-9
"""Of the null model's excess. A smaller objective is a perfect fit, whose digits mean nothing."""


@dataclass(frozen=True)
class Stopping:
    """Vectors have an entry for each model. The first two are those of `Accuracy`."""

    proven: Floats
    estimated: Floats
    max_passes: int
    floor: Floats
    """The loss of a perfect fit."""
    null_excess: Floats
    """How far above `floor` a model without features lies."""
    separated: float = -np.inf
    """An objective below this shows that there is no optimum to go on to."""

    def take(self, models: Ints) -> Self:
        names = "proven", "estimated", "floor", "null_excess"
        return replace(self, **{name: getattr(self, name)[models] for name in names})

    def size(self, total: Floats) -> Floats:
        """What distances are relative to: the objective, unless that passes through zero."""
        excess = total - self.floor
        size = np.minimum(np.maximum(np.abs(total), 1e-2 * excess), excess)
        return np.asarray(np.maximum(size, _VANISHED * self.null_excess + 1e-300))


@dataclass(frozen=True)
class Patience:
    """When a method hands a model on to a stronger one."""

    idle: float = np.inf
    """After so many steps in which the decrement has not halved, if they are half of all steps."""
    steps: float = np.inf
    """After so many in all."""


class Progress:
    """The objectives and decrements of a batch, step by step."""

    def __init__(self, count: int) -> None:
        self.totals = np.empty((0, count))
        self._decrements = np.empty((0, count))
        self._record = np.full(count, np.inf)
        self._record_at = np.zeros(count, np.int64)

    @property
    def steps(self) -> int:
        return len(self.totals) - 1

    def add(self, total: Floats, decrement: Floats) -> None:
        self.totals = np.vstack([self.totals, total])
        self._decrements = np.vstack([self._decrements, decrement])
        halved = decrement < self._record / 2
        self._record[halved], self._record_at[halved] = decrement[halved], self.steps

    def keep(self, models: Ints) -> None:
        self.totals, self._decrements = self.totals[:, models], self._decrements[:, models]
        self._record, self._record_at = self._record[models], self._record_at[models]

    def estimate(self, size: Floats, noise: Floats, safety: float) -> Floats:
        """Of the distance from the optimum, relative to `size`."""
        steps, total = self.steps, self.totals[-1] + noise
        relative = np.maximum(self._decrements[-1], 0) / size
        if not steps:
            return np.where(relative <= _EXACT, 0, np.inf)
        recent = slice((steps + 1) // 3, None, 1 + steps // _MEMORY)
        gained, decrements = self.totals[recent] - total, self._decrements[recent]
        ratios = np.divide(gained, decrements, np.zeros_like(gained), where=decrements > 0)
        estimate = safety * relative * np.maximum(ratios.max(axis=0), max(safety / steps**2, 0.5))
        if steps >= _LONG_RUN:
            estimate = np.maximum(estimate, 2 * (self.totals[-1 - (steps + 1) // 4] - total) / size)
        return np.where(relative <= _EXACT, 0, estimate)

    def has_stalled(self, patience: Patience) -> Mask:
        idle = self.steps - self._record_at >= max(patience.idle, self.steps / 2)
        return np.asarray(idle | (self.steps >= patience.steps))

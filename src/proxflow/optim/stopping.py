"""When a model is done.

The decrement d, the squared distance of -gradient from the penalty's subdifferential in the
inverse metric, is twice the gap to the optimum if the metric is exact. In general the gap is
k d for an unknown k. Every earlier point j shows that k >= (F_j - F_now) / d_j, so k is taken as
a multiple of the largest such ratio. Neither side depends on the units of x or y.
A long descent must also have stopped gaining, since momentum makes d dip by chance.
"""

from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats, Ints, Mask

_UNSEEN_RATIO = 1.0
"""Times the doubt, over the squared steps, it stands in for k until the steps can show k."""
_RACING = 0.3
_LONG_RUN = 10
_MEMORY = 200
_EXACT = 1e-22
_VANISHED = 1e-9


@dataclass(frozen=True)
class Stopping:
    tolerance: Floats
    """(models,) on the objective, relative."""
    max_passes: int
    floor: Floats
    """(models,) the loss of a perfect fit."""
    spread: Floats
    """(models,) how far above `floor` a model without features lies."""
    hopeless: float = -np.inf
    """An objective below this shows that there is no optimum to go on to."""

    def size(self, total: Floats, models: Ints) -> Floats:
        """What `tolerance` is relative to: the objective, unless that passes through zero."""
        excess = total - self.floor[models]
        size: Floats = np.clip(np.abs(total), 1e-2 * excess, excess)
        return np.asarray(np.maximum(size, _VANISHED * self.spread[models] + 1e-300))


class Monitor:
    def __init__(self, stopping: Stopping) -> None:
        count = len(stopping.tolerance)
        self.stopping = stopping
        self.running = np.ones(count, np.bool_)
        self.converged = np.zeros(count, np.bool_)
        self.total = np.zeros(count)
        self.optimality = np.zeros(count)
        self.history: list[Floats] = []
        self._decrements: list[Floats] = []

    @property
    def passes(self) -> int:
        return len(self.history)

    @property
    def is_racing(self) -> bool:
        """Whether the last two steps took the typical running model most of the way."""
        if self.passes < 3:
            return self.passes > 0
        earlier, last = (self._decrements[at][self.running] for at in (-3, -1))
        return bool(np.mean(last < _RACING * earlier) > 0.5)

    def observe(
        self,
        batch: Ints,
        total: Floats,
        noise: Floats,
        decrement: Floats,
        gap: Floats | None,
        doubt: float,
    ) -> Mask:
        """Take in the present points of the models `batch`. Returns which of them stop here."""
        was_running, steps = self.running[batch], self.passes
        for log, values in ((self.history, total), (self._decrements, decrement)):
            log.append(np.full(len(self.running), np.nan))
            log[-1][batch[was_running]] = values[was_running]
        size, tolerance = self.stopping.size(total, batch), self.stopping.tolerance[batch]
        relative = np.maximum(decrement, 0) / size
        met = relative <= _EXACT
        if steps:
            ratio = np.maximum(
                self._largest_ratio(batch, total + noise), _UNSEEN_RATIO * doubt / steps**2
            )
            estimate = doubt * np.maximum(ratio, 0.5) * relative
            if steps >= _LONG_RUN:
                estimate = np.maximum(estimate, 2 * self._recent_gain(batch, total + noise) / size)
            met |= (estimate if gap is None else np.maximum(estimate, gap / size)) <= tolerance
        hopeless = total < self.stopping.hopeless
        met &= ~hopeless
        stops: Mask = was_running & (met | hopeless | (steps >= self.stopping.max_passes))
        stopped = batch[stops]
        self.running[stopped], self.converged[stopped] = False, met[stops]
        self.total[stopped], self.optimality[stopped] = total[stops], np.sqrt(relative[stops])
        return stops

    def _recent_gain(self, batch: Ints, total: Floats) -> Floats:
        """Over the last quarter of the steps. At a steady rate, less than that is left to gain."""
        gain: Floats = self.history[-1 - self.passes // 4][batch] - total
        return np.nan_to_num(gain)

    def _largest_ratio(self, batch: Ints, total: Floats) -> Floats:
        recent = slice(self.passes // 3, None, 1 + self.passes // _MEMORY)
        gained = np.array(self.history[recent])[:, batch] - total
        decrements = np.array(self._decrements[recent])[:, batch]
        known = decrements > 0
        ratio: Floats = np.divide(gained, decrements, np.zeros_like(gained), where=known).max(
            axis=0
        )
        return ratio

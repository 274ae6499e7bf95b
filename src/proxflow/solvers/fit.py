"""A fitted model, stored sparse."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints


@dataclass(frozen=True)
class Fit:
    """The model of one set of training rows at one lambda."""

    fold: int
    """Which training rows: an index into the design's fits."""
    strength: float
    """Lambda."""
    coordinates: Ints
    """Those with a non-zero, ascending, without the intercept."""
    theta: Floats
    """(coordinates, outputs), scaled."""
    intercept: Floats
    """(outputs,) the margin of a row at `Training.origin`."""
    history: Floats
    """The objective at the start, and after each step."""
    objective: float = np.nan
    train_loss: float = np.nan
    optimality: float = np.nan
    gap: float = np.nan
    """The duality gap, relative."""
    converged: bool = False
    """Whether `gap` is as small as was asked."""
    is_proof: bool = True
    """False while `gap` is only predicted, as `certificate` explains."""
    settled: bool = False
    """Whether the estimated distance from the optimum is as small as was asked."""
    unbounded: bool = False
    """Whether there is no optimum."""
    drift: float = 0.0
    """How far the dual point's gradient may be from the loss's, as in `Uncertainty`."""
    dual_squares: float = 0.0
    """At most the mean square of the dual point."""
    smoothing: float = 1.0
    """The width over which a loss's corner is rounded."""

    @property
    def nonzeros(self) -> int:
        return int(np.count_nonzero(self.theta))

    @property
    def steps(self) -> int:
        return max(len(self.history) - 1, 0)

    @property
    def is_done(self) -> bool:
        return self.unbounded or (self.converged and self.settled)

    def restarted(self) -> Self:
        """The same point, as the start for another subproblem."""
        return replace(
            self, history=self.history[:0], converged=False, settled=False, unbounded=False
        )


def side_by_side(fits: Sequence[Fit], coordinates: Ints, dtype: type) -> Floats:
    """On `coordinates`, which hold all their non-zeros. The intercepts are left at 0."""
    place = np.zeros(coordinates[-1] + 1, np.int64)
    place[coordinates] = np.arange(len(coordinates))
    theta: Floats = np.zeros((len(coordinates), len(fits), len(fits[0].intercept)), dtype)
    for model, fit in enumerate(fits):
        theta[:, model][place[fit.coordinates]] = fit.theta
    return theta.reshape(len(coordinates), -1)


def support(fits: Sequence[Fit], features: int) -> Ints:
    """The intercept, and every coordinate that one of the models uses."""
    used = np.zeros(features + 1, np.bool_)
    used[0] = True
    for fit in fits:
        used[fit.coordinates] = True
    return np.flatnonzero(used)

"""Fitted models, stored sparse, and the cache that keeps one entry for each lambda."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeVar

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.errors import DamagedStoreError

T = TypeVar("T")


@dataclass(frozen=True)
class Fit:
    """One model: a fit (a fold, or the full data) at one lambda."""

    fit: int
    rows: Ints
    """The coefficient rows with a non-zero, ascending, without the intercept."""
    theta: Floats
    """(rows, outputs), scaled."""
    intercept: Floats
    """(outputs,) the margin of the fit's mean row."""
    history: Floats
    """The objective at the start, and after each pass."""
    objective: float = np.nan
    train_loss: float = np.nan
    optimality: float = np.nan
    converged: bool = False
    unbounded: bool = False
    smoothing: float = 1.0
    """Where the rounding of a hinge has got to."""

    @property
    def nonzeros(self) -> int:
        return int(np.count_nonzero(self.theta))

    def restarted(self) -> Self:
        """The same point, as the start of another descent."""
        return replace(self, history=self.history[:0], converged=False, unbounded=False)


@dataclass(frozen=True)
class Step:
    """One lambda of a path, with a model for each fit."""

    penalty: float
    fits: tuple[Fit, ...]
    validation_loss: Floats | None = None


def coefficients(fits: Sequence[Fit], rows: Ints, centre: float, dtype: type) -> Floats:
    """The models side by side, on `rows`, which hold all their non-zeros."""
    outputs = len(fits[0].intercept)
    place = np.zeros(rows[-1] + 1, np.int64)
    place[rows] = np.arange(len(rows))
    theta: Floats = np.zeros((len(rows), len(fits), outputs), dtype)
    theta[0] = np.array([fit.intercept for fit in fits]) - centre
    for model, fit in enumerate(fits):
        theta[:, model][place[fit.rows]] = fit.theta
    return theta.reshape(len(rows), -1)


def support(fits: Sequence[Fit], features: int) -> Ints:
    """The intercept's row, and every row that one of the models uses."""
    used = np.zeros(features + 1, np.bool_)
    used[0] = True
    for fit in fits:
        used[fit.rows] = True
    return np.flatnonzero(used)


def step_name(penalty: float, relaxed: bool) -> str:
    """Twelve digits, so that the same lambda reached by other arithmetic finds its entry."""
    return f"{'relaxed' if relaxed else 'lambda'}-{penalty:.11e}"


class FitCache:
    """Records in a folder. A damaged one counts as absent, and is computed again."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, name: str, kind: type[T]) -> T | None:
        from proxflow.data.store import load_record

        try:
            return load_record(self.folder, name, kind)
        except DamagedStoreError:
            return None

    def put(self, name: str, record: T) -> T:
        """Returns the stored copy, whose arrays are mapped from disk and so cost no memory."""
        from proxflow.data.store import load_record, save_record

        save_record(self.folder, name, record)
        return load_record(self.folder, name, type(record))

    def lambdas(self) -> list[float]:
        names = (
            path.name.removesuffix(".record.zarr")
            for path in self.folder.glob("lambda-*.record.zarr")
        )
        return [float(name.removeprefix("lambda-")) for name in names]

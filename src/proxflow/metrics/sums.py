"""Metrics that follow from weighted sums over rows. Results are (models, folds)."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from proxflow.arrays import Floats
from proxflow.metrics.scores import Scored, Task

_TILE_VALUES = 1 << 15
"""Margins taken at a time, so that NumPy's temporaries stay in the cache."""


def ratio(top: Floats, bottom: Floats) -> Floats:
    """NaN where there is nothing to divide by."""
    with np.errstate(invalid="ignore"):
        return top / np.where(bottom > 0, bottom, np.nan)


class Sums(ABC):
    """Named sums for each fold and model."""

    names: tuple[str, ...]

    def __init__(self, task: Task, folds: int, models: int) -> None:
        self.task = task
        self.weight = np.zeros(folds)
        self.sums = {name: np.zeros((folds, models, *self.shape)) for name in self.names}

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one sum, for one fold and model."""
        return ()

    @abstractmethod
    def terms(self, block: Scored, weight: Floats) -> dict[str, Floats]:
        """Each sum over one block, (models, ...)."""

    @abstractmethod
    def metrics(self) -> dict[str, Floats]: ...

    def add(self, block: Scored, random: np.random.Generator) -> None:
        weight = block.row_weights
        self.weight[block.fold] += weight.sum()
        step = max(128, _TILE_VALUES // block.margins[0].size)
        for start in range(0, len(weight), step):
            rows = slice(start, start + step)
            tile = Scored(block.fold, block.margins[rows], block.y[rows], None)
            for name, term in self.terms(tile, weight[rows]).items():
                self.sums[name][block.fold] += term

    def joined(self, other: Self) -> Self:
        both = copy(self)
        both.weight = self.weight + other.weight
        both.sums = {name: sums + other.sums[name] for name, sums in self.sums.items()}
        return both

    def mean(self, name: str) -> Floats:
        return ratio(self.sums[name].T, self.weight)


class LossSums(Sums):
    names = ("loss", "saturated")

    def terms(self, block: Scored, weight: Floats) -> dict[str, Floats]:
        family = self.task.family
        y = family.coded(block.y, self.task.positive)
        loss = family.total_loss(y, block.margins, weight)
        return {"loss": loss, "saturated": weight @ family.saturated(y)}

    def metrics(self) -> dict[str, Floats]:
        loss = self.mean("loss")
        # Wherever a loss gives probabilities, it is their log loss.
        aliases = dict.fromkeys(("loss", "log_loss", "pinball"), loss)
        return aliases | {"deviance": 2 * (loss - self.mean("saturated"))}


class ErrorSums(Sums):
    """Errors of a regression, on the scale of the target."""

    names = ("squared", "absolute")

    def __init__(self, task: Task, folds: int, models: int) -> None:
        super().__init__(task, folds, models)
        self.targets = [TargetSpread()] * folds

    def terms(self, block: Scored, weight: Floats) -> dict[str, Floats]:
        y = np.asarray(block.y, np.float64)[:, None]
        errors = y - self.task.expect(block.margins)
        terms: dict[str, Floats] = {}
        with np.errstate(over="ignore"):
            terms["absolute"] = weight @ np.abs(errors, out=errors)
            terms["squared"] = weight @ np.square(errors, out=errors)
        return terms

    def add(self, block: Scored, random: np.random.Generator) -> None:
        super().add(block, random)
        self.targets[block.fold] += TargetSpread.of(
            np.asarray(block.y, np.float64), block.row_weights
        )

    def joined(self, other: Self) -> Self:
        both = super().joined(other)
        both.targets = [a + b for a, b in zip(self.targets, other.targets, strict=True)]
        return both

    def metrics(self) -> dict[str, Floats]:
        squares = np.array([target.squares for target in self.targets])
        return {
            "mse": self.mean("squared"),
            "rmse": np.sqrt(self.mean("squared")),
            "mae": self.mean("absolute"),
            "r2": 1 - ratio(self.sums["squared"].T, squares),
        }


@dataclass(frozen=True)
class TargetSpread:
    """Squares about the mean, kept apart from it so that a huge mean costs no digits."""

    weight: float = 0.0
    mean: float = 0.0
    squares: float = 0.0

    @classmethod
    def of(cls, values: Floats, weight: Floats) -> "TargetSpread":
        if not (total := float(weight.sum())):
            return cls()
        # Measured from one of the values, a constant has no spread at all.
        origin = values[weight.argmax()]
        mean = float(origin + weight @ (values - origin) / total)
        return cls(total, mean, float(weight @ (values - mean) ** 2))

    def __add__(self, other: "TargetSpread") -> "TargetSpread":
        if not (total := self.weight + other.weight):
            return self
        step, share = other.mean - self.mean, other.weight / total
        between = step**2 * self.weight * share
        return TargetSpread(total, self.mean + step * share, self.squares + other.squares + between)

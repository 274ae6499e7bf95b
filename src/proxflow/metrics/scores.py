"""What metrics are computed from."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.executor import Piece
from proxflow.families import Family, family_named


@dataclass(frozen=True)
class Task:
    """The kind of prediction, which decides the metrics that apply."""

    loss: str
    """The resolved name; never `auto`."""
    classes: tuple[str, ...] = ()
    """Sorted; empty for regression."""
    positive: int = 1
    """With two classes and one output, the index of the class that a high margin stands for."""
    threshold: float = 0.5
    shape: float | None = None
    """The value of the family's parameter, if it has one and that is known."""

    @property
    def family(self) -> Family:
        return family_named(self.loss, self.shape)

    @property
    def parameters(self) -> dict[str, float]:
        key = self.family.parameter
        return {key: self.family.shape} if key else {}

    @property
    def binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def gives_probabilities(self) -> bool:
        return self.family.gives_probabilities

    @property
    def cut(self) -> float:
        """The score above which a row is called positive: the log-odds of the threshold."""
        return math.log(self.threshold / (1 - self.threshold))

    def score(self, margins: Floats) -> Floats:
        """With two classes, the evidence for the positive one: (..., outputs) -> (...)."""
        if margins.shape[-1] == 1:
            return margins[..., 0]
        return margins[..., self.positive] - margins[..., 1 - self.positive]

    def decide(self, margins: Floats) -> Ints:
        """The index of the predicted class: (..., outputs) -> (...)."""
        if self.binary:
            return np.where(self.score(margins) > self.cut, self.positive, 1 - self.positive)
        return np.asarray(margins.argmax(axis=-1))

    def expect(self, margins: Floats) -> Floats:
        """The predicted value of a regression: (..., 1) -> (...)."""
        return self.family.link.mean(margins[..., 0])


@dataclass(frozen=True)
class Scored:
    """A block of rows with the margins that several models give them."""

    fold: int
    margins: Floats
    """(rows, models, outputs), offsets included. Only the multinomial has several outputs."""
    y: Floats | Ints
    """The value, or the index into the task's classes."""
    weight: Floats | None
    offset: Floats | None = None
    """(rows,) which the margins include."""

    @property
    def row_weights(self) -> Floats:
        """float64 (rows,), with ones standing in for no weights."""
        return np.ones(len(self.y)) if self.weight is None else np.asarray(self.weight, np.float64)


@dataclass(frozen=True)
class ScoreSource:
    """Scored rows that can be read any number of times, a piece at a time, on any worker."""

    pieces: Sequence[Piece]
    read: Callable[[Any], Iterable[Scored]]
    """The blocks of one piece. Picklable. Blocks of thousands of rows are the cheapest."""

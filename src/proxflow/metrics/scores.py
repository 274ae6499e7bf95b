"""What metrics are computed from."""

from dataclasses import dataclass

from proxflow.arrays import Floats, Ints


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


@dataclass(frozen=True)
class Scored:
    """A block of rows with the margins that several models give them."""

    fold: int
    margins: Floats
    """(rows, models, outputs), offsets included. Only the multinomial has several outputs."""
    y: Floats | Ints
    """The value, or the index into the task's classes."""
    weight: Floats | None

"""How a regression's margin gives its expected value."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats


@dataclass(frozen=True)
class Link:
    margin: Callable[[Floats], Floats]
    """Of an expected value."""
    mean: Callable[[Floats], Floats]
    """The inverse."""
    multiplies: bool
    """Whether terms of the margin multiply the mean, so that an exposure is an offset."""


def _exp(margins: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp(margins)


IDENTITY = Link(np.asarray, np.asarray, multiplies=False)
LOG = Link(np.log, _exp, multiplies=True)

"""Levels: their order, and each row's place in it."""

from collections.abc import Sequence
from math import isnan

import numpy as np

from proxflow.arrays import Ints
from proxflow.data.table import Coded


def sorted_levels(levels: Sequence[str]) -> list[str]:
    """By value if they are all numbers, else as text."""
    by_text = sorted(levels)
    try:
        return by_text if any(isnan(float(x)) for x in by_text) else sorted(by_text, key=float)
    except ValueError:
        return by_text


def level_indices(column: Coded, names: Sequence[str]) -> Ints:
    """Each row's index in a short list of names, or -1."""
    index = {name: i for i, name in enumerate(names)}
    lookup = [index.get(level, -1) for level in column.levels.to_list()]
    return np.array(lookup, np.int32)[column.codes]

"""Weighted moments that can be merged: arrays whose last axis is laid out as the kernels say."""

from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats, Mask
from proxflow.kernels.moments import HIGH, LOW, MEAN, SQUARES, WEIGHT, add_moments

MOMENT_BYTES = 6 * 8


@dataclass(frozen=True)
class Spread:
    """Of some features on each fit's training rows: (features, fits)."""

    mean: Floats
    variance: Floats
    """Exactly 0 for a constant."""
    extent: Floats
    """The largest value less the smallest."""


def no_moments(*shape: int) -> Floats:
    moments = np.zeros((*shape, 6))
    moments[..., LOW], moments[..., HIGH] = np.inf, -np.inf
    return moments


def merge_moments(first: Floats, second: Floats) -> Floats:
    merged = first.copy()
    add_moments(second.reshape(-1, 6), merged.reshape(-1, 6))
    return merged


def by_fit(moments: Floats, trains: Mask) -> Floats:
    """(fits, features, 6) from (parts, features, 6)."""
    fits = no_moments(trains.shape[1], moments.shape[1])
    for part, fit in np.argwhere(trains):
        add_moments(moments[part], fits[fit])
    return fits


def spread_of(moments: Floats) -> Spread:
    """From (fits, features, 6)."""
    m = moments.T
    extent = m[HIGH] - m[LOW]
    variance = np.where(extent == 0, 0, np.maximum(m[SQUARES], 0) / m[WEIGHT])
    return Spread(m[MEAN], variance, extent)

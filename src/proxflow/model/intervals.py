"""Conformal prediction intervals, from the errors of out-of-fold predictions.

An error is the actual value less the prediction, or under a log link their ratio, which keeps an
interval from going below 0. Errors often grow with the prediction, so each band of predictions has
its own (Mondrian conformal prediction).
"""

import math
from copy import copy
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from proxflow.arrays import Floats
from proxflow.data.executor import Executor
from proxflow.errors import ProxflowError
from proxflow.families import Link
from proxflow.features.record import are_finite
from proxflow.metrics.sample import Lots, Sample
from proxflow.metrics.scores import Scored, ScoreSource
from proxflow.metrics.tally import tally

_SAMPLE_ROWS = 40_000
"""Sampling then moves the coverage of a 90% interval by about 0.15 points."""
_MOST_BANDS = 10
_QUANTILES = 999
"""Also the least number of rows in a band, where there are several bands."""
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Errors:
    cuts: Floats
    """The margins at which the bands after the first begin."""
    quantiles: Floats
    """(bands, m), rising. A new error is equally likely to fall in each of their m + 1 gaps."""

    def interval(self, link: Link, margins: Floats, level: float) -> Floats:
        """(rows, 2), low and high, for (rows,) margins."""
        errors = self._limits(level)[self.cuts.searchsorted(margins, "right")]
        means = link.mean(margins)[:, None]
        limits: Floats = means * errors if link.multiplies else means + errors
        return limits

    def is_sound(self) -> bool:
        bands, each = self.cuts.size + 1, self.quantiles.shape[-1]
        finite = are_finite(self.cuts, bands - 1) and are_finite(self.quantiles, bands, each)
        return finite and each > 0 and bool((np.diff(self.quantiles) >= 0).all())

    def _limits(self, level: float) -> Floats:
        """(bands, 2). The tails are equal, unless ties such as counts of 0 leave the lower one
        short. The upper one then has the rest."""
        if not 0 < level < 1:
            raise ProxflowError(f"An interval's level is between 0 and 1, not {level}.")
        gaps = self.quantiles.shape[1] + 1
        inside = math.ceil(level * gaps - _ROUNDING)
        if (tail := (gaps - inside) // 2) < 1:
            raise ProxflowError(
                f"The model keeps {gaps - 1:,} out-of-fold errors, which bound intervals up to the "
                f"level {max(gaps - 2, 0) * 1000 // gaps / 1000:g}.\nChoose a lower level."
            )
        low = self.quantiles[:, tail - 1]
        below = np.count_nonzero(self.quantiles < low[:, None], axis=1)
        return np.column_stack([low, self.quantiles[np.arange(len(low)), below + inside]])


def measure_errors(link: Link, source: ScoreSource, executor: Executor) -> Errors | None:
    """One pass over a source that holds one model's out-of-fold margins. None if it is empty."""
    rows = tally("errors", source, executor, _Sampled).sample.values()
    margins, actual, weights = rows[np.argsort(rows[:, 0], kind="stable")].T
    with np.errstate(all="ignore"):
        means = link.mean(margins)
        errors = actual / means if link.multiplies else actual - means
    known = np.isfinite(errors) & np.isfinite(margins)
    if not known.any():
        return None
    margins, errors, weights = margins[known], errors[known], weights[known] / weights[known].max()
    cuts = _cuts(margins, weights)
    bands = [slice(*ends) for ends in pairwise([0, *margins.searchsorted(cuts), len(margins)])]
    count = min(_QUANTILES, *(_effective_rows(weights[band]) for band in bands))
    shares = (np.arange(count) + 0.5) / count
    quantiles = [_quantiles(errors[band], weights[band], shares) for band in bands]
    return Errors(cuts, np.array(quantiles))


def _cuts(margins: Floats, weights: Floats) -> Floats:
    """For rising margins: bands of about equal weight, joined where they have too few rows."""
    bands = min(_effective_rows(weights) // (_QUANTILES + 1), _MOST_BANDS)
    cuts, start = [], 0
    for cut in _quantiles(margins, weights, np.arange(1, bands) / max(bands, 1)):
        stop = int(margins.searchsorted(cut))
        if min(_effective_rows(weights[start:stop]), _effective_rows(weights[stop:])) >= _QUANTILES:
            cuts.append(cut)
            start = stop
    return np.array(cuts, np.float64)


def _quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    found: Floats = np.quantile(values, shares, weights=weights, method="inverted_cdf")
    return found


def _effective_rows(weights: Floats) -> int:
    """How many rows of equal weight would give as sure a mean."""
    return round(weights.sum() ** 2 / (weights @ weights)) if len(weights) else 0


class _Sampled:
    """Margin, actual value and weight, of rows that are drawn with equal chances."""

    def __init__(self) -> None:
        self.sample = Sample(_SAMPLE_ROWS, 3)

    def add(self, block: Scored, random: np.random.Generator) -> None:
        rows = np.column_stack([block.margins[:, 0, 0], block.y, block.row_weights]).astype(float)
        self.sample.add(rows, np.flatnonzero(rows[:, 2]), Lots.drawn(np.ones(len(rows)), random))

    def joined(self, other: Self) -> Self:
        both = copy(self)
        both.sample = self.sample.joined(other.sample)
        return both

"""Quantile bin edges, from a sample of rows that does not depend on the chunks."""

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.split.ranks import random_keys, ranks_within

_MAX_SAMPLE_ROWS = 200_000
_MIN_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 2**22


def sample_of(rows: Ints, earlier: int, total: int, columns: int) -> Ints:
    """Those of a chunk's `rows` that are in the sample, when `earlier` of `total` precede them."""
    size = np.clip(_SAMPLE_CELLS // max(columns, 1), _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS)
    one_stratum = np.zeros(len(rows), np.int32)
    ranks = ranks_within(one_stratum, np.array([earlier]), np.array([total]), random_keys(0, 1))
    return rows[np.flatnonzero(ranks < size)]


def bin_edges(sample: Floats, weight: Floats, bins: int) -> Floats:
    """(columns, bins - 1) from (columns, rows). Where ties merge bins, infinity pads the end."""
    edges = np.full((len(sample), bins - 1), np.inf)
    for column, out in zip(sample, edges, strict=True):
        order = np.argsort(column)[: np.count_nonzero(~np.isnan(column))]
        if len(order):
            found = _quantiles(column[order], np.cumsum(weight[order]), bins)
            out[: len(found)] = found
    return edges


def _quantiles(values: Floats, cumulative: Floats, bins: int) -> Floats:
    """The inverse of the distribution function, averaged where it jumps."""
    goals = cumulative[-1] * np.arange(1, bins) / bins
    below, above = (values[np.searchsorted(cumulative, goals, side)] for side in ("left", "right"))
    # An edge at the minimum would part nothing, and lose a column that is mostly zeros.
    second = np.searchsorted(values, values[0], "right")
    if second == len(values):
        return values[:0]
    edges = below + (above - below) / 2
    return np.unique(np.where(edges > values[0], edges, values[second]))

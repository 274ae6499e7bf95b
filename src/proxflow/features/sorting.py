"""Sorting and counting integers, several times faster than NumPy's general functions."""

import numpy as np

from proxflow.arrays import Ints


def sort_with_order(values: Ints) -> tuple[Ints, Ints]:
    """The sorted values and their stable argsort, for values from 0 up to 2^32."""
    pairs = values.astype(np.int64)
    pairs <<= 31
    pairs |= np.arange(len(pairs), dtype=np.int32)
    pairs.sort()
    return pairs >> 31, pairs & 2**31 - 1


def run_starts(values: Ints) -> Ints:
    """Where each run of equal values begins."""
    is_new = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=is_new[1:])
    return np.flatnonzero(is_new)


def distinct(values: Ints) -> Ints:
    """In order."""
    values = np.sort(values)
    return values[run_starts(values)]


def occurrences(values: Ints) -> tuple[Ints, Ints]:
    """The distinct values in order, -1 aside, and how often each occurs."""
    if values.max(initial=0) < len(values):
        counts = np.bincount(values + 1)[1:]
        found = np.flatnonzero(counts > 0)
        return found, counts[found]
    values = np.sort(values)
    values = values[values.searchsorted(values.dtype.type(0)) :]
    starts = run_starts(values)
    return values[starts], np.diff(starts, append=len(values))

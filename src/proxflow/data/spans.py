"""Runs of bytes or of sparse entries, given by where they start and stop."""

from collections.abc import Iterable

import numpy as np

from proxflow.arrays import Array, Ints
from proxflow.data.table import Strings
from proxflow.kernels.hashing import PADDING, hash_spans


def starts_of(lengths: Ints) -> Ints:
    """Where spans of these lengths start when laid end to end, and where the last one stops."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def positions(starts: Ints, stops: Ints) -> Ints:
    """Every position in every span, in order."""
    packed = starts_of(stops - starts)
    return np.repeat(starts - packed[:-1], stops - starts) + np.arange(packed[-1])


def gather(data: Array, starts: Ints, stops: Ints) -> Strings:
    return Strings(data[positions(starts, stops)], starts_of(stops - starts))


def join_bytes(items: Iterable[bytes]) -> Strings:
    items = list(items)
    lengths = np.fromiter(map(len, items), np.int64, len(items))
    return Strings(np.frombuffer(b"".join(items), np.uint8), starts_of(lengths))


def murmur(strings: Strings, seed: int) -> Ints:
    """The signed 32-bit MurmurHash3 of each string, as int64."""
    padded = np.concatenate([strings.data, np.zeros(PADDING, np.uint8)])
    offsets = strings.offsets.copy()
    hashes = np.empty(len(offsets) - 1, np.int64)
    hash_spans(padded, offsets[:-1], offsets[1:], seed, hashes)
    return hashes

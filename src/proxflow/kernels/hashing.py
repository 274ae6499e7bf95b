"""Hash spans of bytes, and count or look up the hashes.

Indices are unsigned in the inner loops, which spares numba's test for negative ones.
"""

import numpy as np

from proxflow.arrays import Array, Floats, Ints
from proxflow.kernels.jit import inlined, kernel

PADDING = 4
"""Bytes that `hash_spans` may read past the end of a span."""

_BATCH = 512
_u32 = np.uint32
_u64 = np.uint64


@inlined
def _rotate(x: np.uint32, bits: int) -> np.uint32:
    return _u32(x << _u32(bits) | x >> _u32(32 - bits))


@inlined
def _word_at(data: Array, at: np.uint64) -> np.uint32:
    low = _u32(data[at]) | _u32(data[at + _u64(1)]) << _u32(8)
    return _u32(low | _u32(data[at + _u64(2)]) << _u32(16) | _u32(data[at + _u64(3)]) << _u32(24))


@inlined
def _scramble(word: np.uint32) -> np.uint32:
    return _u32(_rotate(_u32(word * _u32(0xCC9E2D51)), 15) * _u32(0x1B873593))


@inlined
def _absorb(state: np.uint32, word: np.uint32) -> np.uint32:
    return _u32(_rotate(_u32(state ^ _scramble(word)), 13) * _u32(5) + _u32(0xE6546B64))


@inlined
def _avalanche(state: np.uint32) -> np.int32:
    state = _u32((state ^ state >> _u32(16)) * _u32(0x85EBCA6B))
    state = _u32((state ^ state >> _u32(13)) * _u32(0xC2B2AE35))
    return np.int32(state ^ state >> _u32(16))


@kernel
def hash_spans(data: Array, starts: Ints, stops: Ints, seed: int, hashes: Ints) -> None:
    """The signed 32-bit MurmurHash3 of each `data[starts[i]:stops[i]]`."""
    for i in range(len(starts)):
        length = stops[i] - starts[i]
        at = _u64(starts[i])
        state = _u32(seed)
        for _ in range(length >> 2):
            state = _absorb(state, _word_at(data, at))
            at += _u64(4)
        tail = _u32(_word_at(data, at) & _u32((1 << 8 * (length & 3)) - 1))
        hashes[i] = _avalanche(_u32(state ^ _scramble(tail) ^ _u32(length)))


@kernel
def hash_pairs(first: Ints, second: Ints, hashes: Ints) -> None:
    """The signed 32-bit MurmurHash3 of the four bytes of `second`, with `first` as the seed."""
    for i in range(len(hashes)):
        hashes[i] = _avalanche(_u32(_absorb(_u32(first[i]), _u32(second[i])) ^ _u32(4)))


@kernel
def find_keys(hashes: Ints, bits: int, shift: int, starts: Ints, keys: Ints, places: Ints) -> None:
    """The place of each abs(hash) mod 2^bits in the sorted `keys`, or -1.

    `keys` ends with an extra one, above all others. Those with `key >> shift == b` begin at
    `starts[b]`. The first two loops have no branch, so their cache misses overlap.
    """
    mask = (1 << bits) - 1
    for begin in range(0, len(hashes), _BATCH):
        batch, found = hashes[begin : begin + _BATCH], places[begin : begin + _BATCH]
        for i in range(len(batch)):
            found[i] = starts[_u64((abs(batch[i]) & mask) >> shift)]
        for i in range(len(batch)):
            found[i] += keys[_u64(found[i])] < abs(batch[i]) & mask
        for i in range(len(batch)):
            key, k = abs(batch[i]) & mask, found[i]
            while keys[_u64(k)] < key:
                k += 1
            found[i] = k if keys[_u64(k)] == key else -1


@kernel
def count_repeats(starts: Ints, columns: Ints, counts: Floats, table: Ints) -> None:
    """Rewrite sparse rows in place with each column once, and negative columns left out.

    `table` is a hash table of positions, filled with -1. Its length is a power of two, well above
    any row's distinct columns. Positions in earlier rows count as free, so it is never cleared.
    """
    mask = _u64(len(table) - 1)
    kept = 0
    begin = 0
    for row in range(len(starts) - 1):
        first = kept
        for k in range(begin, starts[row + 1]):
            column = columns[_u64(k)]
            if column < 0:
                continue
            slot = (_u64(column) * _u64(0x9E3779B97F4A7C15) >> _u64(32)) & mask
            while table[slot] >= first and columns[_u64(table[slot])] != column:
                slot = (slot + _u64(1)) & mask
            if table[slot] >= first:
                counts[_u64(table[slot])] += 1
            else:
                table[slot] = kept
                columns[_u64(kept)] = column
                counts[_u64(kept)] = 1
                kept += 1
        begin = starts[row + 1]
        starts[row + 1] = kept


@kernel
def count_distinct(hashes: Ints, table: Ints, firsts: Ints, counts: Ints) -> int:
    """Note each value's first place and its count, and return how many values there are.

    `table` is as for `count_repeats`, and `counts` starts at zero.
    """
    mask = _u64(len(table) - 1)
    found = 0
    for at in range(len(hashes)):
        slot = _u64(hashes[at]) & mask
        while table[slot] >= 0 and hashes[_u64(firsts[_u64(table[slot])])] != hashes[at]:
            slot = (slot + _u64(1)) & mask
        if table[slot] < 0:
            table[slot], firsts[found] = found, at
            found += 1
        counts[_u64(table[slot])] += 1
    return found

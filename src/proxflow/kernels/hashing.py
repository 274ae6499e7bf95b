"""Bytes to sparse rows in three steps: find terms, hash them, count them.

Indices are unsigned in the inner loops, which spares numba's test for negative ones.
"""

import numpy as np

from proxflow.arrays import Array, Floats, Ints, Mask
from proxflow.kernels.jit import inlined, kernel

PADDING = 4
"""Bytes that `hash_spans` may read past the end of a span."""

_SPACE = 32
_u32 = np.uint32
_u64 = np.uint64


@inlined
def _character_bytes(lead: int) -> int:
    return 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)


@inlined
def _blank_gaps(text: Array, is_word: Mask) -> None:
    """Overwrite with zeros each character beyond ASCII that is no word character."""
    for at in range(len(text)):
        if text[at] >= 0xC0:
            stop = min(at + _character_bytes(text[at]), len(text))
            point = text[at] & 0x7F >> stop - at
            for i in range(at + 1, stop):
                point = point << 6 | text[i] & 0x3F
            if point >= len(is_word) or not is_word[point]:
                for i in range(at, stop):
                    text[i] = 0


@kernel
def find_terms(
    data: Array,
    starts: Ints,
    stops: Ints,
    folded: Array,
    is_word: Mask,
    ngrams: int,
    text: Array,
    edges: Ints,
    term_starts: Ints,
    term_stops: Ints,
    row_starts: Ints,
) -> None:
    """Copy the UTF-8 documents `data[starts[i]:stops[i]]` to `text`, and mark their terms there.

    A word is a run of two or more word characters. A term is up to `ngrams` words in a row,
    joined by spaces. `folded` maps a byte to its lower case, or to 0 for ASCII outside words;
    `is_word` covers the other code points. `edges` is scratch space, longer than any document.
    """
    written = 0
    terms = 0
    for row in range(len(starts)):
        source = data[starts[row] : stops[row]]
        copy = text[written : written + len(source)]
        bits = 0
        for i in range(len(source)):
            copy[i] = folded[source[i]]
            bits |= source[i]
        if bits >= 0x80:
            _blank_gaps(copy, is_word)

        # Noting every change between word and gap without a branch is what makes this fast.
        changes = _u64(0)
        inside = False
        for i in range(len(copy)):
            edges[changes] = written + i
            changes += _u64((copy[i] != 0) != inside)
            inside = copy[i] != 0
        written += len(copy)
        edges[changes] = written
        changes += _u64(inside)

        first = terms
        for k in range(np.int64(changes) // 2):
            start, end = edges[2 * k], edges[2 * k + 1]
            term_starts[terms], term_stops[terms] = start, end
            terms += end - start > _character_bytes(text[start])
        last = terms

        if ngrams > 1:
            # Close the gaps, so that a run of words is a span too.
            for k in range(first + 1, last):
                end = term_stops[k - 1] + 1
                text[end - 1] = _SPACE
                start = end
                for i in range(term_starts[k], term_stops[k]):
                    text[end] = text[i]
                    end += 1
                term_starts[k], term_stops[k] = start, end
            for further in range(1, ngrams):
                for k in range(first, last - further):
                    term_starts[terms], term_stops[terms] = term_starts[k], term_stops[k + further]
                    terms += 1
        row_starts[row + 1] = terms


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


@kernel
def hash_spans(data: Array, starts: Ints, stops: Ints, seed: int, hashes: Ints) -> None:
    """The signed 32-bit MurmurHash3 of each `data[starts[i]:stops[i]]`."""
    for i in range(len(starts)):
        length = stops[i] - starts[i]
        at = _u64(starts[i])
        state = _u32(seed)
        for _ in range(length >> 2):
            state = _rotate(_u32(state ^ _scramble(_word_at(data, at))), 13)
            state = _u32(state * _u32(5) + _u32(0xE6546B64))
            at += _u64(4)
        tail = _u32(_word_at(data, at) & _u32((1 << 8 * (length & 3)) - 1))
        state = _u32(state ^ _scramble(tail) ^ _u32(length))
        state = _u32((state ^ state >> _u32(16)) * _u32(0x85EBCA6B))
        state = _u32((state ^ state >> _u32(13)) * _u32(0xC2B2AE35))
        hashes[i] = np.int32(state ^ state >> _u32(16))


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

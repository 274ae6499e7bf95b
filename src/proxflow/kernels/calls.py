"""Genotype calls at two bits: 0, 1 or 2 copies of an allele, or `MISSING`.

`words` is (variants, words) of uint32, and holds person i of a variant in bits 2 (i % 16) and up of
word i // 16. `people` are uint32 indices of that kind.
"""

import numpy as np

from proxflow.arrays import Array, Floats, Ints
from proxflow.kernels.jit import inlined, kernel

MISSING = 3
_PER_WORD = 16


def no_calls(variants: int, people: int) -> Array:
    """Words in which every call is missing."""
    return np.full((variants, -(-people // _PER_WORD)), 2**32 - 1, np.uint32)


@inlined
def _call(row: Array, person: int) -> int:
    at = np.uint64(person)
    code: int = (row[at >> np.uint64(4)] >> ((at & np.uint64(15)) << np.uint64(1))) & np.uint64(3)
    return code


@kernel
def pack_calls(counts: Array, flipped: Array, variants: Ints, words: Array) -> None:
    """Row j of int8 `counts`, negative where missing, becomes row `variants[j]` of `words`.

    Where `flipped[j]`, the other allele is counted.
    """
    for j in range(len(counts)):
        row, is_flipped = counts[j], flipped[j]
        for w in range(words.shape[1]):
            word, first = 0, w * _PER_WORD
            for i in range(min(_PER_WORD, len(row) - first)):
                count = row[np.uint64(first + i)]
                word |= (MISSING if count < 0 else 2 - count if is_flipped else count) << 2 * i
            words[variants[j], w] = word


@kernel
def take_calls(words: Array, people: Ints, out: Array) -> None:
    """The same variants, of these people only."""
    for j in range(len(words)):
        row = words[j]
        out[j] = 0
        for i in range(len(people)):
            out[j, i >> 4] |= np.int64(_call(row, people[i])) << 2 * (i & 15)


@inlined
def _transpose(squares: Array) -> None:
    """Each column of (16, columns) words is a square of calls. Mirror it, block by block."""
    for half, mask in ((8, 0x0000FFFF), (4, 0x00FF00FF), (2, 0x0F0F0F0F), (1, 0x33333333)):
        bits, low = np.uint32(2 * half & 31), np.uint32(mask)
        for k in range(_PER_WORD):
            if not k & half:
                upper, lower = squares[k], squares[k + half]
                for w in range(len(upper)):
                    moved = np.uint32((np.uint32(upper[w] >> bits) ^ lower[w]) & low)
                    upper[w] ^= np.uint32(moved << bits)
                    lower[w] ^= moved


@kernel
def decode_calls(
    words: Array, variants: Ints, people: Ints, fill: Floats, centres: Floats, out: Floats
) -> None:
    """out[j, i] = the count of variants[j] in people[i], or else fill[j], less centres[j].

    Picking people is the one step that does not vectorize. So 16 variants at a time are transposed
    into a word for each person, and share it.
    """
    if not len(people):
        return
    first = people.min() // _PER_WORD
    width = people.max() // _PER_WORD + 1 - first
    squares, values = np.zeros((_PER_WORD, width), np.uint32), np.empty(4, out.dtype)
    places = (people % _PER_WORD * width + people // _PER_WORD - first).astype(np.uint32)
    by_person, picked = squares.reshape(-1), np.empty(len(people), np.uint32)
    for start in range(0, len(variants), _PER_WORD):
        some = range(start, min(start + _PER_WORD, len(variants)))
        for j in some:
            source, copy = words[variants[j], first:], squares[j - start]
            for w in range(width):
                copy[w] = source[w]
        _transpose(squares)
        for i in range(len(people)):
            picked[i] = by_person[places[i]]
        for j in some:
            for count in range(len(values)):
                values[count] = (fill[j] if count == MISSING else count) - centres[j]
            _expand(picked, np.uint32(1 << 2 * (j - start)), values, out[j])


@inlined
def _expand(picked: Array, low_bit: np.uint32, values: Floats, out: Floats) -> None:
    """out[i] = values[the call at `low_bit` of picked[i]], by choices that vectorize."""
    high_bit = np.uint32(low_bit << 1)
    none, one, two, missing = values[0], values[1], values[2], values[MISSING]
    for i in range(len(picked)):
        is_odd = picked[i] & low_bit != 0
        low, high = one if is_odd else none, missing if is_odd else two
        out[i] = high if picked[i] & high_bit else low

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


@kernel
def decode_calls(
    words: Array, variants: Ints, people: Ints, fill: Floats, centres: Floats, out: Floats
) -> None:
    """out[j, i] = the count of variants[j] in people[i], or else fill[j], less centres[j]."""
    values = np.empty(4, out.dtype)
    for j in range(len(variants)):
        row, decoded = words[variants[j]], out[j]
        for count in range(MISSING):
            values[count] = count - centres[j]
        values[MISSING] = fill[j] - centres[j]
        for i in range(len(people)):
            decoded[i] = values[_call(row, people[i])]

"""Documents to hashed counts of words and word n-grams."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from proxflow.arrays import Array, Ints, Mask
from proxflow.data.spans import join_bytes, starts_of
from proxflow.data.table import Csr, Strings
from proxflow.features.levels import to_columns
from proxflow.features.sparse import counted, stack
from proxflow.kernels.hashing import PADDING, find_terms, hash_spans

_BATCH_BYTES = 2**19
"""Text is worked on in batches that stay in the processor's cache."""
_FOLDED = np.arange(256, dtype=np.uint8)
_FOLDED[:128] = [ord(c.lower()) if c.isalnum() or c == "_" else 0 for c in map(chr, range(128))]


@dataclass(frozen=True)
class Terms:
    """Term i of a batch of documents is `text[starts[i]:stops[i]]`, with hash `hashes[i]`."""

    text: Array
    starts: Ints
    stops: Ints
    hashes: Ints
    row_starts: Ints


def count_terms(documents: Strings, rows: Ints, ngrams: int, bits: int) -> Csr:
    """float32 counts in 2^bits columns, for the given documents in the given order."""
    batches = terms(documents, rows, ngrams)
    return stack([counted(batch.row_starts, to_columns(batch.hashes, bits)) for batch in batches])


def terms(documents: Strings, rows: Ints, ngrams: int) -> Iterator[Terms]:
    data, starts, stops, is_ascii = _lower_beyond_ascii(documents, rows)
    is_word = np.zeros(1, np.bool_) if is_ascii else _word_characters()
    batch = starts_of(stops - starts)[:-1] // _BATCH_BYTES
    for a, b in pairwise([0, *np.flatnonzero(np.diff(batch)) + 1, len(rows)]):
        yield _find(data, starts[a:b], stops[a:b], is_word, ngrams)


def _find(data: Array, starts: Ints, stops: Ints, is_word: Mask, ngrams: int) -> Terms:
    lengths = stops - starts
    size = int(lengths.sum())
    text = np.empty(size + PADDING, np.uint8)
    edges = np.empty(lengths.max(initial=0) + 2, np.int64)
    firsts, ends = np.empty((2, (size // 2 + 1) * ngrams), np.int64)
    row_starts = np.zeros(len(starts) + 1, np.int64)
    find_terms(data, starts, stops, _FOLDED, is_word, ngrams, text, edges, firsts, ends, row_starts)
    firsts, ends = firsts[: row_starts[-1]], ends[: row_starts[-1]]
    hashes = np.empty(len(firsts), np.int64)
    hash_spans(text, firsts, ends, 0, hashes)
    return Terms(text, firsts, ends, hashes, row_starts)


def _lower_beyond_ascii(documents: Strings, rows: Ints) -> tuple[Array, Ints, Ints, bool]:
    """Bytes, each document's span in them, and whether they are all ASCII.

    Unicode case depends on context and can change a string's length, so Python lowers the
    documents that need it, and their spans point to the copies.
    """
    first, last = (rows.min(), rows.max() + 1) if len(rows) else (0, 0)
    data = documents.data[documents.offsets[first] : documents.offsets[last]]
    offsets = documents.offsets[first : last + 1] - documents.offsets[first]
    highest, filled = np.zeros(last - first, np.uint8), np.diff(offsets) > 0
    highest[filled] = np.maximum.reduceat(data, offsets[:-1][filled])
    starts, stops = offsets[rows - first], offsets[rows - first + 1]
    foreign = np.flatnonzero(highest[rows - first] >= 0x80)
    if len(foreign):
        view = data.data
        spans = zip(starts[foreign].tolist(), stops[foreign].tolist(), strict=True)
        lowered = join_bytes(str(view[a:b], "utf-8").lower().encode() for a, b in spans)
        starts[foreign] = len(data) + lowered.offsets[:-1]
        stops[foreign] = len(data) + lowered.offsets[1:]
        data = np.concatenate([data, lowered.data])
    # Read-only and writable arrays would each get a compiled kernel of their own.
    data = data.view()
    data.flags.writeable = False
    return data, starts, stops, not len(foreign)


@cache
def _word_characters() -> Mask:
    r"""For each code point beyond ASCII, whether Python's `\w` matches it."""
    return np.strings.isalnum(np.arange(0x110000, dtype=np.uint32).view("U1"))

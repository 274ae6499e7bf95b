"""Documents to hashed tokens: words, runs of words, and runs of characters."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from proxflow.arrays import Array, Ints
from proxflow.data.spans import join_bytes, starts_of
from proxflow.data.table import Csr, Strings
from proxflow.features.characters import ascii_kinds, character_kinds
from proxflow.features.keys import to_keys
from proxflow.features.sparse import counted, stack
from proxflow.kernels.hashing import PADDING, hash_spans
from proxflow.kernels.tokens import find_capitals, find_tokens

_BATCH_BYTES = 2**19
"""Text is worked on in batches that stay in the processor's cache."""


@dataclass(frozen=True)
class Tokens:
    """Token i of a batch of documents is `text[starts[i]:stops[i]]`, with hash `hashes[i]`."""

    text: Array
    starts: Ints
    stops: Ints
    hashes: Ints
    row_starts: Ints


@dataclass(frozen=True)
class Tokenizer:
    ngrams: int = 1
    shortest_run: int = 0
    longest_run: int = 0
    """Of characters; 0 for no such runs."""
    any_script: bool = True
    """Marks stay in their words, and scripts without spaces give characters and pairs. Models of
    format 1 were trained without this."""

    @property
    def run_lengths(self) -> int:
        return self.longest_run - self.shortest_run + 1 if self.longest_run else 0

    def is_sound(self) -> bool:
        runs = self.longest_run == 0 or 1 <= self.shortest_run <= self.longest_run <= 8
        return runs and 1 <= self.ngrams <= 5

    def count(self, documents: Strings, rows: Ints, bits: int) -> Csr:
        """float32 counts in 2^bits columns, for the given documents in the given order."""
        batches = self.tokens(documents, rows)
        return stack([counted(each.row_starts, to_keys(each.hashes, bits)) for each in batches])

    def tokens(self, documents: Strings, rows: Ints) -> Iterator[Tokens]:
        first, last = (rows.min(), rows.max() + 1) if len(rows) else (0, 0)
        origin = documents.offsets[first]
        data = _read_only(documents.data[origin : documents.offsets[last]])
        starts, stops = documents.offsets[rows] - origin, documents.offsets[rows + 1] - origin
        kinds = ascii_kinds()
        if data.max(initial=0) >= 0x80:
            kinds = character_kinds(self.any_script)
            data = _lower_beyond_ascii(data, starts, stops, kinds)
        size = _BATCH_BYTES // (1 + 4 * self.run_lengths)
        batch = starts_of(stops - starts)[:-1] // size
        for a, b in pairwise([0, *np.flatnonzero(batch[1:] != batch[:-1]) + 1, len(rows)]):
            yield self._find(data, starts[a:b], stops[a:b], kinds)

    def _find(self, data: Array, starts: Ints, stops: Ints, kinds: Array) -> Tokens:
        lengths = stops - starts
        size = int(lengths.sum())
        text = np.empty(size * (2 if self.longest_run else 1) + PADDING, np.uint8)
        edges = np.empty(lengths.max(initial=0) + 2, np.int64)
        most_in_two_bytes = max(self.ngrams, 2) + 2 * self.run_lengths
        firsts, ends = np.empty((2, (size // 2 + 1) * most_in_two_bytes), np.int64)
        row_starts = np.zeros(len(starts) + 1, np.int64)
        wanted = self.ngrams, self.shortest_run, self.longest_run
        find_tokens(data, starts, stops, kinds, *wanted, text, edges, firsts, ends, row_starts)
        firsts, ends = firsts[: row_starts[-1]], ends[: row_starts[-1]]
        hashes = np.empty(len(firsts), np.int64)
        hash_spans(text, firsts, ends, 0, hashes)
        return Tokens(text, firsts, ends, hashes, row_starts)


def _lower_beyond_ascii(data: Array, starts: Ints, stops: Ints, kinds: Array) -> Array:
    """Unicode case depends on context and can change a string's length, so Python lowers the
    documents that need it. The copies follow `data`, and their spans are changed to match."""
    found = np.empty(len(starts), np.bool_)
    find_capitals(data, starts, stops, kinds, found)
    if not found.any():
        return data
    view, spans = data.data, zip(starts[found].tolist(), stops[found].tolist(), strict=True)
    lowered = join_bytes(str(view[a:b], "utf-8").lower().encode() for a, b in spans)
    starts[found], stops[found] = len(data) + lowered.offsets[:-1], len(data) + lowered.offsets[1:]
    return _read_only(np.concatenate([data, lowered.data]))


def _read_only(data: Array) -> Array:
    """Read-only and writable arrays would each get a compiled kernel of their own."""
    data = data.view()
    data.flags.writeable = False
    return data

"""Find the words and levels behind hashed addresses, by hashing the table again.

Strings are counted by a 31-bit key: their column, followed by the other bits of their hash.
Sorting keys is several times faster than comparing strings, and lines them up by column.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from proxflow.arrays import Ints, Mask
from proxflow.data.chunks import Chunk
from proxflow.data.executor import Executor
from proxflow.data.records import unpack
from proxflow.data.spans import gather, join_bytes, murmur
from proxflow.data.table import Coded, Rows, Strings, Table
from proxflow.features.featurizer import Categories, Featurizer
from proxflow.features.levels import concatenate, occurring, take, to_columns
from proxflow.features.text import terms
from proxflow.kernels.hashing import count_distinct

_KEY_BITS = 31
_CANDIDATES = 4
_SPARE_STRINGS = 2**18
"""A tally longer than this keeps only the `_CANDIDATES` most frequent strings of a column."""


@dataclass(frozen=True)
class _Tally:
    """Strings of one input column, and how often they occur."""

    keys: Ints
    counts: Ints
    strings: Strings


def hashed_names(
    featurizer: Featurizer, table: Table, addresses: Ints, executor: Executor
) -> dict[int, str]:
    """`addresses` is sorted."""
    finder, schema, layout = _Finder(featurizer, addresses), table.schema, featurizer.layout
    tallies = executor.reduce("names", table.chunks, finder.run, finder.merge)
    prefixes = [f"{name}=" for name in schema.categorical] + [f"{name}:" for name in schema.text]
    starts = [layout.hashed_start] * len(schema.categorical)
    starts += [block.start for block in layout.of_kind("text")]
    names: dict[int, str] = {}
    best = np.zeros(len(addresses), np.int64)
    for prefix, start, tally in zip(prefixes, starts, tallies, strict=True):
        columns = finder.columns(tally.keys)
        leaders = _leaders(columns, tally.counts, 1)
        places = addresses.searchsorted(start + columns[leaders])
        wins = tally.counts[leaders] > best[places]
        leaders, places = leaders[wins], places[wins]
        best[places] = tally.counts[leaders]
        found = (prefix + text for text in take(tally.strings, leaders).to_list())
        names.update(zip(addresses[places].tolist(), found, strict=True))
    return names


@dataclass(frozen=True)
class _Finder:
    featurizer: Featurizer
    addresses: Ints

    def run(self, chunks: Iterable[Chunk]) -> list[_Tally]:
        wanted = np.zeros(self.featurizer.layout.size, np.bool_)
        wanted[self.addresses] = True
        return reduce(self.merge, (self._tallies(unpack(Rows, c.load()), wanted) for c in chunks))

    def merge(self, first: list[_Tally], second: list[_Tally]) -> list[_Tally]:
        return [self._add(pair) for pair in zip(first, second, strict=True)]

    def columns(self, keys: Ints) -> Ints:
        return keys >> _KEY_BITS - self.featurizer.hash_bits

    def _keys(self, hashes: Ints, wanted: Mask) -> tuple[Ints, Ints]:
        """The places of the hashes whose columns are wanted, and their keys."""
        bits = self.featurizer.hash_bits
        places = np.flatnonzero(wanted[to_columns(hashes, bits)])
        size = np.abs(hashes[places]) % 2**_KEY_BITS
        return places, (size << _KEY_BITS - bits | size >> bits) % 2**_KEY_BITS

    def _tallies(self, rows: Rows, wanted: Mask) -> list[_Tally]:
        layout = self.featurizer.layout
        levels = (
            [self._levels(column, known, wanted[layout.hashed_start :])]
            for column, known in zip(rows.categorical, self.featurizer.categories, strict=True)
        )
        words = (
            list(self._words(documents, wanted[block.start :]))
            for documents, block in zip(rows.text, layout.of_kind("text"), strict=True)
        )
        return [*map(self._add, levels), *map(self._add, words)]

    def _levels(self, column: Coded, known: Categories, wanted: Mask) -> _Tally:
        if known.levels is not None:
            return _Tally(np.empty(0, np.int64), np.empty(0, np.int64), join_bytes([]))
        found, counts = occurring(column, slice(None))
        places, keys = self._keys(murmur(column.levels, known.salt)[found], wanted)
        return _Tally(keys, counts[places], take(column.levels, found[places]))

    def _words(self, documents: Strings, wanted: Mask) -> Iterator[_Tally]:
        everything = np.arange(len(documents.offsets) - 1)
        for batch in terms(documents, everything, self.featurizer.ngrams):
            firsts, counts = _distinct(batch.hashes)
            places, keys = self._keys(batch.hashes[firsts], wanted)
            starts, stops = batch.starts[firsts[places]], batch.stops[firsts[places]]
            yield _Tally(keys, counts[places], gather(batch.text, starts, stops))

    def _add(self, tallies: Sequence[_Tally]) -> _Tally:
        """Sorted by key."""
        keys = np.concatenate([tally.keys for tally in tallies])
        firsts, counts = _sum_by_key(keys, np.concatenate([tally.counts for tally in tallies]))
        if len(firsts) > _SPARE_STRINGS:
            kept = _leaders(self.columns(keys[firsts]), counts, _CANDIDATES)
            firsts, counts = firsts[kept], counts[kept]
        strings = concatenate([tally.strings for tally in tallies])
        return _Tally(keys[firsts], counts, take(strings, firsts))


def _distinct(hashes: Ints) -> tuple[Ints, Ints]:
    """The first place of each hash, and its count."""
    table = np.full(1 << (3 * len(hashes) // 2).bit_length(), -1, np.int32)
    firsts, counts = np.zeros((2, len(hashes)), np.int64)
    found = count_distinct(hashes, table, firsts, counts)
    return firsts[:found], counts[:found]


def _sum_by_key(keys: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """The first place of each key, by rising key, and its total count."""
    pairs = np.sort(keys << 32 | np.arange(len(keys)))
    order, runs = pairs & 0xFFFFFFFF, _run_starts(pairs >> 32)
    return order[runs], np.add.reduceat(counts[order], runs)


def _leaders(columns: Ints, counts: Ints, each: int) -> Ints:
    """The places of the `each` highest counts in every run of one column; earlier wins a tie."""
    runs, lead = _run_starts(columns), np.zeros(len(counts), np.bool_)
    rank = counts * len(counts) + np.arange(len(counts))[::-1]
    for _ in range(each):
        highest = np.maximum.reduceat(np.where(lead, 0, rank), runs)
        lead[len(counts) - 1 - highest[highest > 0] % max(len(counts), 1)] = True
    return np.flatnonzero(lead)


def _run_starts(values: Ints) -> Ints:
    return np.flatnonzero(np.diff(values, prepend=-1))

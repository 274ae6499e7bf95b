"""Find the words and levels behind hashed features, by hashing the table again.

Strings are counted by a 31-bit tag: their key, followed by the other bits of their hash.
Sorting tags is several times faster than comparing strings, and lines them up by key.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa

from proxflow.arrays import Ints
from proxflow.data.chunks import Chunk
from proxflow.data.executor import Executor
from proxflow.data.records import unpack
from proxflow.data.table import Rows, Schema, Table
from proxflow.features.batch import Batch
from proxflow.features.keys import ALL_BITS, KeySet
from proxflow.features.sorting import run_starts, sort_with_order
from proxflow.kernels.hashing import count_distinct

_CANDIDATES = 4
_SPARE_STRINGS = 2**18
"""A tally longer than this keeps only the `_CANDIDATES` most frequent strings of a key."""


@dataclass(frozen=True)
class Mentions:
    """The hashes of a term in some rows, repeats included."""

    hashes: Ints
    spell: Callable[[Ints], dict[str, pa.Array]]
    """What some of them stand for, in as many parts as the term likes."""


@dataclass(frozen=True)
class Naming:
    """Where terms look for their names."""

    table: Table
    executor: Executor

    @property
    def schema(self) -> Schema:
        return self.table.schema

    def most_frequent(
        self, wanted: KeySet, mentions: Callable[[Batch], Iterable[Mentions]]
    ) -> list[list[str]]:
        """The parts of the most frequent spelling of each key: (parts, keys). It takes a pass."""
        finder = _Finder(wanted, mentions)
        tally = self.executor.reduce("names", self.table.chunks, finder.run, finder.merge)
        leaders = _leaders(finder.keys(tally.tags), tally.counts, 1)
        return [part.to_pylist() for part in tally.spellings.take(leaders).columns]


@dataclass(frozen=True)
class _Tally:
    tags: Ints
    counts: Ints
    spellings: pa.Table


@dataclass(frozen=True)
class _Finder:
    wanted: KeySet
    mentions: Callable[[Batch], Iterable[Mentions]]

    def run(self, chunks: Iterable[Chunk]) -> _Tally:
        return reduce(self.merge, map(self._tally_chunk, chunks))

    def merge(self, first: _Tally, second: _Tally) -> _Tally:
        return self._add([first, second])

    def keys(self, tags: Ints) -> Ints:
        return tags >> ALL_BITS - self.wanted.bits

    def _tally_chunk(self, chunk: Chunk) -> _Tally:
        batch = Batch(unpack(Rows, chunk.load()))
        return self._add([self._tally(mentions) for mentions in self.mentions(batch)])

    def _tally(self, mentions: Mentions) -> _Tally:
        firsts, counts = _distinct(mentions.hashes)
        kept = np.flatnonzero(self.wanted.find(mentions.hashes[firsts]) >= 0)
        bits, size = self.wanted.bits, np.abs(mentions.hashes[firsts[kept]]) % 2**ALL_BITS
        tags = (size << ALL_BITS - bits | size >> bits) % 2**ALL_BITS
        return _Tally(tags, counts[kept], pa.table(mentions.spell(firsts[kept])))

    def _add(self, tallies: Sequence[_Tally]) -> _Tally:
        """Sorted by tag."""
        tags = np.concatenate([tally.tags for tally in tallies])
        firsts, counts = _sum_by_tag(tags, np.concatenate([tally.counts for tally in tallies]))
        if len(firsts) > _SPARE_STRINGS:
            kept = _leaders(self.keys(tags[firsts]), counts, _CANDIDATES)
            firsts, counts = firsts[kept], counts[kept]
        spellings = pa.concat_tables([tally.spellings for tally in tallies])
        return _Tally(tags[firsts], counts, spellings.take(firsts))


def _distinct(hashes: Ints) -> tuple[Ints, Ints]:
    """The first place of each hash, and its count."""
    table = np.full(1 << (3 * len(hashes) // 2).bit_length(), -1, np.int32)
    firsts, counts = np.zeros((2, len(hashes)), np.int64)
    found = count_distinct(hashes, table, firsts, counts)
    return firsts[:found], counts[:found]


def _sum_by_tag(tags: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """The first place of each tag, by rising tag, and its total count."""
    tags, order = sort_with_order(tags)
    runs = run_starts(tags)
    return order[runs], np.add.reduceat(counts[order], runs)


def _leaders(keys: Ints, counts: Ints, each: int) -> Ints:
    """The places of the `each` highest counts in every run of one key; earlier wins a tie."""
    runs, lead = run_starts(keys), np.zeros(len(counts), np.bool_)
    rank = counts * len(counts) + np.arange(len(counts))[::-1]
    for _ in range(each):
        highest = np.maximum.reduceat(np.where(lead, 0, rank), runs)
        lead[len(counts) - 1 - highest[highest > 0] % max(len(counts), 1)] = True
    return np.flatnonzero(lead)

"""Find the words and levels behind hashed addresses, by hashing the table again."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.data.chunks import Chunk
from proxflow.data.executor import Executor
from proxflow.data.records import unpack
from proxflow.data.spans import gather, join_bytes
from proxflow.data.table import Rows, Strings, Table
from proxflow.features.encode import level_addresses
from proxflow.features.featurizer import Featurizer
from proxflow.features.levels import distinct, occurring, take, to_columns
from proxflow.features.text import terms

_CANDIDATES = 8
_SPARE_STRINGS = 2**18
"""A tally longer than this keeps only the `_CANDIDATES` most frequent strings of an address."""


@dataclass(frozen=True)
class _Tally:
    """Strings of one input column, with their addresses and how often they occur."""

    strings: Strings
    addresses: Ints
    counts: Floats


def hashed_names(
    featurizer: Featurizer, table: Table, addresses: Ints, executor: Executor
) -> dict[int, str]:
    tallies = executor.reduce("names", table.chunks, _Finder(featurizer, addresses), _merge)
    schema = table.schema
    prefixes = [f"{name}=" for name in schema.categorical] + [f"{name}:" for name in schema.text]
    names: dict[int, str] = {}
    best = np.zeros(len(addresses))
    for prefix, tally in zip(prefixes, tallies, strict=True):
        places = addresses.searchsorted(tally.addresses)
        most = np.zeros(len(addresses))
        np.maximum.at(most, places, tally.counts)
        winners = np.flatnonzero((tally.counts == most[places]) & (tally.counts > best[places]))
        best = np.maximum(best, most)
        # Of equally frequent strings, the one that sorts first is entered last.
        found = zip(
            take(tally.strings, winners).to_list(), tally.addresses[winners].tolist(), strict=True
        )
        names |= {address: prefix + text for text, address in sorted(found, reverse=True)}
    return names


@dataclass(frozen=True)
class _Finder:
    featurizer: Featurizer
    addresses: Ints

    def __call__(self, chunks: Iterable[Chunk]) -> list[_Tally]:
        wanted = np.zeros(self.featurizer.layout.size, np.bool_)
        wanted[self.addresses] = True
        tallies = (self._tallies(unpack(Rows, chunk.load()), wanted) for chunk in chunks)
        return reduce(_merge, map(list, tallies))

    def _tallies(self, rows: Rows, wanted: Mask) -> Iterator[_Tally]:
        featurizer = self.featurizer
        for j, column in enumerate(rows.categorical):
            if featurizer.categories[j].levels is not None:
                yield _Tally(join_bytes([]), np.empty(0, np.int32), np.empty(0))
                continue
            found, counts = occurring(column, slice(None))
            addresses = level_addresses(featurizer, j, column)[found]
            keep = wanted[addresses]
            yield _Tally(take(column.levels, found[keep]), addresses[keep], counts[keep] * 1.0)
        for block, documents in zip(featurizer.layout.of_kind("text"), rows.text, strict=True):
            yield _add(list(self._words(documents, block.start, wanted)))

    def _words(self, documents: Strings, start: int, wanted: Mask) -> Iterator[_Tally]:
        everything = np.arange(len(documents.offsets) - 1)
        for batch in terms(documents, everything, self.featurizer.ngrams):
            addresses = start + to_columns(batch.hashes, self.featurizer.hash_bits)
            firsts, counts = _count_hashes(batch.hashes, np.flatnonzero(wanted[addresses]))
            words = gather(batch.text, batch.starts[firsts], batch.stops[firsts])
            yield _Tally(words, addresses[firsts], counts * 1.0)


def _count_hashes(hashes: Ints, places: Ints) -> tuple[Ints, Ints]:
    """Among `places`, the first of each hash and its count. One sort of packed pairs does it."""
    pairs = np.sort(hashes[places] << 32 | places)
    firsts = np.flatnonzero(np.diff(pairs >> 32, prepend=2**32))
    return pairs[firsts] & 0xFFFFFFFF, np.diff(firsts, append=len(pairs))


def _merge(first: list[_Tally], second: list[_Tally]) -> list[_Tally]:
    return [_pruned(_add(pair)) for pair in zip(first, second, strict=True)]


def _add(tallies: Sequence[_Tally]) -> _Tally:
    strings, index = distinct([tally.strings for tally in tallies])
    addresses = np.empty(len(strings.offsets) - 1, np.int32)
    addresses[index] = np.concatenate([tally.addresses for tally in tallies])
    counts = np.bincount(index, np.concatenate([tally.counts for tally in tallies]))
    return _Tally(strings, addresses, counts.astype(np.float64))


def _pruned(tally: _Tally) -> _Tally:
    if len(tally.counts) <= _SPARE_STRINGS:
        return tally
    order = np.lexsort((-tally.counts, tally.addresses))
    ordered = tally.addresses[order]
    keep = order[np.arange(len(order)) - ordered.searchsorted(ordered) < _CANDIDATES]
    return _Tally(take(tally.strings, keep), tally.addresses[keep], tally.counts[keep])

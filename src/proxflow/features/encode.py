"""Rows to features. Training and prediction both come through here."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.spans import murmur
from proxflow.data.table import Coded, Csr, Rows, Strings
from proxflow.features.featurizer import Block, Featurizer, Numbers
from proxflow.features.levels import index_in, to_columns
from proxflow.features.polynomial import expand
from proxflow.features.sparse import counted, keep_entries, take_rows
from proxflow.features.text import count_terms

_NOTHING = -1
_UNSEEN = -2


@dataclass(frozen=True)
class Encoded:
    order: Ints
    """Which rows these are."""
    dense: Floats
    """(dense columns, rows); it may be a view of the input."""
    sparse: tuple[Csr, ...]
    """One for each block of the layout."""
    unseen: Ints
    """For each categorical column, the rows whose level is not in its list."""


def encode(featurizer: Featurizer, rows: Rows, order: Ints, budget: int) -> Iterator[Encoded]:
    """The features of rows `order`, in slices that fit `budget` bytes however wide they are."""
    lookups = [level_addresses(featurizer, j, column) for j, column in enumerate(rows.categorical)]
    count = _encoded_bytes(featurizer, rows) * len(order) // max(rows.count * budget, 1) + 1
    for chosen in np.array_split(order, max(min(count, len(order)), 1)):
        levels = [
            lookup[column.codes[chosen]]
            for lookup, column in zip(lookups, rows.categorical, strict=True)
        ]
        yield _encode(featurizer, rows, chosen, levels)


def level_addresses(featurizer: Featurizer, j: int, column: Coded) -> Ints:
    """The address of each of a chunk's levels and then of a missing value; negative for none."""
    known, layout = featurizer.categories[j], featurizer.layout
    if known.levels is None:
        hashes = murmur(column.levels, known.salt)
        found = layout.hashed_start + to_columns(hashes, featurizer.hash_bits)
    else:
        index = index_in(column.levels, known.levels)
        found = np.where(index < 0, _UNSEEN, layout.dummy_starts[j] + index)
        if featurizer.drop_first:
            found[index == 0] = _NOTHING
    return np.append(found, layout.dummy_starts[j + 1] - 1).astype(np.int32)


def _encoded_bytes(featurizer: Featurizer, rows: Rows) -> int:
    """An upper estimate, with working copies."""
    numbers = featurizer.numbers
    indicators = len(numbers.flagged) + np.count_nonzero(numbers.bins) + len(rows.categorical)
    text = featurizer.ngrams * sum(len(documents.data) for documents in rows.text)
    entries = 0 if rows.sparse is None else len(rows.sparse.columns)
    return rows.count * (16 * featurizer.dense + 32 * int(indicators)) + 8 * text + 32 * entries


def _encode(featurizer: Featurizer, rows: Rows, order: Ints, levels: list[Ints]) -> Encoded:
    layout = featurizer.layout
    is_run = len(order) > 0 and bool((np.diff(order) == 1).all())
    in_place = is_run and len(order) == rows.count
    numeric = rows.numeric[:, order[0] : order[-1] + 1] if is_run else rows.numeric.take(order, 1)
    dense = _polynomial(featurizer.numbers, numeric)
    sparse = []
    if layout.of_kind("indicators"):
        sparse.append(_indicators(np.vstack([*_number_addresses(featurizer, numeric), *levels])))
    for block, documents in zip(layout.of_kind("text"), rows.text, strict=True):
        sparse.append(_words(featurizer, block, documents, order))
    if featurizer.libsvm_width and rows.sparse is not None:
        entries = rows.sparse if in_place else take_rows(rows.sparse, order)
        promoted, rest = _libsvm(featurizer, entries)
        dense = np.vstack([dense, promoted]) if len(dense) else promoted
        sparse.append(rest)
    unseen = np.array([np.count_nonzero(column == _UNSEEN) for column in levels], np.int64)
    return Encoded(order, dense, tuple(sparse), unseen)


def _polynomial(numbers: Numbers, numeric: Floats) -> Floats:
    if not numbers.terms:
        return numeric[:0]
    if np.isnan(numeric.min(initial=0)):
        numeric = np.where(np.isnan(numeric), numbers.fill[:, None], numeric)
    return expand(numeric, numbers.degree)[-numbers.terms :]


def _number_addresses(featurizer: Featurizer, numeric: Floats) -> list[Ints]:
    """(indicators, rows) for the missing flags, and for the bins."""
    numbers = featurizer.numbers
    flags = np.arange(len(numbers.flagged), dtype=np.int32)[:, None]
    addresses = [np.where(np.isnan(numeric[numbers.flagged]), flags, _NOTHING)]
    if numbers.edges is not None:
        bins = np.empty(numeric.shape, np.int32)
        for j, edges in enumerate(numbers.edges):
            bins[j] = edges.searchsorted(numeric[j], "right")
        absent = np.isnan(numeric) | (bins < featurizer.drop_first)
        bins += featurizer.layout.bin_starts[:-1, None]
        addresses.append(np.where(absent, _NOTHING, bins))
    return addresses


def _indicators(addresses: Ints) -> Csr:
    """From (indicators, rows). Hashed levels that collide within a row count once."""
    width, rows = addresses.shape
    block = counted(np.arange(rows + 1) * width, addresses.T.flatten())
    return Csr(block.starts, block.columns.copy(), None)


def _words(featurizer: Featurizer, block: Block, documents: Strings, order: Ints) -> Csr:
    counts = count_terms(documents, order, featurizer.ngrams, featurizer.hash_bits)
    np.add(counts.columns, block.start, out=counts.columns)
    return Csr(counts.starts, counts.columns, None) if featurizer.binary else counts


def _libsvm(featurizer: Featurizer, block: Csr) -> tuple[Floats, Csr]:
    """The promoted features as dense columns, and the others that training knew."""
    promoted, rows = featurizer.promoted, len(block.starts) - 1
    dense = np.zeros(
        (len(promoted), rows), np.float32 if block.values is None else block.values.dtype
    )
    stays = block.columns < featurizer.libsvm_width
    if len(promoted):
        moves = np.isin(block.columns, promoted)
        moved = keep_entries(block, moves)
        row = np.repeat(np.arange(rows), np.diff(moved.starts))
        dense[promoted.searchsorted(moved.columns), row] = (
            1 if moved.values is None else moved.values
        )
        stays &= ~moves
    rest = keep_entries(block, stays)
    start = featurizer.layout.blocks[-1].start
    return dense, Csr(rest.starts, rest.columns + start, rest.values)

"""Sets of strings, worked on by Arrow without a copy and without the GIL."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxflow.arrays import Ints
from proxflow.data.table import Coded, Strings
from proxflow.ingest.levels import from_strings, to_strings


def occurring(column: Coded, rows: Ints | slice) -> tuple[Ints, Ints]:
    """The levels that these rows have, as indices, and the number of rows with each."""
    counts = np.bincount(column.codes[rows] + 1)[1:]
    found = np.flatnonzero(counts)
    return found, counts[found]


def take(strings: Strings, indices: Ints) -> Strings:
    return to_strings(from_strings(strings).take(indices))


def index_in(strings: Strings, known: Strings) -> Ints:
    """The index of each string in `known`, or -1."""
    found = pc.index_in(from_strings(strings), value_set=from_strings(known))
    indices: Ints = found.fill_null(-1).to_numpy()
    return indices


def concatenate(pieces: Sequence[Strings]) -> Strings:
    return to_strings(pa.concat_arrays([from_strings(piece) for piece in pieces]))


def union(first: Strings, second: Strings) -> Strings:
    return to_strings(from_strings(concatenate([first, second])).unique())


def to_columns(hashes: Ints, bits: int) -> Ints:
    return (np.abs(hashes) & (1 << bits) - 1).astype(np.int32)

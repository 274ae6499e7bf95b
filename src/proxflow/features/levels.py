"""Sets of strings, worked on by Arrow without a copy and without the GIL."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxflow.arrays import Ints
from proxflow.data.spans import gather, murmur
from proxflow.data.table import Coded, Strings


def occurring(column: Coded, rows: Ints | slice) -> tuple[Ints, Ints]:
    """The levels that these rows have, as indices, and the number of rows with each."""
    counts = np.bincount(column.codes[rows] + 1)[1:]
    found = np.flatnonzero(counts)
    return found, counts[found]


def take(strings: Strings, indices: Ints) -> Strings:
    return gather(strings.data, strings.offsets[indices], strings.offsets[indices + 1])


def index_in(strings: Strings, known: Strings) -> Ints:
    """The index of each string in `known`, or -1."""
    found = pc.index_in(_to_arrow(strings), value_set=_to_arrow(known))
    is_known = np.from_dlpack(pc.cast(pc.is_valid(found), pa.int8())).view(np.bool_)
    indices = np.full(len(found), -1, np.int32)
    indices[is_known] = np.from_dlpack(pc.drop_null(found))
    return indices


def distinct(pieces: Sequence[Strings]) -> tuple[Strings, Ints]:
    """The distinct strings of several lists, and the index there of each string of each list."""
    coded = pc.dictionary_encode(pa.concat_arrays([_to_arrow(piece) for piece in pieces]))
    _, offsets, data = coded.dictionary.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(coded.dictionary) + 1)
    strings = Strings(np.frombuffer(data, np.uint8, offsets[-1]), offsets)
    return strings, np.from_dlpack(coded.indices).view(np.int32)


def hashed_columns(levels: Strings, salt: int, bits: int) -> Ints:
    return to_columns(murmur(levels, salt), bits)


def to_columns(hashes: Ints, bits: int) -> Ints:
    return (np.abs(hashes) & (1 << bits) - 1).astype(np.int32)


def _to_arrow(strings: Strings) -> Any:
    buffers = [None, pa.py_buffer(strings.offsets), pa.py_buffer(strings.data)]
    return pa.Array.from_buffers(pa.large_binary(), len(strings.offsets) - 1, buffers)

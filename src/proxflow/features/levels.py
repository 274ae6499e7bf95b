"""Sets of strings, worked on by Arrow without a copy and without the GIL."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxflow.arrays import Ints
from proxflow.data.table import Coded, Strings


def occurring(column: Coded, rows: Ints | slice) -> tuple[Ints, Ints]:
    """The levels that these rows have, as indices, and the number of rows with each."""
    counts = np.bincount(column.codes[rows] + 1)[1:]
    found = np.flatnonzero(counts)
    return found, counts[found]


def take(strings: Strings, indices: Ints) -> Strings:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(indices, np.int64))]
    chosen = pa.Array.from_buffers(pa.int64(), len(indices), buffers)
    return _from_arrow(_to_arrow(strings).take(chosen))


def index_in(strings: Strings, known: Strings) -> Ints:
    """The index of each string in `known`, or -1."""
    found = pc.index_in(_to_arrow(strings), value_set=_to_arrow(known))
    is_known = np.from_dlpack(pc.cast(pc.is_valid(found), pa.int8())).view(np.bool_)
    indices = np.full(len(found), -1, np.int32)
    indices[is_known] = np.from_dlpack(pc.drop_null(found))
    return indices


def concatenate(pieces: Sequence[Strings]) -> Strings:
    return _from_arrow(pa.concat_arrays([_to_arrow(piece) for piece in pieces]))


def union(first: Strings, second: Strings) -> Strings:
    return _from_arrow(pc.unique(_to_arrow(concatenate([first, second]))))


def to_columns(hashes: Ints, bits: int) -> Ints:
    return (np.abs(hashes) & (1 << bits) - 1).astype(np.int32)


def _from_arrow(fresh: Any) -> Strings:
    _, offsets, data = fresh.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(fresh) + 1)
    return Strings(np.frombuffer(data, np.uint8, offsets[-1]), offsets)


def _to_arrow(strings: Strings) -> Any:
    buffers = [None, pa.py_buffer(strings.offsets), pa.py_buffer(strings.data)]
    return pa.Array.from_buffers(pa.large_binary(), len(strings.offsets) - 1, buffers)

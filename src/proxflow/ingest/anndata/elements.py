"""The parts of a stored AnnData. Nodes are those of h5py or of Zarr, which are used alike."""

import pickle
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csc_array, csr_array, hstack

from proxflow.arrays import Array, Ints
from proxflow.ingest.arrays import in_native_order

_OLD_CATEGORIES = "__categories"
"""Where anndata 0.7 kept the categories of all columns."""


def column_names(frame: Any) -> list[str]:
    return [_text(name) for name in frame.attrs["column-order"]]


def index_name(frame: Any) -> str:
    return _text(frame.attrs["_index"])


def read_column(frame: Any, name: str, rows: slice) -> pa.Array:
    node = frame[name]
    if _is_array(node) and "categories" not in node.attrs:
        return _values(node, rows)
    if _is_array(node):
        return _categories(node, frame[_OLD_CATEGORIES], name, rows)
    if "codes" in node:
        return _categories(node["codes"], node, "categories", rows)
    return _values(node["values"], rows, np.asarray(node["mask"][rows], np.bool_))


def matrix_shape(node: Any) -> tuple[int, ...]:
    return tuple(map(int, node.shape if _is_array(node) else node.attrs["shape"]))


def row_blocks(node: Any, entries: int) -> Iterator[Any]:
    """A matrix as consecutive SciPy CSR blocks, of about so many stored values each."""
    rows, columns = matrix_shape(node)
    if _is_array(node):
        step = max(entries // columns, 1)
        return (csr_array(_numbers(node[at : at + step])) for at in range(0, rows, step))
    by_row = {"csr_matrix": True, "csc_matrix": False}[_text(node.attrs["encoding-type"])]
    if by_row:
        return _slabs(node, csr_array, entries, columns)
    return _transposed(node, entries)


def _slabs(node: Any, kind: Any, entries: int, across: int) -> Iterator[Any]:
    """Runs of the rows of a CSR matrix, or of the columns of a CSC matrix."""
    starts: Ints = np.asarray(node["indptr"][:], np.int64)
    cuts = starts.searchsorted(np.arange(entries, starts[-1], entries))
    for first, last in pairwise(np.unique([0, *cuts, len(starts) - 1]).tolist()):
        stored = slice(int(starts[first]), int(starts[last]))
        values, indices = _numbers(node["data"][stored]), in_native_order(node["indices"][stored])
        shape = (last - first, across) if kind is csr_array else (across, last - first)
        slab = kind((values, indices, starts[first : last + 1] - starts[first]), shape)
        slab.check_format()  # Kernels do not check their indices.
        yield slab


def _transposed(node: Any, entries: int) -> Iterator[Any]:
    """A row is spread over the whole matrix, so that is cut into tiles on disk in one pass."""
    rows, total = matrix_shape(node)[0], node["data"].shape[0]
    step = max(rows * entries // max(total, 1), 1)
    offsets: dict[int, list[int]] = {first: [] for first in range(0, rows, step)}
    with tempfile.TemporaryFile() as file:
        for slab in _slabs(node, csc_array, entries, rows):
            by_row = slab.tocsr()
            for first, own in offsets.items():
                own.append(file.tell())
                pickle.dump(by_row[first : first + step], file)
        for own in offsets.values():
            tiles = []
            for offset in own:
                file.seek(offset)
                tiles.append(pickle.load(file))
            yield hstack(tiles, format="csr")


def _numbers(values: Array) -> Array:
    """SciPy has no sparse matrices of float16."""
    return values.astype(np.float32) if values.dtype.itemsize < 4 else in_native_order(values)


def _categories(codes: Any, parent: Any, name: str, rows: slice) -> pa.Array:
    indices = np.asarray(codes[rows], np.int32)
    ordered = any(node.attrs.get("ordered", False) for node in (parent, parent[name]))
    return pa.DictionaryArray.from_arrays(
        pa.array(indices, mask=indices < 0), read_column(parent, name, slice(None)), ordered=ordered
    )


def _values(node: Any, rows: slice, mask: Array | None = None) -> pa.Array:
    values = node[rows]
    if values.dtype.kind in "biuf":
        return pa.array(in_native_order(values), mask=mask, from_pandas=True)
    return pa.array(list(map(_text, values.tolist())), pa.string(), mask=mask)


def _is_array(node: Any) -> bool:
    return hasattr(node, "dtype")


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)

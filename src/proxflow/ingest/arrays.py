"""Matrices with no column names, in memory or saved as the arrays X and y."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, Any

import numpy as np
import pyarrow as pa

from proxflow.arrays import Array, Floats
from proxflow.data.table import Csr
from proxflow.errors import ProxflowError
from proxflow.ingest.cells import Cells, Expected, Wanted, listed, row_place
from proxflow.ingest.limits import SAMPLE_BYTES
from proxflow.ingest.numbers import narrowed
from proxflow.ingest.sources import Source, reporting
from proxflow.ingest.wide import Layout

TARGET = "y"


@lru_cache(maxsize=1)
def matrix_names(width: int) -> tuple[str, ...]:
    return tuple(f"x{index}" for index in range(width))


def compact(sparse: Csr) -> Csr:
    """Without stored zeros, and with values only as wide as they need to be."""
    values = sparse.values
    if values is None:
        return sparse
    if not values.all():
        kept = values != 0
        starts = np.concatenate([[0], np.cumsum(kept)])[sparse.starts]
        return compact(Csr(starts, sparse.columns[kept], values[kept]))
    return Csr(sparse.starts, sparse.columns, None if (values == 1).all() else narrowed(values))


def sparse_rows(rows: Any, place: Callable[[int], str]) -> Csr:
    """From a SciPy CSR matrix."""
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    values = rows.data if rows.dtype == np.float32 else rows.data.astype(np.float64, copy=False)
    if not (finite := np.isfinite(values)).all():
        row = int(np.searchsorted(rows.indptr, finite.argmin(), side="right")) - 1
        raise ProxflowError(f"{place(row)}: a sparse matrix cannot hold NaN or inf.")
    return compact(
        Csr(rows.indptr.astype(np.int64), rows.indices.astype(np.int32, copy=False), values)
    )


@dataclass(frozen=True)
class MatrixBlock:
    matrix: Array
    """(rows, columns) of numbers"""
    names: tuple[str, ...]
    others: Mapping[str, Any]
    """The target, weights and the like, as arrays."""
    where: str
    first_row: int
    types: Sequence[pa.DataType] = ()
    """What the columns were, before they became one matrix."""

    def cells(self, wanted: Wanted) -> Cells:
        """The numeric features stay a matrix, so that a column costs no object of its own."""
        layout = Layout.of(self.names, wanted)
        kind = np.float32 if self.matrix.dtype == np.float32 else np.float64
        columns = {name: self._column(place) for name, place in layout.apart.items()}
        table = pa.table({**columns, **self.others})
        place = row_place(self.where, self.first_row)
        matrix: Floats = layout.features_of(self.matrix).T.astype(kind, copy=False)
        return Cells(len(self.matrix), table, place, matrix=matrix)

    def _column(self, place: int) -> pa.Array:
        column = pa.array(self.matrix[:, place], from_pandas=True)
        return column.cast(self.types[place]) if self.types else column


class ArrayReader:
    """An .npz file or a Zarr group."""

    def __init__(self, source: Source, expected: Expected) -> None:
        is_zarr = source.folder_format or ".zarr" in (source.suffix, f".{expected.data.format}")
        self.source, self.open = source, _open_zarr if is_zarr else _open_npz
        with self.open(source) as arrays:
            self.shape = _checked_shape(arrays, source.name)
            labelled = TARGET in arrays
        schema = expected.schema
        self.columns = expected.names_by_position(self.shape[1]) or matrix_names(self.shape[1])
        if schema and (schema.sparse or not set(self.columns) <= set(schema.columns)):
            raise ProxflowError(
                f"{source.name}: X has {self.shape[1]} columns, which the training data did not."
            )
        self.target = (schema and schema.target) or TARGET
        self.names = expected.rename(
            [*self.columns, *([self.target] * (labelled and self.target not in self.columns))],
            source.name,
        )
        expected.check(self.names, source.name)

    def sample(self) -> Cells:
        with closing(self.blocks(SAMPLE_BYTES)) as blocks:
            block = next(blocks)
        return Cells(len(block.matrix), pa.table(block.others), row_place(block.where, 0))

    def blocks(self, size: int) -> Generator[MatrixBlock, None, None]:
        step = max(1, 2 * size // (8 * self.shape[1]))
        with self.open(self.source) as arrays:
            for start in range(0, self.shape[0], step):
                rows = slice(start, start + step)
                x = in_native_order(arrays["X"][rows])
                y = (
                    {self.target: in_native_order(arrays[TARGET][rows]).ravel()}
                    if TARGET in arrays
                    else {}
                )
                yield MatrixBlock(x, self.columns, y, self.source.name, start)


def in_native_order(array: Array) -> Array:
    """Arrow and numba take only this machine's byte order."""
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _checked_shape(arrays: Mapping[str, Any], where: str) -> tuple[int, int]:
    if "X" not in arrays:
        raise ProxflowError(
            f"{where} must hold the arrays X and y, and holds {listed(list(arrays))}."
        )
    x = arrays["X"]
    if len(x.shape) != 2 or 0 in x.shape or x.dtype.kind not in "biuf":
        raise ProxflowError(
            f"{where}: X must be a matrix of numbers, and is {x.dtype} of shape {x.shape}."
        )
    if TARGET in arrays and arrays[TARGET].shape not in ((x.shape[0],), (x.shape[0], 1)):
        raise ProxflowError(
            f"{where}: X has {x.shape[0]:,} rows, and y has the shape {arrays[TARGET].shape}."
        )
    return x.shape[0], x.shape[1]


class _SavedArray:
    """A member of an .npz file, whose rows are read in order. `np.load` would read it whole."""

    def __init__(self, stream: IO[bytes]) -> None:
        first_version = np.lib.format.read_magic(stream) == (1, 0)
        read_header = (
            np.lib.format.read_array_header_1_0
            if first_version
            else np.lib.format.read_array_header_2_0
        )
        self.shape, self.by_column, self.dtype = read_header(stream)
        self.stream = stream
        self.mapped: Array | None = None

    def __getitem__(self, rows: slice) -> Array:
        if self.dtype.hasobject:
            raise ValueError("it holds Python objects; save numbers or strings")
        if self.by_column:
            return np.array(self._map()[rows])
        shape = (len(range(self.shape[0])[rows]), *self.shape[1:])
        data = self.stream.read(int(np.prod(shape)) * self.dtype.itemsize)
        return np.frombuffer(data, self.dtype).reshape(shape)

    def _map(self) -> Array:
        """A row is spread over the whole member, so that is unpacked to disk."""
        if self.mapped is None:
            with tempfile.TemporaryFile() as file:
                shutil.copyfileobj(self.stream, file)
                file.flush()
                self.mapped = np.memmap(file, self.dtype, "r", shape=self.shape, order="F")
        return self.mapped


@contextmanager
def _open_npz(source: Source) -> Iterator[Mapping[str, Any]]:
    with source.open(seekable=True) as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                yield {
                    name.removesuffix(".npy"): _SavedArray(archive.open(name))
                    for name in archive.namelist()
                }
        except ProxflowError:
            raise
        except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
            raise ProxflowError(f"{source.name} cannot be read as NumPy arrays: {error}") from None


@contextmanager
def _open_zarr(source: Source) -> Iterator[Mapping[str, Any]]:
    from proxflow.data.foreign import open_arrays

    with reporting(source.url):
        yield open_arrays(source.url)

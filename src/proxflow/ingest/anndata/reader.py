"""An .h5ad file or an AnnData Zarr folder, as rows."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from proxflow.data.foreign import open_group
from proxflow.data.table import Csr
from proxflow.errors import ProxflowError
from proxflow.ingest.anndata import elements
from proxflow.ingest.anndata.genes import Genes, check_layer
from proxflow.ingest.arrays import sparse_rows
from proxflow.ingest.cells import Cells, Expected, Wanted, match_names, row_place
from proxflow.ingest.sources import Source, needing, reporting
from proxflow.ingest.survey import named_columns

_SAMPLE_ROWS = 10_000
_BLOCK_BYTES_PER_ENTRY = 4
_UNNAMED_INDEX, _CELL_NAMES = "_index", "obs_names"


class AnnDataReader:
    def __init__(self, source: Source, expected: Expected) -> None:
        self.source, where = source, source.name
        with _opened(source) as root:
            obs, var = root["obs"], root["var"]
            genes = elements.read_column(var, elements.index_name(var), slice(None))
            self.genes = Genes.of(list(map(str, genes.to_pylist())), expected, where)
            layer = self.genes.panel.layer
            check_layer(layer, "X" in root, list(root.get("layers") or ()), where)
            self.matrix = "X" if layer is None else f"layers/{layer}"
            shape = elements.matrix_shape(root[self.matrix])
            stored = list(dict.fromkeys([elements.index_name(obs), *elements.column_names(obs)]))
            cells = len(elements.read_column(obs, stored[0], slice(None)))
        if shape != (cells, len(genes)) or 0 in shape:
            raise ProxflowError(
                f"{where} has {cells:,} cells and {len(genes):,} genes, and a matrix of the shape "
                f"{shape}.\nWrite it again."
            )
        if expected.schema and not expected.foreign:
            self._refuse_other_genes()
        shown = [_CELL_NAMES if name == _UNNAMED_INDEX else name for name in stored]
        self.names = expected.rename(shown, where)
        expected.check(self.names, where)
        needed = match_names([*named_columns(expected.data), *expected.required], self.names)
        pairs = zip(self.names, stored, strict=True)
        self.stored_as = {name: key for name, key in pairs if name in needed.values()}

    def sample(self) -> Cells:
        with _opened(self.source) as root:
            table = self._obs(root, slice(_SAMPLE_ROWS))
        return Cells(
            len(table),
            table,
            row_place(self.source.name, 0),
            sparse=Csr(np.zeros(1, np.int64), np.empty(0, np.int32), None),
            panel=self.genes.panel,
            aside=frozenset(self.names),
        )

    def blocks(self, size: int) -> Iterator["AnnDataBlock"]:
        self.genes.report(self.source.name)
        with _opened(self.source) as root:
            first, entries = 0, max(size // _BLOCK_BYTES_PER_ENTRY, 1)
            for matrix in elements.row_blocks(root[self.matrix], entries):
                table = self._obs(root, slice(first, first + matrix.shape[0]))
                yield AnnDataBlock(table, self.genes.renumbered(matrix), self.source.name, first)
                first += matrix.shape[0]

    def _obs(self, root: Any, rows: slice) -> pa.Table:
        keys = self.stored_as.items()
        return pa.table({name: elements.read_column(root["obs"], key, rows) for name, key in keys})

    def _refuse_other_genes(self) -> None:
        """A gene that one file did not measure would be learned as not expressed there."""
        if self.genes.lacking or (self.genes.numbers < 0).any():
            raise ProxflowError(
                f"{self.source.name} has other genes than the first training file.\n"
                "Give all files the same genes, in any order."
            )


@dataclass(frozen=True)
class AnnDataBlock:
    table: pa.Table
    matrix: Any
    where: str
    first_row: int

    def cells(self, wanted: Wanted) -> Cells:
        place = row_place(self.where, self.first_row)
        sparse = sparse_rows(self.matrix, place)
        return Cells(self.matrix.shape[0], self.table, place, sparse=sparse)


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    with ExitStack() as stack:
        stack.enter_context(reporting(source.url))
        stream = None if source.members else stack.enter_context(source.open(seekable=True))
        try:
            yield stack.enter_context(_hdf5(source, stream)) if stream else open_group(source.url)
        except ProxflowError:
            raise
        except (OSError, KeyError, ValueError, RuntimeError) as error:
            raise ProxflowError(
                f"{source.name} cannot be read as AnnData: {error}\n"
                "Copy it again, or save it again with anndata 0.7 or later."
            ) from None


def _hdf5(source: Source, stream: Iterable[bytes]) -> Any:
    with needing("anndata", source):
        import h5py
    return h5py.File(stream, "r")

"""Features that arrive as sparse rows: genes, or those that are named by their index."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.table import Csr, Rows, Schema
from proxflow.features.batch import Batch
from proxflow.features.formula import Addend, InexpressibleError
from proxflow.features.record import are_rising_indices
from proxflow.features.sorting import occurrences
from proxflow.features.sparse import keep_entries
from proxflow.features.survey import Survey, Surveyed
from proxflow.features.term import DenseTerm, Origins, SparseTerm, matrix_origins
from proxflow.features.unhash import Naming

_MAX_WIDTH = 2**31 - 1
_SUBJECT = "sparse features"


@dataclass(frozen=True)
class DenseLibsvm(DenseTerm):
    """Those that every training row has."""

    indices: Ints
    kind: Literal["dense_libsvm"] = "dense_libsvm"

    @property
    def size(self) -> int:
        return len(self.indices)

    def values(self, batch: Batch) -> Floats:
        block = batch.libsvm()
        block = keep_entries(block, np.isin(block.columns, self.indices))
        stored = np.float32(1) if block.values is None else block.values
        dense = np.zeros((self.size, batch.count), stored.dtype)
        row = np.repeat(np.arange(batch.count), np.diff(block.starts))
        dense[self.indices.searchsorted(block.columns), row] = stored
        return dense

    def names(self, places: Ints, naming: Naming) -> list[str]:
        return self.subjects(places, naming.schema)

    def origins(self, places: Ints, schema: Schema) -> Origins:
        return matrix_origins(self.indices[places], schema)

    def subjects(self, places: Ints, schema: Schema) -> list[str]:
        return schema.matrix_names(self.indices[places])

    def formula(self, places: Ints, weights: Floats, schema: Schema) -> list[Addend]:
        raise _inexpressible()

    def pruned(self, places: Ints) -> tuple["DenseLibsvm", Ints]:
        return DenseLibsvm(self.indices[places]), np.arange(len(places))

    def is_sound(self, schema: Schema) -> bool:
        return schema.sparse and are_rising_indices(self.indices, _MAX_WIDTH)


@dataclass(frozen=True)
class SparseLibsvm(SparseTerm):
    """The others. A place is an index."""

    width: int
    dense: Ints
    """The indices to leave to `DenseLibsvm`."""
    kind: Literal["sparse_libsvm"] = "sparse_libsvm"

    @property
    def size(self) -> int:
        return self.width

    def working_bytes(self, rows: Rows) -> int:
        return 0 if rows.sparse is None else 32 * len(rows.sparse.columns)

    def entries(self, batch: Batch) -> Csr:
        block = batch.libsvm()
        stays = block.columns < self.width
        if len(self.dense):
            stays &= np.isin(block.columns, self.dense, invert=True)
        return keep_entries(block, stays)

    def names(self, places: Ints, naming: Naming) -> list[str]:
        return naming.schema.matrix_names(places)

    def origins(self, places: Ints, schema: Schema) -> Origins:
        return matrix_origins(places, schema)

    def subjects(self, places: Ints, schema: Schema) -> list[str]:
        return ["genes" if schema.panel else _SUBJECT] * len(places)

    def formula(self, places: Ints, weights: Floats, schema: Schema) -> list[Addend]:
        raise _inexpressible()

    def pruned(self, places: Ints) -> tuple["SparseLibsvm", Ints]:
        return SparseLibsvm(int(places[-1]) + 1, self.dense[:0]), places

    def is_sound(self, schema: Schema) -> bool:
        return schema.sparse and self.width > 0 and are_rising_indices(self.dense, self.width)


class LibsvmSurvey(Survey[SparseLibsvm, tuple[DenseLibsvm, SparseLibsvm]]):
    def observe(self, chunk: Surveyed) -> SparseLibsvm:
        indices, counts = occurrences(chunk.batch.libsvm().columns)
        return SparseLibsvm(int(indices.max(initial=-1)) + 1, indices[counts == chunk.batch.count])

    def merge(self, first: SparseLibsvm, second: SparseLibsvm) -> SparseLibsvm:
        in_every_row = np.intersect1d(first.dense, second.dense, assume_unique=True)
        return SparseLibsvm(max(first.width, second.width), in_every_row)

    def conclude(self, seen: SparseLibsvm) -> tuple[DenseLibsvm, SparseLibsvm]:
        return DenseLibsvm(seen.dense), seen


def _inexpressible() -> InexpressibleError:
    return InexpressibleError(_SUBJECT, "have no columns to read", "Train on a table instead")

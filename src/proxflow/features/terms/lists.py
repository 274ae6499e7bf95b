"""A categorical column with several levels a row. A level that a row repeats counts once."""

from dataclasses import dataclass
from typing import Literal

from proxflow.arrays import Floats, Ints
from proxflow.data.table import Csr, Rows, Schema
from proxflow.features.batch import Batch
from proxflow.features.formula import Addend
from proxflow.features.term import Origins, SparseTerm
from proxflow.features.terms.cells import Cells, HashedGrid, entry_count, lists_error
from proxflow.features.unhash import Naming


@dataclass(frozen=True)
class Lists(SparseTerm):
    column: int
    cells: Cells
    """With the column as their only axis."""
    kind: Literal["lists"] = "lists"

    @property
    def size(self) -> int:
        return self.cells.size

    @property
    def is_hashed(self) -> bool:
        return isinstance(self.cells, HashedGrid)

    @property
    def is_binary(self) -> bool:
        return True

    def working_bytes(self, rows: Rows) -> int:
        return 64 * entry_count(self.cells, rows)

    def entries(self, batch: Batch) -> Csr:
        return self.cells.find(batch).indicators()

    def names(self, places: Ints, naming: Naming) -> list[str]:
        return self.cells.labels(places, naming)[0]

    def origins(self, places: Ints, schema: Schema) -> Origins:
        return Origins(len(schema.numeric) + self.column)

    def formula(self, places: Ints, weights: Floats, schema: Schema) -> list[Addend]:
        raise lists_error(schema.categorical[self.column])

    def pruned(self, places: Ints) -> tuple["Lists", Ints]:
        cells, moved = self.cells.pruned(places)
        return Lists(self.column, cells), moved

    def is_sound(self, schema: Schema) -> bool:
        return self.cells.is_sound(schema)

"""Genes by name, for AnnData on disk and in memory."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from proxflow.arrays import Ints
from proxflow.data.table import Panel
from proxflow.errors import ProxflowError
from proxflow.ingest.cells import Expected, listed
from proxflow.ingest.panels import refuse_repeats, refuse_strangers, report_lacking


@dataclass(frozen=True)
class Genes:
    """How the columns of one matrix become those of a panel."""

    panel: Panel
    numbers: Ints
    """For each column, its number in the panel, or -1."""
    lacking: tuple[str, ...]

    @classmethod
    def of(cls, names: Sequence[str], expected: Expected, where: str) -> "Genes":
        remedy = "Give each gene its own, as var_names_make_unique() does."
        if expected.schema is None:
            refuse_repeats(names, "gene name", where, remedy)
            panel = Panel("gene", tuple(names), layer=expected.data.layer)
            return cls(panel, np.arange(len(names)), ())
        known = expected.schema.panel
        if known is None or known.kind != "gene":
            raise ProxflowError(f"{where} is AnnData, but the training data was not.")
        number_of = dict(zip(known.names, known.column_numbers.tolist(), strict=True))
        shared = [name for name in names if name in number_of]
        refuse_repeats(shared, "gene name", where, remedy)
        present = set(shared)
        lacking = tuple(name for name in known.names if name not in present)
        refuse_strangers(known, lacking, where)
        return cls(known, np.array([number_of.get(name, -1) for name in names], np.int64), lacking)

    def report(self, where: str) -> None:
        report_lacking(self.panel, self.lacking, where)

    def renumbered(self, rows: Any) -> Any:
        """SciPy CSR rows, with the panel's numbers for columns."""
        from scipy.sparse import csr_array

        if np.array_equal(self.numbers, np.arange(len(self.numbers))):
            return rows
        columns = self.numbers[rows.indices]
        kept = np.flatnonzero(columns >= 0)
        shape = rows.shape[0], int(self.numbers.max(initial=0)) + 1
        return csr_array((rows.data[kept], columns[kept], kept.searchsorted(rows.indptr)), shape)


def check_layer(layer: str | None, has_x: bool, layers: Collection[str], where: str) -> None:
    if has_x if layer is None else layer in layers:
        return
    wanted = "X" if layer is None else f"layer {layer!r}"
    others = f"Its layers are {listed(layers)}" if layers else "It has no layers"
    raise ProxflowError(f"{where} has no {wanted}. {others}.\ndata.layer chooses one in training.")

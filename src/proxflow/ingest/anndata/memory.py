"""An AnnData object."""

from dataclasses import dataclass
from typing import Any

from proxflow.data.table import Panel
from proxflow.ingest.anndata.genes import Genes, check_layer
from proxflow.ingest.cells import Expected


@dataclass(frozen=True)
class Annotated:
    obs: Any
    """A pandas frame."""
    matrix: Any
    """SciPy CSR, by the panel's numbers."""
    panel: Panel


def is_anndata(x: Any) -> bool:
    """Asking anndata would mean importing it."""
    return hasattr(x, "var_names") and hasattr(x, "obs")


def take_apart(data: Any, expected: Expected, where: str) -> Annotated:
    from scipy.sparse import csr_array

    genes = Genes.of(list(map(str, data.var_names)), expected, where)
    layer = genes.panel.layer
    check_layer(layer, data.X is not None, list(data.layers), where)
    matrix = data.X if layer is None else data.layers[layer]
    if hasattr(matrix, "to_memory"):  # It is backed by a file.
        matrix = matrix.to_memory()
    genes.report(where)
    return Annotated(data.obs, genes.renumbered(csr_array(matrix)), genes.panel)

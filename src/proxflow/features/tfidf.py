"""Inverse document frequencies, and the row factors that give TF-IDF rows unit length."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.chunks import Chunk, Sink
from proxflow.data.design import PartTotals, Resampling
from proxflow.data.table import Csr
from proxflow.features.sparse import slots_for, values_of
from proxflow.features.sweeps import DesignChunk
from proxflow.kernels.moments import add_products


def document_count(totals: PartTotals, folds: Resampling) -> Floats:
    """(fits,) N, which only smooths.

    Were it the total weight, weights in large units would give unseen words a huge IDF.
    """
    return totals.training_rows(folds).astype(np.float64)


def smooth_idf(share: Floats, documents: Floats) -> Floats:
    """ln((1 + N) / (1 + df)) + 1, where `share` is df / N."""
    idf: Floats = np.log((1 + documents) / (1 + share * documents)) + 1
    return idf


def plain_idf(share: Floats) -> Floats:
    """ln(N / df), and 0 for a word that no document has."""
    return np.log(1 / np.where(share > 0, share, 1))


def unit_factors(block: Csr, slots: Ints, squared_idf: Floats) -> Floats:
    """(rows, fits): 1 / norm(count * idf), or 0 for an empty row. `squared_idf` is by slot."""
    squares = np.zeros((len(block.starts) - 1, squared_idf.shape[1]))
    add_products(block.starts, block.columns, values_of(block) ** 2, slots, squared_idf, squares)
    return np.divide(1, np.sqrt(squares), out=squares, where=squares > 0)


@dataclass(frozen=True)
class FactorWriter:
    """Stores the row factors of every text block beside each design chunk."""

    blocks: Mapping[int, Ints]
    """The addresses of each text block."""
    squared_idf: Floats
    """(slots, fits), for those addresses end to end."""
    space: int
    sink: Sink

    def __call__(self, pieces: Iterable[DesignChunk]) -> tuple[Chunk, ...]:
        slots = slots_for(np.concatenate(list(self.blocks.values())), self.space)
        return tuple(self._write(piece, slots) for piece in pieces)

    def _write(self, piece: DesignChunk, slots: Ints) -> Chunk:
        sparse = piece.load().sparse
        factors = {str(b): unit_factors(sparse[b], slots, self.squared_idf) for b in self.blocks}
        return self.sink.write(f"factors-{piece.index:06}", piece.rows, factors)

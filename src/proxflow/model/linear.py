"""From a block of rows to margins."""

from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.table import Csr, Rows
from proxflow.features.encode import Encoded, encode, slices
from proxflow.features.featurizer import Featurizer
from proxflow.features.sparse import slots_for, values_of
from proxflow.features.tfidf import unit_factors
from proxflow.kernels.moments import add_products

_SLICE_BYTES = 2**25


@dataclass(frozen=True)
class Weights:
    """The non-zero rows of a weight matrix."""

    places: Ints
    values: Floats
    """(places, outputs)"""


@dataclass(frozen=True)
class RowNorm:
    """What it takes to give TF-IDF rows unit length: the IDF of every word, weighted or not."""

    addresses: Ints
    idf: Floats
    unseen_idf: float


@dataclass(frozen=True)
class Margins:
    values: Floats
    """(rows, outputs), offsets included."""
    unseen: Ints
    """For each categorical column, the rows with a level that training did not have."""


@dataclass(frozen=True)
class Linear:
    """A linear function of a featurizer's features. Holds arrays and numbers only."""

    featurizer: Featurizer
    intercept: Floats
    dense: Weights
    """By row of the dense block."""
    sparse: Weights
    """By address. A word's weight includes its IDF."""
    row_norm: RowNorm | None

    def margins(self, rows: Rows, chosen: Ints | None = None) -> Margins:
        """Of the `chosen` rows, or of all."""
        chosen = np.arange(rows.count) if chosen is None else chosen
        values, unseen = [], np.zeros(len(rows.categorical), np.int64)
        for part in slices(self.featurizer, rows, chosen, _SLICE_BYTES):
            encoded = encode(self.featurizer, rows, part)
            values.append(self._dense_part(encoded) + self._sparse_part(encoded) + self.intercept)
            unseen += encoded.unseen
        offset = 0.0 if rows.offset is None else rows.offset[chosen, None]
        return Margins(np.concatenate(values) + offset, unseen)

    def _dense_part(self, encoded: Encoded) -> Floats:
        return encoded.dense[self.dense.places].astype(np.float64, copy=False).T @ self.dense.values

    def _sparse_part(self, encoded: Encoded) -> Floats:
        layout = self.featurizer.layout
        slots = slots_for(self.sparse.places, layout.size)
        weights = np.vstack([np.zeros_like(self.intercept), self.sparse.values])
        total = np.zeros((encoded.dense.shape[1], len(self.intercept)))
        for block, rows in zip(layout.blocks, encoded.sparse, strict=True):
            product = np.zeros_like(total)
            add_products(rows.starts, rows.columns, values_of(rows), slots, weights, product)
            total += product * self._row_factors(rows) if block.kind == "text" else product
        return total

    def _row_factors(self, words: Csr) -> Floats | float:
        if (norm := self.row_norm) is None:
            return 1.0
        slots = slots_for(norm.addresses, self.featurizer.layout.size)
        return unit_factors(words, slots, np.append(norm.unseen_idf, norm.idf)[:, None] ** 2)

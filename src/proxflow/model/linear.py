"""From a block of rows to margins."""

from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.table import Rows
from proxflow.features.encode import Encoded, encode
from proxflow.features.featurizer import Featurizer
from proxflow.features.sparse import slots_for, values_of
from proxflow.features.tfidf import unit_factors
from proxflow.kernels.moments import add_products

_SLICE_BYTES = 2**24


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
        parts = encode(self.featurizer, rows, chosen, _SLICE_BYTES)
        evaluate = _Evaluator(self)
        values, unseen = zip(*((evaluate(part), part.unseen) for part in parts), strict=True)
        offset = 0.0 if rows.offset is None else rows.offset[chosen, None]
        return Margins(np.concatenate(values) + offset, np.sum(unseen, axis=0))


class _Evaluator:
    """Holds the lookup tables, which are as long as the address space and so are not kept."""

    def __init__(self, linear: Linear) -> None:
        self.linear = linear
        space = linear.featurizer.layout.size
        self.slots = slots_for(linear.sparse.places, space)
        self.weights = np.vstack([np.zeros_like(linear.intercept), linear.sparse.values])
        if norm := linear.row_norm:
            self.word_slots = slots_for(norm.addresses, space)
            self.squared_idf = np.append(norm.unseen_idf, norm.idf)[:, None] ** 2

    def __call__(self, encoded: Encoded) -> Floats:
        linear = self.linear
        dense = encoded.dense[linear.dense.places].astype(np.float64, copy=False)
        total: Floats = dense.T @ linear.dense.values + linear.intercept
        for block, x in zip(linear.featurizer.layout.blocks, encoded.sparse, strict=True):
            product = np.zeros(total.shape)
            add_products(x.starts, x.columns, values_of(x), self.slots, self.weights, product)
            if block.kind == "text" and linear.row_norm:
                product *= unit_factors(x, self.word_slots, self.squared_idf)
            total += product
        return total

"""From a block of rows to margins."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.table import Rows, Schema
from proxflow.features.batch import Batch
from proxflow.features.featurizer import Block, Encoded, Featurizer
from proxflow.features.record import Record, are_finite, are_indices
from proxflow.features.sparse import slots_for, values_of
from proxflow.features.terms.words import Words
from proxflow.features.tfidf import unit_factors
from proxflow.kernels.moments import add_products
from proxflow.model.levels import Fingerprints

_SLICE_BYTES = 2**24


@dataclass(frozen=True)
class Weights:
    """The non-zero rows of a weight matrix."""

    places: Ints
    values: Floats
    """(places, outputs)"""

    def is_sound(self, size: int, outputs: int) -> bool:
        return are_indices(self.places, size) and are_finite(self.values, len(self.places), outputs)


@dataclass(frozen=True)
class RowNorm:
    """What it takes to give TF-IDF rows unit length: the IDF of every word, weighted or not."""

    addresses: Ints
    idf: Floats
    unseen_idf: float

    def moved(self, old: Featurizer, new: Featurizer) -> "RowNorm | None":
        """For a featurizer with fewer terms."""
        before, addresses, idf = _text_blocks(old), [], []
        for column, block in _text_blocks(new).items():
            own = before[column].holds(self.addresses)
            addresses.append(self.addresses[own] - before[column].start + block.start)
            idf.append(self.idf[own])
        if not addresses:
            return None
        return RowNorm(np.concatenate(addresses), np.concatenate(idf), self.unseen_idf)

    def is_sound(self, space: int) -> bool:
        idf = np.append(self.idf, self.unseen_idf)
        return are_indices(self.addresses, space) and are_finite(idf, len(self.addresses) + 1)


@dataclass(frozen=True)
class Margins:
    values: Floats
    """(rows, outputs), offsets included."""
    unseen: Ints
    """For each categorical column, the values with a level that training did not have."""


@dataclass(frozen=True)
class Entries:
    """The values that some rows have of the sparse features with a weight."""

    rows: Ints
    features: Ints
    """Indices into `Linear.weights`."""
    values: Floats


@dataclass(frozen=True)
class Linear(Record):
    """A linear function of a featurizer's features. Holds arrays and numbers only."""

    featurizer: Featurizer
    intercept: Floats
    dense: Weights
    """By row of the dense block."""
    sparse: Weights
    """By address. A word's weight includes its IDF."""
    row_norm: RowNorm | None
    seen: tuple[Fingerprints, ...]

    @classmethod
    def of(
        cls,
        featurizer: Featurizer,
        intercept: Floats,
        features: Ints,
        weights: Floats,
        row_norm: RowNorm | None,
    ) -> "Linear":
        """`weights` is (features, outputs). Nothing is kept of the features whose weights are 0."""
        used = weights.any(axis=1)
        pruned, features = featurizer.pruned(features[used])
        values, is_dense = weights[used].astype(np.float64), features < pruned.dense
        return cls(
            pruned,
            np.array(intercept, np.float64),
            Weights(features[is_dense], values[is_dense]),
            Weights(features[~is_dense] - pruned.dense, values[~is_dense]),
            row_norm and row_norm.moved(featurizer, pruned),
            tuple(map(Fingerprints.of, featurizer.categories)),
        )

    @property
    def features(self) -> Ints:
        """The numbers of those that have a weight."""
        return np.append(self.dense.places, self.featurizer.dense + self.sparse.places)

    @property
    def weights(self) -> Floats:
        """(features, outputs)"""
        return np.vstack([self.dense.values, self.sparse.values])

    def margins(self, rows: Rows, chosen: Ints | None = None) -> Margins:
        """Of the `chosen` rows, or of all."""
        batch = Batch(rows, chosen)
        parts = [self.evaluate(part) for part in self.encode(batch)]
        values = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if rows.offset is not None:
            values += rows.offset[batch.order, None]
        unseen = np.zeros(len(rows.categorical), np.int64)
        for levels in self.seen:
            unseen[levels.column] = levels.count_unseen(batch)
        return Margins(values, unseen)

    def is_sound(self, schema: Schema) -> bool:
        """Kernels do not check their indices, so a model from a file is checked once, here."""
        featurizer, outputs = self.featurizer, self.intercept.size
        return (
            featurizer.is_sound(schema)
            and outputs > 0
            and are_finite(self.intercept, outputs)
            and self.dense.is_sound(featurizer.dense, outputs)
            and self.sparse.is_sound(featurizer.address_space, outputs)
            and (self.row_norm is None or self.row_norm.is_sound(featurizer.address_space))
            and all(levels.is_sound(schema) for levels in self.seen)
        )

    def encode(self, batch: Batch) -> Iterator[Encoded]:
        return self.featurizer.encode(batch, _SLICE_BYTES)

    def evaluate(self, encoded: Encoded) -> Floats:
        """(rows, outputs), without offsets."""
        dense = encoded.dense[self.dense.places].astype(np.float64, copy=False)
        total: Floats = dense.T @ self.dense.values + self.intercept
        for block, x in zip(self.featurizer.blocks, encoded.sparse, strict=True):
            product = np.zeros(total.shape)
            add_products(x.starts, x.columns, values_of(x), *self._weight_table, product)
            if self.row_norm and block.is_text:
                product *= unit_factors(x, *self._idf_table)
            total += product
        return total

    def entries(self, encoded: Encoded) -> Entries:
        none = np.empty(0, np.int64)
        found: list[tuple[Ints, Ints, Floats]] = [(none, none, np.empty(0))]
        for block, x in zip(self.featurizer.blocks, encoded.sparse, strict=True):
            slots = self._weight_table[0][x.columns]
            used = np.flatnonzero(slots)
            rows = x.starts.searchsorted(used, "right") - 1
            values = np.ones(len(used)) if x.values is None else x.values[used]
            if self.row_norm and block.is_text:
                values = values * unit_factors(x, *self._idf_table)[rows, 0]
            found.append((rows, len(self.dense.places) - 1 + slots[used], values))
        return Entries(*map(np.concatenate, zip(*found, strict=True)))

    @cached_property
    def _weight_table(self) -> tuple[Ints, Floats]:
        slots = slots_for(self.sparse.places, self.featurizer.address_space)
        return slots, np.vstack([np.zeros_like(self.intercept), self.sparse.values])

    @cached_property
    def _idf_table(self) -> tuple[Ints, Floats]:
        assert self.row_norm is not None
        slots = slots_for(self.row_norm.addresses, self.featurizer.address_space)
        return slots, np.append(self.row_norm.unseen_idf, self.row_norm.idf)[:, None] ** 2


def _text_blocks(featurizer: Featurizer) -> dict[int, Block]:
    """By column."""
    return {
        block.term.column: block for block in featurizer.blocks if isinstance(block.term, Words)
    }

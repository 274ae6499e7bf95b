"""A model beside the data that trained it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.design import Design, Scaling
from proxflow.data.table import Rows, Table
from proxflow.features import Featurizer
from proxflow.model import Model
from proxflow.split import Split, SplitChunk


@dataclass(frozen=True)
class Fitted:
    model: Model
    weights: Floats
    """(design's features, outputs)"""
    table: Table
    split: Split
    featurizer: Featurizer
    """With every level, where the model's own has forgotten those that it does not use."""
    design: Design
    scaling: Scaling

    def weights_of(self, term: int) -> Floats:
        """(places, outputs) of the featurizer's term with this index."""
        start, stop = self.featurizer.starts[term : term + 2]
        numbers, values = self._nonzero
        own = slice(*numbers.searchsorted([start, stop]))
        weights = np.zeros((stop - start, values.shape[1]))
        weights[numbers[own] - start] = values[own]
        return weights

    @cached_property
    def _nonzero(self) -> tuple[Ints, Floats]:
        used = np.flatnonzero(self.weights.any(axis=1))
        numbers = self.featurizer.numbers_of(self.design.addresses)[used]
        return np.sort(numbers), self.weights[used[numbers.argsort()]]


def training_rows(piece: SplitChunk, parts: Ints, most: int | None) -> tuple[Rows, Ints]:
    """A chunk, and which of its rows are in these parts: all, or so many at random."""
    rows, part = piece.load()
    chosen = np.flatnonzero(np.isin(part, parts))
    if most is not None and most < len(chosen):
        chosen = np.sort(np.random.default_rng(piece.index).choice(chosen, most, replace=False))
    return rows, chosen

"""Coefficients in the order of the columns of X, rather than in the solver's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import coo_array

from proxflow.arrays import Array, Floats, Ints
from proxflow.data.executor import Executor
from proxflow.estimators.stages import Prepared
from proxflow.features import feature_names
from proxflow.selection import Outcome


@dataclass(frozen=True)
class Arrangement:
    places: Ints
    """Where each of the design's features goes."""
    width: int
    idf: Floats
    """By feature. The solver's weights include it, and reported coefficients do not."""

    def coefficients(self, outcome: Outcome) -> Floats:
        """(outputs, width)"""
        weights = outcome.final.weights
        arranged = np.zeros((weights.shape[1], self.width))
        arranged[:, self.places] = weights.T / self.idf
        return arranged

    def path(self, outcome: Outcome, shape: tuple[int, ...]) -> Any:
        """A sparse (lambdas, *shape) array."""
        path = outcome.path_weights.tocoo()
        feature, output = np.divmod(path.col, outcome.final.weights.shape[1])
        column = output.astype(np.int64) * self.width + self.places[feature]
        flat = path.shape[0], int(np.prod(shape))
        arranged: Any = coo_array((path.data / self.idf[feature], (path.row, column)), shape=flat)
        return arranged.reshape((flat[0], *shape))


def arrange(prepared: Prepared, columns: int) -> Arrangement:
    """A sparse matrix keeps all its `columns`, the empty ones too. Otherwise numbers come first."""
    design, idf = prepared.design, prepared.scaling.idf
    idf = np.ones(design.features) if idf is None else np.where(idf > 0, idf, 1)
    if prepared.table.schema.sparse:
        return Arrangement(np.array(design.inputs, np.int64)[design.source], columns, idf)
    ranks = np.argsort(np.argsort(design.addresses))
    return Arrangement(np.append(np.arange(design.dense), design.dense + ranks), len(idf), idf)


def arranged_names(prepared: Prepared, places: Ints, executor: Executor) -> Array | None:
    """None for a sparse matrix, whose features are simply its columns."""
    if prepared.table.schema.sparse:
        return None
    featurizer, design, table = prepared.featurizer, prepared.design, prepared.table
    if design.features == design.dense == len(table.schema.numeric):
        return np.array(table.schema.numeric, object)  # Much faster, for a wide table.
    return np.array(feature_names(featurizer, design, table, np.argsort(places), executor), object)

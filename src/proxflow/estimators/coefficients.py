"""Coefficients in the order of the columns of X, rather than in the solver's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import coo_array

from proxflow.arrays import Array, Floats, Ints, Mask
from proxflow.data.executor import Executor
from proxflow.estimators.stages import Prepared
from proxflow.features import feature_names
from proxflow.features.terms.numbers import missing_name
from proxflow.ingest.wide import places as places_of
from proxflow.selection import Outcome

_ASKED_FOR = ("data.ignore", "not in data.features")


@dataclass(frozen=True)
class Arrangement:
    places: Ints
    """Where each of the design's features goes."""
    width: int
    idf: Floats
    """By feature. The solver's weights include it, and reported coefficients do not."""
    apart: Mask
    """By feature: flags of missing values that share their column's place, in another array."""

    def coefficients(self, outcome: Outcome, *, apart: bool = False) -> Floats:
        """(outputs, width)"""
        weights, chosen = outcome.final.weights, self.apart == apart
        arranged = np.zeros((weights.shape[1], self.width))
        arranged[:, self.places[chosen]] = (weights.T / self.idf)[:, chosen]
        return arranged

    def names(self, arranged: Array | None, features: Ints) -> list[str]:
        """Of the design's features, from the names that `arranged_names` has already found."""
        places = self.places[features]
        names = map(str, places.tolist()) if arranged is None else arranged[places]
        pairs = zip(names, self.apart[features], strict=True)
        return [missing_name(name) if is_apart else name for name, is_apart in pairs]

    def path(self, outcome: Outcome, shape: tuple[int, ...]) -> Any:
        """A sparse (lambdas, *shape) array."""
        path = outcome.path_weights.tocoo()
        feature, output = np.divmod(path.col, outcome.final.weights.shape[1])
        column = output.astype(np.int64) * self.width + self.places[feature]
        values, kept = path.data / self.idf[feature], ~self.apart[feature]
        flat = path.shape[0], int(np.prod(shape))
        arranged: Any = coo_array((values[kept], (path.row[kept], column[kept])), shape=flat)
        return arranged.reshape((flat[0], *shape))


def arrange(prepared: Prepared, columns: int) -> Arrangement:
    """Input of numbers alone has one place for each column. Otherwise numbers come first."""
    design, idf = prepared.design, prepared.scaling.idf
    idf = np.ones(design.features) if idf is None else np.where(idf > 0, idf, 1)
    nothing = np.zeros(design.features, np.bool_)
    if (schema := prepared.table.schema).sparse and not schema.inputs:
        numbers = places_of(design.inputs, schema.panel.names) if schema.panel else design.inputs
        return Arrangement(np.array(numbers, np.int64)[design.source], columns, idf, nothing)
    if (names := _number_columns(prepared)) is not None:
        used = set(design.inputs)
        places = np.flatnonzero([name in used for name in names])
        return Arrangement(places[design.source], len(names), idf, design.is_missing_flag)
    ranks = np.argsort(np.argsort(design.addresses))
    places = np.append(np.arange(design.dense), design.dense + ranks)
    return Arrangement(places, len(idf), idf, nothing)


def arranged_names(prepared: Prepared, places: Ints, executor: Executor) -> Array | None:
    """None for a sparse matrix, whose features are simply its columns."""
    if (schema := prepared.table.schema).sparse and not schema.inputs:
        return np.array(schema.panel.names, object) if schema.panel else None
    if (names := _number_columns(prepared)) is not None:
        return np.array(names, object)
    featurizer, design, table = prepared.featurizer, prepared.design, prepared.table
    return np.array(feature_names(featurizer, design, table, np.argsort(places), executor), object)


def _number_columns(prepared: Prepared) -> list[str] | None:
    """None unless every feature is a column as it stands, or its flag for missing values.

    A column that was left out unasked, such as an id, is among them. So `coef_` lines up with X,
    as scikit-learn's feature selectors need.
    """
    design, numeric = prepared.design, prepared.table.schema.numeric
    if not prepared.featurizer.is_plain or len(numeric) != len(design.inputs):
        return None
    used = set(numeric)
    return [
        note.name
        for note in prepared.table.notes
        if note.name in used or (note.role == "ignore" and note.reason not in _ASKED_FOR)
    ]

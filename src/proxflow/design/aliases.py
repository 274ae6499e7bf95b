"""Unpenalized features that others add up to, such as the last dummy of a category.

No data can tell their coefficients apart, so they are left out, as R's `lm` does.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.design.blocks import Span
from proxflow.design.curvature import add_half_grams
from proxflow.design.exact import Triangles, triangle
from proxflow.design.objective import RowObjective
from proxflow.design.passes import Models
from proxflow.design.training import Training
from proxflow.design.view import make_view

_MOST_FEATURES = 2048
"""More are left to the solver, whose steps never move along a direction without effect."""
_SURELY_INDEPENDENT = 1e-8
"""An eigenvalue of the columns' correlations that rounding cannot have made."""
_ALIASED = 3e-11
"""Of a column's length. Fitting what is new in it would leave margins with under five digits."""


def find_aliases(training: Training, features: Ints) -> Ints:
    """Those of `features`, which ascend, that the intercept and earlier ones add up to.

    Earlier means an earlier input column. Within a category the first level goes, as in R.
    """
    if not 1 < len(features) <= _MOST_FEATURES:
        return features[:0]
    sweep, full = training.sweep, training.design.folds.full
    view = make_view(training, np.append(0, features + 1))
    models = RowObjective(training, view, np.array([full]), np.ones(1)).models(
        np.zeros((view.size, training.outputs))
    )
    addresses = np.append(np.zeros(len(view.features.dense)), view.features.addresses)
    order = np.append(0, 1 + np.lexsort((-addresses, _ranks(training, features))))
    order = order[view.multiplier[order, full] > 0]

    nanoseconds = sweep.rows * (50 + 0.03 * view.size**2)
    half = sweep.run("aliases", partial(_half_gram, models), nanoseconds)
    gram = (half + half.T)[np.ix_(order, order)]
    lengths = np.sqrt(np.diag(gram))
    if np.linalg.eigvalsh(gram / np.outer(lengths, lengths)).min(initial=1) > _SURELY_INDEPENDENT:
        return features[:0]
    factor = sweep.run("aliases", partial(_balanced_factor, models), 4 * nanoseconds).values[0]
    return np.sort(features[order[_dependent(factor[:, order])] - 1])


def _ranks(training: Training, features: Ints) -> Ints:
    """Numbers come first, in their own order, and then each sparse input."""
    design = training.design
    return np.where(features < design.dense, features, design.dense + 1 + design.source[features])


def _half_gram(models: Models, spans: Iterable[Span]) -> Floats:
    halves = np.zeros((1, models.features.size, models.features.size))
    for block, margins in models.margins(spans):
        trains = models.family_rows(block, margins)[1].T > 0
        add_half_grams(block, trains.astype(np.float64), models.fit_of_column, halves)
    return np.asarray(halves[0])


def _balanced_factor(models: Models, spans: Iterable[Span]) -> Triangles:
    """The R of the rows, each scaled so that no cell is far above its column's typical size.

    That leaves the rank alone. Otherwise one row with two extreme cells would make their columns
    look like copies.
    """
    size = models.features.size
    factor: Floats = np.zeros((size, size))
    for block, margins in models.margins(spans):
        trains = models.family_rows(block, margins)[1][:, 0] > 0
        x = block.matrix(size, models.fit_of_column[0])[trains]
        present = x != 0
        logs = np.log(np.abs(x), where=present, out=np.zeros_like(x))
        typical = np.exp(logs.sum(axis=0) / np.maximum(present.sum(axis=0), 1))
        x /= (np.abs(x) / typical).max(axis=1, keepdims=True)
        factor = triangle(np.vstack([factor, x]))
    return Triangles(factor[None])


def _dependent(columns: Floats) -> Mask:
    """By Gram-Schmidt, applied twice so that the basis stays orthogonal."""
    basis, rank = np.zeros(columns.shape[::-1]), 0
    dependent = np.ones(columns.shape[1], np.bool_)
    for at, column in enumerate(columns.T):
        new = column
        for _ in range(2):
            new = new - basis[:rank] @ new @ basis[:rank]
        if (length := np.linalg.norm(new)) > _ALIASED * np.linalg.norm(column):
            basis[rank], rank, dependent[at] = new / length, rank + 1, False
    return dependent

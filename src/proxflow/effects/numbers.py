"""Ranges for the strongest columns that a model takes as numbers, with their effect in each."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.executor import Executor
from proxflow.data.table import Rows
from proxflow.effects.fitted import Fitted, training_rows
from proxflow.effects.levels import Listing, ranges
from proxflow.features.batch import Batch
from proxflow.features.term import DenseTerm
from proxflow.features.terms.bins import Bins
from proxflow.split import SplitChunk

_COLUMNS = 12
_ROWS_OF_A_CHUNK = 4000
_SHARES = np.array([0.02, *np.arange(1, 10) / 10, 0.98])
"""Below each edge. Models go wrong in the tails, so those have their own ranges."""


def number_listing(
    fitted: Fitted, pieces: Sequence[SplitChunk], parts: Ints, executor: Executor
) -> Listing | None:
    """The ranges come from a sample of `pieces`."""
    if not len(columns := _strongest(fitted)):
        return None
    sample = np.hstack(list(executor.map("ranges", pieces, partial(_sample, columns, parts))))
    present = np.asarray(~np.isnan(sample).all(axis=1))
    if not present.any():
        return None
    values = [each[~np.isnan(each)] for each in sample[present]]
    bins = Bins.of(columns[present], list(map(_edges, values)))
    unknown = np.zeros((bins.size, fitted.weights.shape[1]))
    found = []
    for j, levels in enumerate(ranges(bins, unknown, fitted.table.schema)):
        ranks = bins.edges_of(j).searchsorted(values[j], "right")
        medians = np.array([np.median(values[j][ranks == r]) for r in range(len(levels.names))])
        effect = effect_at(fitted, bins.columns[j], medians)
        found.append(replace(levels, coefficients=effect, medians=medians))
    return Listing(bins, found)


def effect_at(fitted: Fitted, column: int, values: Floats) -> Floats:
    """(values, outputs) what a column's number, logarithm, spline and powers add to the margin."""
    featurizer = fitted.featurizer
    numeric = np.zeros((len(fitted.table.schema.numeric), len(values)))
    numeric[column] = values
    batch = Batch(Rows(len(values), numeric))
    features = np.flatnonzero(fitted.design.source[: featurizer.dense] == column)
    effect = np.zeros((len(values), fitted.weights.shape[1]))
    for share in featurizer.shares(features):
        term, places = share.term.pruned(share.places)
        assert isinstance(term, DenseTerm)
        effect += term.values(batch)[places].T @ fitted.weights[features[share.where]]
    return effect


def _strongest(fitted: Fitted) -> Ints:
    design, count = fitted.design, len(fitted.table.schema.numeric)
    source, dense = design.source[: design.dense], slice(design.dense)
    deviation = np.sqrt(fitted.scaling.variance[dense, design.folds.full])
    strength = np.abs(fitted.weights[dense]).max(axis=1) * deviation
    own = (source >= 0) & (source < count)
    totals = np.bincount(source[own], strength[own], count)
    columns = np.argsort(-totals, kind="stable")[:_COLUMNS]
    return np.sort(columns[totals[columns] > 0])


def _sample(columns: Ints, parts: Ints, piece: SplitChunk) -> Floats:
    rows, chosen = training_rows(piece, parts, _ROWS_OF_A_CHUNK)
    return np.asarray(rows.numeric[np.ix_(columns, chosen)], np.float64)


def _edges(values: Floats) -> Floats:
    """Quantiles, rounded for reading, between which no range is empty."""
    quantiles = np.unique([values.min(), *np.quantile(values, _SHARES, method="inverted_cdf")])
    decimals = 1 - np.floor(np.log10(np.diff(quantiles))).astype(int)
    edges = np.unique(list(map(round, quantiles[1:].tolist(), decimals.tolist())))
    occupied = np.unique(edges.searchsorted(values, "right"))
    return np.asarray(edges[occupied[1:] - 1], np.float64)

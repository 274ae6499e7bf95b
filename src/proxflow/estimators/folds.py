"""Folds from a scikit-learn splitter, or from a list of (train, test) row numbers."""

from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from proxflow.arrays import Ints
from proxflow.data.chunks import Sink
from proxflow.data.design import Resampling
from proxflow.data.table import Table
from proxflow.errors import ConfigError
from proxflow.estimators.samples import Samples, is_lazy
from proxflow.split import Split
from proxflow.split.census import MAX_FOLDS

_TRAINS, _VALIDATES = 1, 2


def split_as_told(cv: Any, samples: Samples, table: Table, plain: Split, sink: Sink) -> Split:
    """`plain` is the split with no folds, which knows the rows that are not to be used."""
    part = np.concatenate([chunk.load()["part"] for chunk in plain.parts])
    used = part == 0
    # Rows that play the same role in every fold make up a part.
    by_row = _roles(cv, samples)[used]
    as_bytes = by_row.view(f"V{by_row.shape[1]}").ravel()  # Sorts much faster than `axis=0`.
    _, first, part[used] = np.unique(as_bytes, return_index=True, return_inverse=True)
    roles = by_row[first]
    everyone = np.ones((len(roles), 1), np.bool_)
    folds = Resampling(
        np.hstack([roles == _TRAINS, everyone]), np.hstack([roles == _VALIDATES, ~everyone])
    )
    _check(folds)
    pieces = np.split(part, np.cumsum([chunk.rows for chunk in table.chunks])[:-1])
    parts = (sink.write(f"folds-{at}", len(own), {"part": own}) for at, own in enumerate(pieces))
    return Split(folds, tuple(parts), np.array([(own >= 0).sum() for own in pieces]), 0)


def _roles(cv: Any, samples: Samples) -> Ints:
    """(rows, folds)"""
    if is_lazy(samples.X):
        raise ConfigError(
            "cv", "a splitter cannot divide Dask data. Give a number of folds, or data.fold."
        )
    groups = samples.beside.get("groups")
    groups = samples.X[groups] if isinstance(groups, str) else groups
    columns = []
    for train, test in check_cv(cv).split(samples.X, samples.y, groups):
        columns.append(role := np.zeros(len(samples.y), np.int8))
        role[train] = _TRAINS
        if role[test].any() or len(columns) > MAX_FOLDS:
            raise ConfigError(
                "cv", f"expected up to {MAX_FOLDS} folds, none of which tests a training row."
            )
        role[test] = _VALIDATES
        if np.count_nonzero(role) != len(role[train]) + len(role[test]):
            raise ConfigError("cv", "a fold repeats a row. Use sample_weight, or GridSearchCV.")
    if not columns:
        raise ConfigError("cv", "it gives no folds. A generator can be used only once.")
    return np.column_stack(columns)


def _check(folds: Resampling) -> None:
    if folds.validates.sum(axis=1).max() > 1 or len(folds.trains) > 10 * MAX_FOLDS:
        raise ConfigError(
            "cv",
            "folds must divide the rows into blocks, and test no row twice, as KFold, GroupKFold "
            "and TimeSeriesSplit do. GridSearchCV takes any other splitter.",
        )
    if not (folds.trains.any(axis=0).all() and folds.validates[:, : folds.full].any(axis=0).all()):
        raise ConfigError("cv", "a fold has no row with weight to train on, or none to test.")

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
from proxflow.split.scheme import TRAINS, VALIDATES, parts_by_role

MAX_PARTS = 10_000
"""Scaling holds sums for each part, and a splitter that shuffles anew can make one of each row."""


def split_as_told(cv: Any, samples: Samples, table: Table, plain: Split, sink: Sink) -> Split:
    """`plain` is the split with no folds, which knows the rows that are not to be used."""
    part = np.concatenate([chunk.load()["part"] for chunk in plain.parts])
    used = part == 0
    by_fold = _roles(cv, samples)[used]
    everyone = np.full((len(by_fold), 1), TRAINS, np.int8)
    folds, own_parts = parts_by_role(np.hstack([by_fold, everyone]))
    _check(folds)
    part[used] = own_parts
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
        role[train] = TRAINS
        if role[test].any() or len(columns) > MAX_FOLDS:
            raise ConfigError(
                "cv", f"expected up to {MAX_FOLDS} folds, none of which tests a training row."
            )
        role[test] = VALIDATES
        if np.count_nonzero(role) != len(role[train]) + len(role[test]):
            raise ConfigError("cv", "a fold repeats a row. Use sample_weight, or GridSearchCV.")
    if not columns:
        raise ConfigError("cv", "it gives no folds. A generator can be used only once.")
    return np.column_stack(columns)


def _check(folds: Resampling) -> None:
    if len(folds.trains) > MAX_PARTS:
        raise ConfigError(
            "cv",
            f"its folds cut the rows into {len(folds.trains):,} sets that differ in where they "
            f"train and test, and the limit is {MAX_PARTS:,}. Give a number of folds, with "
            "settings={'cv.repeats': ...}, which has no such limit.",
        )
    if not (folds.trains.any(axis=0).all() and folds.validates[:, : folds.full].any(axis=0).all()):
        raise ConfigError("cv", "a fold has no row with weight to train on, or none to test.")

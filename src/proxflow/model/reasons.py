"""Why a row has its margin: what each column adds to that of the average training row.

A feature contributes weight * (value - mean). The features of one column, or of one interaction,
are one reason, since a row that is in Paris is thereby not in Oslo. Words and the levels of a list
are a reason each, and those that a row lacks are one more.
"""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from proxflow.arrays import Array, Floats, Ints, Mask
from proxflow.data.table import Rows, Schema, Strings
from proxflow.errors import ProxflowError
from proxflow.features.batch import Batch
from proxflow.features.featurizer import Encoded
from proxflow.features.record import are_finite, are_strings
from proxflow.model.linear import Entries, Linear

_MOST_REASONS = 1000
NO_REASON = -1


@dataclass(frozen=True)
class Legend:
    """Of the features that have a weight, in the order of `Linear.weights`."""

    names: Strings
    means: Floats
    """Over the training rows, by row weight."""

    def is_sound(self, features: int) -> bool:
        named = are_strings(self.names) and len(self.names.to_list()) == features
        return named and are_finite(self.means, features)


@dataclass(frozen=True)
class Reasons:
    """(rows, count), the largest in size first."""

    labels: Ints
    """Indices into the explainer's `labels`; `NO_REASON` where a row has no more."""
    contributions: Floats


class Explainer:
    def __init__(self, linear: Linear, legend: Legend, weights: Floats, schema: Schema) -> None:
        """`weights` are (features, scores). Of several scores, a row's highest is explained."""
        self.linear, self.weights, self.means = linear, weights, legend.means
        self.dense, names = len(linear.dense.places), legend.names.to_list()
        self.groups, self.itemized, subjects = _grouped(linear, schema)
        self.sizes = np.bincount(self.groups, minlength=len(subjects))
        dense_sizes = np.bincount(self.groups[: self.dense], minlength=len(subjects))
        for feature, group in enumerate(self.groups[: self.dense].tolist()):
            if dense_sizes[group] == 1:
                subjects[group] = names[feature]
        self.labels: Array = np.array([*subjects, *names], object)
        """Those of the groups, and then those of the features."""
        self.absent = np.zeros((weights.shape[1], len(subjects)))
        """(scores, groups): the contribution of a row that has no sparse feature."""
        sparse = slice(self.dense, None)
        np.add.at(self.absent.T, self.groups[sparse], -weights[sparse] * self.means[sparse, None])

    def reasons(self, rows: Rows, count: int) -> Reasons:
        parts = [self._largest(encoded, count) for encoded in self.linear.encode(Batch(rows))]
        return Reasons(
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.contributions for part in parts]),
        )

    def _largest(self, encoded: Encoded, count: int) -> Reasons:
        rows = len(encoded.order)
        score = np.zeros(rows, np.intp)
        if self.weights.shape[1] > 1:
            score = self.linear.evaluate(encoded).argmax(axis=1)
        entries = self.linear.entries(encoded)
        weight = self.weights[entries.features, score[entries.rows]]
        totals, labels = self._by_group(encoded, score, entries, weight)
        leaders = np.argsort(-np.abs(totals), axis=1, kind="stable")[:, :count]
        own = self.itemized[self.groups[entries.features]]
        items = weight[own] * (entries.values[own] - self.means[entries.features[own]])
        return _ranked(
            np.append(np.arange(rows).repeat(leaders.shape[1]), entries.rows[own]),
            np.append(
                np.take_along_axis(labels, leaders, 1), len(self.sizes) + entries.features[own]
            ),
            np.append(np.take_along_axis(totals, leaders, 1), items),
            (rows, count),
        )

    def _by_group(
        self, encoded: Encoded, score: Ints, entries: Entries, weight: Floats
    ) -> tuple[Floats, Ints]:
        """(rows, groups) contributions, less those that are itemized, and their labels."""
        totals, dense = self.absent[score], slice(self.dense)
        centred = encoded.dense[self.linear.dense.places] - self.means[dense, None]
        for group, terms in zip(self.groups, centred * self.weights[dense][:, score], strict=False):
            totals[:, group] += terms
        groups = self.groups[entries.features]
        cells, is_item = (entries.rows, groups), self.itemized[groups]
        np.add.at(
            totals, cells, weight * np.where(is_item, self.means[entries.features], entries.values)
        )
        present = np.zeros(totals.shape, np.int64)
        np.add.at(present, cells, 1)
        totals[(present == self.sizes) & self.itemized] = 0  # Nothing is absent but rounding.
        labels = np.tile(np.arange(len(self.sizes)), (len(totals), 1))
        alone = (present[cells] == 1) & ~is_item
        labels[entries.rows[alone], groups[alone]] = len(self.sizes) + entries.features[alone]
        return totals, labels


def check_count(count: int) -> None:
    if not (isinstance(count, Integral) and 1 <= count <= _MOST_REASONS):
        raise ProxflowError(f"The number of reasons is from 1 to {_MOST_REASONS:,}, not {count!r}.")


def _grouped(linear: Linear, schema: Schema) -> tuple[Ints, Mask, list[str]]:
    """Each feature's group; and for each group, whether it is itemized, and its name."""
    groups, known = np.empty(len(linear.features), np.int64), dict[tuple[str, bool], int]()
    for share in linear.featurizer.shares(linear.features):
        is_itemized = share.term.is_itemized
        subjects = share.term.subjects(share.places, schema)
        groups[share.where] = [known.setdefault((s, is_itemized), len(known)) for s in subjects]
    names = [f"{subject} (absent)" if is_itemized else subject for subject, is_itemized in known]
    return groups, np.array([is_itemized for _, is_itemized in known], np.bool_), names


def _ranked(rows: Ints, labels: Ints, values: Floats, shape: tuple[int, int]) -> Reasons:
    """The largest of each row's candidates. A contribution of 0 is no reason."""
    order = np.lexsort((-np.abs(values), rows))
    order = order[values[order] != 0]
    rows = rows[order]
    ranks = np.arange(len(rows)) - rows.searchsorted(rows)
    kept = ranks < shape[1]
    reasons = Reasons(np.full(shape, NO_REASON, np.int32), np.full(shape, np.nan))
    reasons.labels[rows[kept], ranks[kept]] = labels[order[kept]]
    reasons.contributions[rows[kept], ranks[kept]] = values[order[kept]]
    return reasons

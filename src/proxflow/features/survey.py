"""The learning sweep. It sees the cross-validation rows, and never the target."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import mmh3
import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.config.settings import FeatureConfig
from proxflow.data.executor import Executor
from proxflow.data.spans import join_bytes
from proxflow.data.table import Coded, Rows, Strings, Table
from proxflow.features.bins import bin_edges, sample_of
from proxflow.features.featurizer import Categories, Featurizer, Numbers
from proxflow.features.levels import occurring, take, union
from proxflow.features.moments import merge_moments, no_moments
from proxflow.features.sparse import take_rows
from proxflow.kernels.moments import COUNT, MEAN, add_dense_moments
from proxflow.split import Split, SplitChunk
from proxflow.split.levels import sorted_levels


def learn(table: Table, split: Split, features: FeatureConfig, executor: Executor) -> Featurizer:
    total = int(split.chunk_rows.sum())
    surveyor = _Surveyor(features, total)
    pieces = split.cross_validated(table)
    survey = executor.reduce("featurize-learn", pieces, surveyor.run, surveyor.merge)

    edges = None
    if features.bins:
        sample = np.hstack(survey.samples, dtype=np.float64)
        edges = bin_edges(sample, np.concatenate(survey.sample_weights), features.bins)
    flagged = np.flatnonzero(survey.numbers[:, COUNT] < total)
    return Featurizer(
        numbers=Numbers(survey.numbers[:, MEAN].copy(), flagged, edges, features.degree),
        categories=tuple(map(_categories, table.schema.categorical, survey.levels)),
        drop_first=features.drop_first is True,
        hash_bits=features.hash_bits,
        texts=len(table.schema.text),
        ngrams=features.ngrams,
        binary=features.text_weighting == "binary",
        libsvm_width=survey.libsvm_width,
        promoted=survey.in_every_row,
    )


def _categories(name: str, levels: Strings | None) -> Categories:
    if levels is not None:
        levels = join_bytes(level.encode() for level in sorted_levels(levels.to_list()))
    return Categories(levels, mmh3.hash(name, signed=False))


@dataclass(frozen=True)
class _Survey:
    numbers: Floats
    """Moments of the values that are present."""
    samples: tuple[Floats, ...]
    sample_weights: tuple[Floats, ...]
    levels: tuple[Strings | None, ...]
    """None once there are too many."""
    libsvm_width: int
    in_every_row: Ints


@dataclass(frozen=True)
class _Surveyor:
    features: FeatureConfig
    total_rows: int

    def run(self, pieces: Iterable[SplitChunk]) -> _Survey:
        return reduce(self.merge, map(self._survey, pieces))

    def merge(self, a: _Survey, b: _Survey) -> _Survey:
        return _Survey(
            merge_moments(a.numbers, b.numbers),
            a.samples + b.samples,
            a.sample_weights + b.sample_weights,
            tuple(map(self._union, a.levels, b.levels)),
            max(a.libsvm_width, b.libsvm_width),
            np.intersect1d(a.in_every_row, b.in_every_row, assume_unique=True),
        )

    def _survey(self, piece: SplitChunk) -> _Survey:
        rows, part = piece.load()
        used = np.flatnonzero(part >= 0)
        weight = np.where(part >= 0, 1.0 if rows.weight is None else rows.weight, 0.0)
        moments = no_moments(1, len(rows.numeric))
        if len(rows.numeric):
            add_dense_moments(rows.numeric, np.array([0, rows.count]), weight, moments)
        sampled: Ints = used[:0]
        if self.features.bins:
            sampled = sample_of(used, piece.earlier, self.total_rows, len(rows.numeric))
        return _Survey(
            moments[0],
            (rows.numeric[:, sampled],),
            (weight[sampled],),
            tuple(self._levels(column, used) for column in rows.categorical),
            *_libsvm_indices(rows, used),
        )

    def _levels(self, column: Coded, used: Ints) -> Strings | None:
        found, _ = occurring(column, used)
        return take(column.levels, found) if len(found) <= self.features.max_levels else None

    def _union(self, a: Strings | None, b: Strings | None) -> Strings | None:
        if a is None or b is None:
            return None
        both = union(a, b)
        return both if len(both.offsets) - 1 <= self.features.max_levels else None


def _libsvm_indices(rows: Rows, used: Ints) -> tuple[int, Ints]:
    """One more than the largest index, and the indices that every used row has."""
    if rows.sparse is None:
        return 0, np.empty(0, np.int32)
    block = rows.sparse if len(used) == rows.count else take_rows(rows.sparse, used)
    indices, counts = np.unique(block.columns, return_counts=True)
    return int(indices.max(initial=-1)) + 1, indices[counts == len(used)]

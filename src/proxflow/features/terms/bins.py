"""Numeric columns cut into bins, with an indicator for each. One term covers all the columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa

from proxflow.arrays import Floats, Ints
from proxflow.data.spans import starts_of
from proxflow.data.table import Schema
from proxflow.features.batch import Batch, PerRow
from proxflow.features.distribution import Distribution, NumericSurvey, quantile_edges
from proxflow.features.formula import Addend, Intervals
from proxflow.features.record import are_finite, are_indices, are_offsets, are_rising_indices
from proxflow.features.term import NO_PLACE, IndicatorTerm, Origins
from proxflow.features.terms.numbers import missing_name
from proxflow.features.unhash import Naming
from proxflow.kernels.indicators import find_bins


@dataclass(frozen=True)
class Bins(IndicatorTerm):
    """A value on an edge is in the bin above it, and a missing value is in none."""

    columns: Ints
    edges: Floats
    edge_starts: Ints
    """(columns + 1,) where each column's edges begin."""
    references: Ints
    """(columns,) the rank of the bin that is left out, or `NO_PLACE`."""
    kind: Literal["bins"] = "bins"

    @classmethod
    def of(cls, columns: Ints, edges: list[Floats], references: Ints | None = None) -> "Bins":
        starts = starts_of(np.fromiter(map(len, edges), np.int64, len(edges)))
        references = np.full(len(columns), NO_PLACE) if references is None else references
        return cls(columns, np.concatenate([np.empty(0), *edges]), starts, references)

    @property
    def size(self) -> int:
        return len(self.edges) + len(self.columns)

    @property
    def width(self) -> int:
        return len(self.columns)

    def only(self, column: int) -> "Bins":
        j = int(self.columns.searchsorted(column))
        return Bins.of(self.columns[[j]], [self.edges_of(j)], self.references[[j]])

    def edges_of(self, j: int) -> Floats:
        return self.edges[self.edge_starts[j] : self.edge_starts[j + 1]]

    def labels(self, j: int) -> list[str]:
        ends = ["-inf", *_tell_apart(self.edges_of(j)), "inf"]
        return [f"[{low}, {high})" for low, high in pairwise(ends)]

    def without_references(self) -> "Bins":
        return replace(self, references=np.full(self.width, NO_PLACE))

    def places(self, batch: Batch) -> Ints:
        values = np.ascontiguousarray(batch.numbers(self.columns))
        places = np.empty(values.shape, np.int32)
        find_bins(values, self.edges, self.edge_starts, self.references, places)
        return places

    def names(self, places: Ints, naming: Naming) -> list[str]:
        owners, ranks = self._locate(places)
        names = {j: self._names_of(j, naming.schema) for j in np.unique(owners).tolist()}
        return [names[j][rank] for j, rank in zip(owners.tolist(), ranks.tolist(), strict=True)]

    def origins(self, places: Ints, schema: Schema) -> Origins:
        owners, ranks = self._locate(places)
        return Origins(self.columns[owners], position=ranks)

    def axis(self, j: int = 0) -> Intervals:
        return Intervals(int(self.columns[j]), tuple(self.edges_of(j).tolist()))

    def formula(self, places: Ints, weights: Floats, schema: Schema) -> list[Addend]:
        owners, ranks = self._locate(places)
        return [
            Addend.lookup(self.axis(j), ranks[owners == j], weights[owners == j])
            for j in np.unique(owners).tolist()
        ]

    def pruned(self, places: Ints) -> tuple["Bins", Ints]:
        """Only the edges of the given bins stay, so the bins between them merge."""
        owners, ranks = self._locate(places)
        below, is_top = places - owners - 1, places + 1 == self._first_places[owners + 1]
        kept = np.union1d(below[ranks > 0], below[~is_top] + 1)
        used, owners = np.unique(owners, return_inverse=True)
        starts = np.append(kept.searchsorted(self.edge_starts[used]), len(kept))
        term = Bins(self.columns[used], self.edges[kept], starts, np.full(len(used), NO_PLACE))
        return term, kept.searchsorted(below, "right") + owners

    def is_sound(self, schema: Schema) -> bool:
        return (
            are_rising_indices(self.columns, len(schema.numeric))
            and are_finite(self.edges, len(self.edges))
            and are_offsets(self.edge_starts, len(self.edges))
            and are_indices(self.references + 1, self.size + 1)
            and len(self.edge_starts) - 1 == len(self.references) == self.width
        )

    # In an interaction, where the term has one column:

    def per_row(self, batch: Batch) -> PerRow:
        return PerRow(self.places(batch)[0])

    codes = hashes = per_row

    def spell(self, batch: Batch, codes: Ints, schema: Schema) -> pa.Array:
        names = [missing_name(schema.numeric[self.columns[0]]), *self._names_of(0, schema)]
        return pa.array(names, pa.large_string()).take(codes + 1)

    @cached_property
    def _first_places(self) -> Ints:
        return self.edge_starts + np.arange(self.width + 1)

    def _locate(self, places: Ints) -> tuple[Ints, Ints]:
        """Which of `columns` each bin belongs to, and its rank there."""
        owners = self._first_places.searchsorted(places, "right") - 1
        return owners, places - self._first_places[owners]

    def _names_of(self, j: int, schema: Schema) -> list[str]:
        return [f"{schema.numeric[self.columns[j]]}={label}" for label in self.labels(j)]


@dataclass(frozen=True)
class BinSurvey(NumericSurvey[Bins]):
    cuts: tuple[int | tuple[float, ...], ...]
    """For each column, a number of quantile bins or the edges."""
    references: Mapping[int, float]
    """For some columns, a value in the bin to leave out."""
    drop_first: bool
    needs_sample: ClassVar[bool] = True

    def conclude(self, seen: Distribution) -> Bins:
        sample, weight = seen.sample()
        edges = [
            quantile_edges(values, weight, cut) if isinstance(cut, int) else np.array(cut, float)
            for values, cut in zip(sample, self.cuts, strict=True)
        ]
        references = np.full(len(edges), 0 if self.drop_first else NO_PLACE)
        for column, value in self.references.items():
            j = self.columns.searchsorted(column)
            references[j] = edges[j].searchsorted(value, "right")
        return Bins.of(self.columns, edges, references)


def _tell_apart(edges: Floats) -> list[str]:
    """Rounded for reading where that keeps them distinct."""
    short = [f"{edge:.8g}" for edge in edges]
    return short if len(set(short)) == len(short) else list(map(repr, edges.tolist()))

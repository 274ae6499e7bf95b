"""Variants, each as the count of one allele. A design stores none of their values again."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from proxflow.arrays import Array, Floats, Ints
from proxflow.data.table import Schema
from proxflow.features.batch import Batch
from proxflow.features.formula import Addend, InexpressibleError
from proxflow.features.moments import merge_moments, no_moments
from proxflow.features.record import are_finite, are_rising_indices
from proxflow.features.survey import Survey, Surveyed
from proxflow.features.term import DenseTerm, Origins, matrix_origins
from proxflow.features.unhash import Naming
from proxflow.kernels.calls import decode_calls
from proxflow.kernels.moments import MEAN, add_dense_moments

_TILE_CELLS = 1 << 16


@dataclass(frozen=True)
class Genotypes(DenseTerm):
    variants: Ints
    """Their numbers in the schema's panel."""
    fill: Floats
    """The mean, which stands in for a missing call."""
    kind: Literal["genotypes"] = "genotypes"

    @property
    def size(self) -> int:
        return len(self.variants)

    @property
    def has_units(self) -> bool:
        return True

    def values(self, batch: Batch) -> Floats:
        calls = batch.rows.calls
        assert calls is not None
        rows = self.variants if calls.numbers is None else calls.numbers.searchsorted(self.variants)
        return _decoded(calls.words, rows, batch.order, self.fill)

    def names(self, places: Ints, naming: Naming) -> list[str]:
        return self.subjects(places, naming.schema)

    def origins(self, places: Ints, schema: Schema) -> Origins:
        return matrix_origins(self.variants[places], schema)

    def subjects(self, places: Ints, schema: Schema) -> list[str]:
        return schema.matrix_names(self.variants[places])

    def formula(self, places: Ints, weights: Floats, schema: Schema) -> list[Addend]:
        raise InexpressibleError("genotypes", "have no columns to read", "Use --format plink")

    def pruned(self, places: Ints) -> tuple["Genotypes", Ints]:
        return Genotypes(self.variants[places], self.fill[places]), np.arange(len(places))

    def is_sound(self, schema: Schema) -> bool:
        panel = schema.panel
        return (
            panel is not None
            and schema.has_calls
            and are_rising_indices(self.variants, 2**31)
            and bool(np.isin(self.variants, panel.column_numbers).all())
            and are_finite(self.fill, self.size)
        )


class GenotypeSurvey(Survey[Floats, Genotypes]):
    def observe(self, chunk: Surveyed) -> Floats:
        calls, people = chunk.batch.rows.calls, chunk.batch.order
        assert calls is not None
        gaps, one_part = np.full(len(calls.words), np.nan), np.array([0, len(people)])
        return call_moments(calls.words, people, gaps, one_part, chunk.weight[people])

    def merge(self, first: Floats, second: Floats) -> Floats:
        return merge_moments(first, second)

    def conclude(self, seen: Floats) -> Genotypes:
        return Genotypes(np.arange(seen.shape[1]), seen[0, :, MEAN].copy())


def call_moments(
    words: Array, people: Ints, fill: Floats, part_starts: Ints, weight: Floats
) -> Floats:
    """(parts, variants, 6) of these people. Missing calls are left out where `fill` is NaN."""
    parts, step = len(part_starts) - 1, max(_TILE_CELLS // len(people), 1)
    moments = np.empty((parts, len(words), 6))
    for first in range(0, len(words), step):
        variants = np.arange(first, min(first + step, len(words)))
        tile, own = (
            _decoded(words, variants, people, fill[variants]),
            no_moments(parts, len(variants)),
        )
        add_dense_moments(tile, part_starts, weight, own)
        moments[:, variants] = own
    return moments


def _decoded(words: Array, variants: Ints, people: Ints, fill: Floats) -> Floats:
    out = np.empty((len(variants), len(people)))
    people = people.astype(np.uint32, copy=False)
    decode_calls(words, variants, people, fill, np.zeros(len(variants)), out)
    return out

"""A categorical column with a list of its levels, and an indicator for each."""

from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Literal

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.spans import join_bytes
from proxflow.data.table import Schema, Strings
from proxflow.errors import ProxflowError
from proxflow.features.batch import Batch, PerRow
from proxflow.features.formula import Addend, Choices
from proxflow.features.levels import index_in, take, union
from proxflow.features.record import are_strings
from proxflow.features.sorting import occurrences
from proxflow.features.survey import Survey, Surveyed
from proxflow.features.term import NO_PLACE, IndicatorTerm, Origins
from proxflow.features.terms.hashed import HashedColumn
from proxflow.features.terms.numbers import missing_name
from proxflow.features.unhash import Naming
from proxflow.split.levels import sorted_levels

_FEW_LEVELS = 32
"""Up to so many are found faster in a dict than by Arrow, which builds a table for every call."""


@dataclass(frozen=True)
class Category(IndicatorTerm):
    """Its last place stands for a missing value. A level that is not listed has none."""

    column: int
    levels: Strings
    reference: int = NO_PLACE
    """The level that is left out."""
    kind: Literal["category"] = "category"

    @property
    def size(self) -> int:
        return len(self.levels.offsets)

    def places(self, batch: Batch) -> Ints:
        return self.per_row(batch).values[None]

    def per_row(self, batch: Batch) -> PerRow:
        return batch.by_level(self.column, self._places_of)

    def names(self, places: Ints, naming: Naming) -> list[str]:
        column, listed = naming.schema.categorical[self.column], places[places < self.size - 1]
        names = [f"{column}={level}" for level in take(self.levels, listed).to_list()]
        return names + [missing_name(column)] * (len(places) - len(listed))

    def origins(self, places: Ints, schema: Schema) -> Origins:
        return Origins(len(schema.numeric) + self.column)

    def axis(self) -> Choices:
        return Choices(self.column, tuple(self.levels.to_list()))

    def formula(self, places: Ints, weights: Floats, schema: Schema) -> list[Addend]:
        return [Addend.lookup(self.axis(), places, weights)]

    def pruned(self, places: Ints) -> tuple["Category", Ints]:
        levels = take(self.levels, places[places < self.size - 1])
        return Category(self.column, levels), np.arange(len(places))

    def is_sound(self, schema: Schema) -> bool:
        in_range = 0 <= self.column < len(schema.categorical)
        return in_range and are_strings(self.levels) and len(self._index) == self.size - 1

    def _places_of(self, levels: Strings) -> Ints:
        if len(levels.offsets) <= _FEW_LEVELS:
            found = [self._index.get(level, NO_PLACE) for level in levels.to_list()]
            places = np.array([*found, self.size - 1], np.int32)
        else:
            places = np.append(index_in(levels, self.levels), np.int32(self.size - 1))
        if self.reference != NO_PLACE:
            places[places == self.reference] = NO_PLACE
        return places

    @cached_property
    def _index(self) -> dict[str, int]:
        return {level: place for place, level in enumerate(self.levels.to_list())}


@dataclass(frozen=True)
class CategorySurvey(Survey[Strings | None, Category | HashedColumn]):
    """What it has seen is the levels, or None once they are so many that the column is hashed."""

    column: int
    column_name: str
    max_levels: int
    reference: str | None
    drop_first: bool
    order: Strings | None
    """The order that the column's type declares. Other levels follow, sorted."""

    def observe(self, chunk: Surveyed) -> Strings | None:
        found, _ = occurrences(chunk.batch.codes(self.column).values)
        levels = chunk.batch.rows.categorical[self.column].levels
        return take(levels, found) if len(found) <= self.max_levels else None

    def merge(self, first: Strings | None, second: Strings | None) -> Strings | None:
        if first is None or second is None:
            return None
        both = union(first, second)
        return both if len(both.offsets) - 1 <= self.max_levels else None

    def conclude(self, seen: Strings | None) -> Category | HashedColumn:
        if seen is None and self.reference is not None:
            raise ProxflowError(
                f"features.reference: column {self.column_name!r} has over {self.max_levels:,} "
                "levels, so it is hashed and leaves none out.\nRaise features.max_levels."
            )
        if seen is None:
            return HashedColumn.of(self.column, self.column_name)
        levels = sorted_levels(seen.to_list())
        if self.order is not None:
            rank = {level: rank for rank, level in enumerate(self.order.to_list())}
            levels.sort(key=lambda level: rank.get(level, len(rank)))
        return Category(self.column, join_bytes(map(str.encode, levels)), self._left_out(levels))

    def _left_out(self, levels: list[str]) -> int:
        if self.reference is None:
            return 0 if self.drop_first and levels else NO_PLACE
        if self.reference not in levels:
            nearest = get_close_matches(self.reference, levels, n=5, cutoff=0)
            raise ProxflowError(
                f"features.reference: no training row has the level {self.reference!r} in column "
                f"{self.column_name!r}.\nThe nearest are {', '.join(map(repr, nearest))}."
            )
        return levels.index(self.reference)

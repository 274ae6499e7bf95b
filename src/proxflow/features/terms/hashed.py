"""Categorical columns with too many levels to list. They share one space of hashes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import mmh3
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxflow.arrays import Floats, Ints
from proxflow.data.spans import murmur
from proxflow.data.table import Schema, Strings
from proxflow.features.batch import Batch, PerRow
from proxflow.features.formula import Addend, Choices, InexpressibleError
from proxflow.features.keys import KeySet
from proxflow.features.record import are_indices
from proxflow.features.sorting import occurrences, run_starts, sort_with_order
from proxflow.features.term import NO_PLACE, IndicatorTerm, Origins
from proxflow.features.terms.numbers import missing_name
from proxflow.features.unhash import Mentions, Naming
from proxflow.ingest.levels import from_strings


@dataclass(frozen=True)
class HashedColumn:
    column: int
    salt: int
    kind: Literal["hashed_column"] = "hashed_column"

    @classmethod
    def of(cls, column: int, name: str) -> "HashedColumn":
        return cls(column, mmh3.hash(name, signed=False))

    def codes(self, batch: Batch) -> PerRow:
        return batch.codes(self.column)

    def hashes(self, batch: Batch) -> PerRow:
        """A missing level has the hash of the empty string, which is never a level."""
        return batch.by_level(self.column, _level_hashes, self.salt)

    def occurring_hashes(self, batch: Batch) -> Iterator[Ints]:
        found, _ = occurrences(self.codes(batch).values)
        yield murmur(batch.rows.categorical[self.column].levels, self.salt)[found]

    def spell(self, batch: Batch, codes: Ints, schema: Schema) -> pa.Array:
        name, levels = schema.categorical[self.column], batch.rows.categorical[self.column].levels
        chosen = from_strings(levels).take(pa.array(codes, mask=codes < 0))
        spelled = pc.binary_replace_slice(chosen, 0, 0, f"{name}=")
        return spelled.fill_null(missing_name(name))

    def is_sound(self, schema: Schema) -> bool:
        return 0 <= self.column < len(schema.categorical) and 0 <= self.salt < 2**32


@dataclass(frozen=True)
class Hashed(IndicatorTerm):
    """Its places are a missing value in each column, and then the keys."""

    columns: tuple[HashedColumn, ...]
    keys: KeySet
    owners: Ints
    """For each key, the first of `columns` that has it."""
    kind: Literal["hashed"] = "hashed"

    @classmethod
    def of(cls, columns: Sequence[HashedColumn], key_sets: Sequence[KeySet]) -> "Hashed":
        keys, order = sort_with_order(np.concatenate([own.keys for own in key_sets]))
        firsts = run_starts(keys)
        owners = np.arange(len(columns), dtype=np.int32).repeat(list(map(len, key_sets)))
        shared = KeySet(key_sets[0].bits, keys[firsts].astype(np.int32))
        return cls(tuple(columns), shared, owners[order[firsts]])

    @property
    def size(self) -> int:
        return self.width + len(self.keys)

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def may_repeat(self) -> bool:
        return self.width > 1

    @property
    def is_hashed(self) -> bool:
        return True

    def places(self, batch: Batch) -> Ints:
        columns = enumerate(self.columns)
        return np.array([batch.by_level(c.column, self._places_of, j).values for j, c in columns])

    def names(self, places: Ints, naming: Naming) -> list[str]:
        missing, wanted = places[places < self.width], self.keys.take(self._keys_among(places))
        names = [missing_name(naming.schema.categorical[self.columns[j].column]) for j in missing]
        if len(wanted):
            names += naming.most_frequent(wanted, partial(self._mentions, naming.schema))[0]
        return names

    def origins(self, places: Ints, schema: Schema) -> Origins:
        sources = np.array([len(schema.numeric) + c.column for c in self.columns], np.int32)
        return Origins(np.append(sources, sources.take(self.owners)).take(places))

    def formula(self, places: Ints, weights: Floats, schema: Schema) -> list[Addend]:
        if len(keys := self._keys_among(places)):
            raise hashed_error(self.subjects(keys[:1] + self.width, schema)[0])
        axes = [Choices(self.columns[j].column, ()) for j in places.tolist()]
        return [
            Addend.lookup(axis, np.array([axis.missing]), weight[None])
            for axis, weight in zip(axes, weights, strict=True)
        ]

    def pruned(self, places: Ints) -> tuple["Hashed", Ints]:
        kept = self._keys_among(places)
        moved = np.append(places[places < self.width], self.width + np.arange(len(kept)))
        return Hashed(self.columns, self.keys.take(kept), self.owners[kept]), moved

    def is_sound(self, schema: Schema) -> bool:
        owned = are_indices(self.owners, self.width) and len(self.owners) == len(self.keys)
        columns = self.width > 0 and all(column.is_sound(schema) for column in self.columns)
        return owned and columns and self.keys.is_sound()

    def _keys_among(self, places: Ints) -> Ints:
        return places[places.searchsorted(self.width) :] - self.width

    def _places_of(self, levels: Strings, j: int) -> Ints:
        found = self.keys.find(murmur(levels, self.columns[j].salt))
        return np.append(np.where(found < 0, NO_PLACE, found + self.width), np.int32(j))

    def _mentions(self, schema: Schema, batch: Batch) -> Iterator[Mentions]:
        for column in self.columns:
            codes = column.codes(batch).values
            present = np.flatnonzero(codes >= 0)
            spell = partial(_spell, column, batch, codes[present], schema)
            yield Mentions(column.hashes(batch).values[present], spell)


def hashed_error(subject: str) -> InexpressibleError:
    remedy = "Raise features.max_levels above its number of levels, or leave it out"
    return InexpressibleError(subject, "has so many levels that they are hashed", remedy)


def _level_hashes(levels: Strings, salt: int) -> Ints:
    return np.append(murmur(levels, salt), mmh3.hash(b"", salt))


def _spell(
    column: HashedColumn, batch: Batch, codes: Ints, schema: Schema, chosen: Ints
) -> dict[str, pa.Array]:
    return {"level": column.spell(batch, codes[chosen], schema)}

"""A column as its distinct values, so that each spelling is examined once."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxflow.arrays import Array, Ints, Mask
from proxflow.data.table import Coded, Strings


@dataclass(frozen=True)
class Levels:
    """Row i is `names[codes[i]]`, or missing where the code is -1. Every name occurs."""

    codes: Ints
    names: pa.LargeStringArray

    def counts(self) -> Ints:
        return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]

    def spread(self, values: Array, missing: float) -> Array:
        """From a value for each name to a value for each row."""
        spread: Array = np.append(values, np.array(missing, values.dtype))[self.codes]
        return spread

    def without(self, dropped: Mask) -> "Levels":
        if not dropped.any():
            return self
        renumbered = np.where(dropped, -1, np.cumsum(~dropped) - 1).astype(np.int32)
        return Levels(self.spread(renumbered, -1), self.names.filter(~dropped))

    def renamed(self, names: pa.LargeStringArray) -> "Levels":
        """Levels that get the same name become one, and those that get none are missing."""
        merged = pc.dictionary_encode(names)
        levels = Levels(self.spread(_codes(merged), -1), merged.dictionary)
        return levels.without(_are_empty(levels.names))

    def filled(self, name: str) -> "Levels":
        """With `name` in the rows that are missing."""
        if self.codes.min(initial=0) >= 0:
            return self
        names = pa.concat_arrays([self.names, pa.array([name], self.names.type)])
        return Levels(np.where(self.codes < 0, len(self.names), self.codes), names).renamed(names)

    def occurring(self) -> "Levels":
        """Without the names that no row has, for codes that were cut out of a longer column."""
        used, codes = np.unique(np.append(self.codes, -1), return_inverse=True)
        return Levels((codes[:-1] - 1).astype(np.int32), self.names.take(used[1:]))

    def coded(self) -> Coded:
        return Coded(self.codes, to_strings(self.names))


def levels_of(column: pa.ChunkedArray, missing: tuple[str, ...]) -> Levels:
    """Values as unpadded text, in order of first appearance. Empty cells are missing."""
    encoded = pc.dictionary_encode(plain(column).combine_chunks())
    codes = _codes(encoded)
    spelled = spell(encoded.dictionary)
    # Printable ASCII with no space, as most codes are, has nothing to trim.
    bare = to_strings(spelled).data.view(np.int8).min(initial=127) > ord(" ")
    names = spelled if bare else pc.utf8_trim_whitespace(spelled)
    distinct = is_text(encoded.dictionary.type) and (bare or names.equals(spelled))
    levels = Levels(codes, names)
    levels = levels.without(_are_empty(names)) if distinct else levels.renamed(names)
    return levels.without(is_one_of(levels.names, missing)) if missing else levels


def plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """`column` in a type that Arrow's functions accept."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        if pa.types.is_string_view(kind.value_type):  # As polars has them.
            column = column.cast(pa.dictionary(kind.index_type, pa.large_string()))
        return plain(column.cast(column.type.value_type))
    if pa.types.is_null(kind) or pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    return column.cast(pa.float32()) if pa.types.is_float16(kind) else column


def as_ordered(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """The categories of pandas have an order, whether or not they are marked as ordered."""
    if not pa.types.is_dictionary(kind := column.type):
        return column
    return column.cast(pa.dictionary(kind.index_type, kind.value_type, ordered=True))


def spell(values: pa.Array) -> pa.LargeStringArray:
    """Text for values of any type, such that 7, 7.0 and "7" are one level in every format."""
    if pa.types.is_floating(values.type):
        numbers = values.to_numpy(zero_copy_only=False)
        whole = (numbers == np.trunc(numbers)) & (np.abs(numbers) < 2**63)
        integers = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.large_string())
        text = pc.if_else(whole, integers, values.cast(pa.large_string()))
        return pc.if_else(np.isnan(numbers), pa.scalar("", pa.large_string()), text)
    return values.cast(pa.large_string())


def spell_mixed(values: list[Any]) -> pa.StringArray:
    """Python objects of several types, each spelled as a column of its own type would be."""
    numbers = pa.array([value for value in values if isinstance(value, float)], pa.float64())
    floats = iter(spell(numbers).to_pylist())

    def text(value: Any) -> str | None:
        if isinstance(value, float):
            return str(next(floats))
        if isinstance(value, bool):
            return str(value).lower()
        # Half of a surrogate pair, as in a message cut short, has no UTF-8 form.
        return None if value is None else str(value).encode(errors="replace").decode()

    return pa.array(map(text, values), pa.string())


def cast_all(names: pa.Array, kind: pa.DataType) -> pa.Array:
    """Arrow words an error for every bad cell before it raises one, so a few cells go first."""
    names[:16].cast(kind)
    return names.cast(kind)


def is_number(kind: pa.DataType) -> bool:
    types = pa.types
    return bool(
        types.is_floating(kind)
        or types.is_integer(kind)
        or types.is_decimal(kind)
        or types.is_duration(kind)
    )


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def is_one_of(names: pa.Array, spellings: tuple[str, ...]) -> Mask:
    return as_mask(pc.is_in(names, _as_array(spellings, names.type)))


@lru_cache(maxsize=32)
def _as_array(spellings: tuple[str, ...], kind: pa.DataType) -> pa.Array:
    return pa.array(spellings, kind)


def matches(names: pa.Array, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(names, f"^(?:{pattern})$"))


def as_mask(booleans: pa.BooleanArray) -> Mask:
    mask: Mask = booleans.to_numpy(zero_copy_only=False)
    return mask


def to_strings(text: pa.LargeStringArray) -> Strings:
    if len(text) == 0:
        return Strings(np.empty(0, np.uint8), np.zeros(1, np.int64))
    _, offset_buffer, data = text.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(text) + 1, 8 * text.offset)
    return Strings(np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0])


def from_strings(strings: Strings) -> pa.LargeStringArray:
    offsets, data = pa.py_buffer(strings.offsets), pa.py_buffer(strings.data)
    return pa.LargeStringArray.from_buffers(len(strings.offsets) - 1, offsets, data)


def first_bytes(names: pa.Array) -> Array:
    strings = to_strings(names)
    if not len(strings.data):
        return np.zeros(len(names), np.uint8)
    return strings.data.take(strings.offsets[:-1], mode="clip")


def _are_empty(names: pa.LargeStringArray) -> Mask:
    empty: Mask = np.diff(to_strings(names).offsets) == 0
    return empty


def _codes(encoded: pa.DictionaryArray) -> Ints:
    indices = encoded.indices
    codes: Ints = (indices.fill_null(-1) if indices.null_count else indices).to_numpy()
    return codes

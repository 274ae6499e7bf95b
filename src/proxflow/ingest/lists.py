"""Columns whose cells are lists of words or codes."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxflow.arrays import Ints
from proxflow.data.spans import starts_of
from proxflow.ingest.levels import is_text, plain, spell, spell_mixed

SEQUENCES = (list, tuple, set, frozenset, np.ndarray)


def is_list(kind: pa.DataType) -> bool:
    """Of single values. They may still be amounts, as in an embedding."""
    return hasattr(kind, "value_field") and not pa.types.is_nested(kind.value_type)


def lists_of_codes(column: pa.ChunkedArray) -> int | None:
    """How many words or whole numbers its lists hold; None if it is anything but such lists."""
    if not is_list(column.type) or pa.types.is_fixed_size_list(column.type):
        return None
    kind, types = column.type.value_type, pa.types
    others = (types.is_integer, types.is_dictionary, types.is_string_view, types.is_null)
    if not is_text(kind) and not any(test(kind) for test in others):
        return None
    return int(pc.count(pc.list_flatten(column)).as_py())


def flattened(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, Ints]:
    """The items, and where each row's begin. A missing list is one missing item."""
    if not is_list(column.type):
        return column, np.arange(len(column) + 1)
    items, lengths = pc.list_flatten(column), pc.list_value_length(column).fill_null(1).to_numpy()
    if column.null_count:
        is_gap = column.is_null().to_numpy().repeat(lengths)
        items = plain(items).take(pa.array(np.cumsum(~is_gap) - 1, mask=is_gap))
    return items, starts_of(lengths)


def as_text(column: pa.ChunkedArray) -> pa.Array:
    """Of any JSON column, so that all blocks agree on its type. A list is a JSON array of text."""
    if not is_list(column.type):
        return spell(column.combine_chunks())
    lists = column.cast(pa.large_list(pa.large_string())).to_pylist()
    cells = [None if cell is None else json.dumps(cell, ensure_ascii=False) for cell in lists]
    return pa.array(cells, pa.large_string())


def list_array(cells: Iterable[Any]) -> pa.Array | None:
    """From Python's lists, in which a lone value is a list of one and the types may be mixed.

    None if there is no list, or if anything is nested further.
    """
    cells = list(cells)
    if not any(isinstance(cell, SEQUENCES) for cell in cells):
        return None
    lists = [[] if c is None else c if isinstance(c, SEQUENCES) else [c] for c in cells]
    items = [item for each in lists for item in each]
    if any(isinstance(item, (*SEQUENCES, dict)) for item in items):
        return None
    kinds = set(map(type, items))
    are_amounts = float in kinds and kinds <= {int, float}
    return pa.LargeListArray.from_arrays(
        starts_of(np.fromiter(map(len, lists), np.int64, len(lists))),
        pa.array(map(float, items), pa.float64()) if are_amounts else spell_mixed(items),
        mask=pa.array([cell is None for cell in cells]),
    )

"""JSON Lines: one object a line. A key that is absent is a missing value."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from proxflow.errors import ProxflowError
from proxflow.ingest.cells import Cells, Expected, Wanted
from proxflow.ingest.levels import spell_mixed
from proxflow.ingest.limits import MAX_COLUMNS
from proxflow.ingest.lists import is_list, list_array
from proxflow.ingest.sources import EmptyFileError, Source
from proxflow.ingest.streams import TextBlock, read_head, text_blocks

_ARROW_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


class JsonReader:
    def __init__(self, source: Source, expected: Expected) -> None:
        self.source, self.expected = source, expected
        self.head = read_head(source, expected.data.encoding)
        if self.head.data.lstrip().startswith(b"["):
            raise ProxflowError(
                f"{source.name} holds a JSON array. Write one object a line, as with jq -c '.[]'."
            )
        self.values = _values(self.head)
        if not self.values and expected.schema is None:
            raise EmptyFileError(source.name)
        self.names = expected.rename(list(self.values), source.name)

    def sample(self) -> Cells:
        columns = [_first_column(values) for values in self.values.values()]
        table = pa.table(columns, names=self.names)
        return Cells(table.num_rows, table, JsonBlock(self.head, {}, pa.schema([])).place)

    def blocks(self, size: int) -> Iterator["JsonBlock"]:
        keys = dict(zip(self.names, self.values, strict=True))
        texts = (key for key, values in self.values.items() if _kinds(values) == {str})
        schema = pa.schema(dict.fromkeys(texts, pa.string()))
        optional = self.expected.schema.optional if self.expected.schema else ()
        awaited = set(self.expected.required) - {*self.names, *optional}
        for text in text_blocks(self.source, self.expected.data.encoding, size):
            awaited -= {name for name in awaited if _has_key(text.data, name)}
            yield JsonBlock(text, keys, schema)
        self.expected.check(
            [*self.names, *(set(self.expected.required) - awaited)], self.source.name
        )


@dataclass(frozen=True)
class JsonBlock:
    text: TextBlock
    keys: dict[str, str]
    """Column name -> key, where the first rows have it."""
    schema: pa.Schema
    """The keys that hold text in the first rows, lest Arrow read it as timestamps."""

    def cells(self, wanted: Wanted) -> Cells:
        keys = {name: self.keys.get(name, name) for name in wanted.names}
        unwanted = set(self.keys.values()) - set(keys.values())
        single = {key for name, key in keys.items() if name not in wanted.lists}
        count, columns = self._by_arrow(unwanted, single) or self._by_line(unwanted | single)
        unseen: tuple[str, ...] = ()
        if wanted.known is not None:
            known = {*wanted.known, *self.keys.values()}
            unseen = tuple(key for key in columns if key not in known)
        keys |= {key: key for key in unseen}
        absent = pa.nulls(count, pa.string())
        table = pa.table({name: columns.get(key, absent) for name, key in keys.items()})
        return Cells(count, table, self.place, unseen=unseen, uniform_types=False)

    def place(self, row: int) -> str:
        filled = [n for n, line in enumerate(self.text.data.splitlines()) if line.strip()]
        return f"{self.text.name}, line {self.text.first_line + filled[row]}"

    def _by_arrow(
        self, unwanted: set[str], single: set[str]
    ) -> tuple[int, dict[str, pa.ChunkedArray]] | None:
        """None unless each line is one object whose values Arrow keeps as written."""
        with suppress(pa.ArrowException):
            table = pyarrow.json.read_json(
                pa.BufferReader(self.text.data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(self.text.data) + 1),
                pyarrow.json.ParseOptions(explicit_schema=self.schema),
            )
            table.validate(full=True)
            _refuse_sparse(self.text, table.num_rows, table.num_columns)
            columns = dict(zip(table.column_names, table.columns, strict=True))
            exact = all(
                key in unwanted or _is_exact(column, key not in single)
                for key, column in columns.items()
            )
            if exact and table.num_rows == self.text.lines:
                return table.num_rows, columns
        return None

    def _by_line(self, single: set[str]) -> tuple[int, dict[str, pa.Array]]:
        values = _values(self.text)
        count = sum(1 for line in self.text.data.splitlines() if line.strip())
        lists = {key: list_array(values[key]) for key in values.keys() - single}
        return count, {key: lists.get(key) or _column(column) for key, column in values.items()}


def _values(text: TextBlock) -> dict[str, list[Any]]:
    text.decode()
    objects = [
        _object(text, n, line) for n, line in enumerate(text.data.splitlines()) if line.strip()
    ]
    keys = dict.fromkeys(key for found in objects for key in found)
    _refuse_sparse(text, len(objects), len(keys))
    return {key: [found.get(key) for found in objects] for key in keys}


def _refuse_sparse(text: TextBlock, rows: int, keys: int) -> None:
    if keys * rows > 16 * max(len(text.data), MAX_COLUMNS):
        raise text.error(
            0,
            f"the next {rows:,} rows have {keys:,} different keys. "
            "Save sparse data in the LIBSVM format.",
        )


def _is_exact(column: pa.ChunkedArray, may_be_lists: bool) -> bool:
    """Arrow rounds long integers that stand beside fractions or exceed 64 bits."""
    if may_be_lists and is_list(column.type):
        column = pc.list_flatten(column)
    if column.type == pa.float64():
        return not (np.abs(column.to_numpy()) >= 2**53).any()
    return column.type in (pa.null(), *_ARROW_TYPES.values())


def _object(text: TextBlock, number: int, line: bytes) -> dict[str, Any]:
    try:
        found = json.loads(line.decode())
    except (ValueError, RecursionError) as error:
        found = getattr(error, "msg", "nested too deeply or too long a number")
        raise text.error(
            number, f"this is not valid JSON ({found}). Write one object a line."
        ) from None
    if not isinstance(found, dict):
        raise text.error(number, "this is not a JSON object. Write one object a line.")
    return found


def _kinds(values: list[Any]) -> set[type]:
    return set(map(type, values)) - {type(None)}


def _arrow_type(values: list[Any]) -> pa.DataType | None:
    kinds = _kinds(values) or {str}
    if kinds == {int, float}:
        kinds = {float}
    return _ARROW_TYPES.get(kinds.pop()) if len(kinds) == 1 else None


def _first_column(values: list[Any]) -> pa.Array:
    """For the sample. Of records and deeper lists, only the type is kept."""
    if not any(isinstance(value, list | dict) for value in values):
        return _column(values)
    return list_array(values) or pa.nulls(len(values), pa.struct([]))


def _column(values: list[Any]) -> pa.Array:
    """In one type if the values share it. Else as text, spelled as that type would be."""
    kind = _arrow_type(values)
    if kind is not None:
        with suppress(OverflowError, UnicodeError, pa.ArrowInvalid):
            return pa.array(values, kind)
    return spell_mixed(values)


def _has_key(data: bytes, name: str) -> bool:
    spellings = (json.dumps(name, ensure_ascii=escaped).encode() for escaped in (True, False))
    return any(key + colon in data for key in spellings for colon in (b":", b" :"))

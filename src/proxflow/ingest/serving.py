"""Data in memory as a model's rows, with a short way for a dict that is one row.

Every call to Arrow costs microseconds however few cells it has. So a record's cells that reading
would leave as they are skip it. Each other cell is read as a frame of its own, and remembered.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from functools import lru_cache
from typing import Any

import numpy as np

from proxflow.arrays import Floats
from proxflow.data.table import Coded, Rows, Schema, Strings
from proxflow.ingest.frames import frame_rows
from proxflow.ingest.numbers import missing_numbers
from proxflow.ingest.spellings import GAPS
from proxflow.ingest.tables import unlabelled

_REMEMBERED_CELLS = 2**14
_CELL_TYPES = (str, int, float, type(None), date, np.number, np.bool_)
_EXACT = 2**53
_WHOLE_NUMBER = re.compile(r"[1-9][0-9]*")
_NO_VALUE = re.compile(r"(?!true$|false$|inf$|infinity$)[a-z]", re.IGNORECASE)
"""The start of a level that is neither a number nor a boolean."""


class FrameReader:
    def __init__(self, schema: Schema, missing: tuple[str, ...]) -> None:
        self.schema, self.missing = schema, missing
        self._offsets = tuple(filter(None, (schema.offset, schema.exposure)))
        self._needed = (*schema.inputs, *self._offsets)
        self._sentinels = frozenset(missing_numbers(missing, None).tolist() if missing else ())
        self._gaps = frozenset(("", *GAPS, *missing))
        self._dates = {column.name: column for column in unlabelled(schema).dates}
        self._parts = {
            f"{name}.{part}": (name, index)
            for name, column in self._dates.items()
            for index, part in enumerate(column.parts)
        }
        self._digits = {column.name: column.digits for column in schema.codes}
        self._remembered = lru_cache(_REMEMBERED_CELLS, typed=True)(self._read_cell)

    def rows(self, X: Any, offset: Any = None) -> Rows:
        """As `frame_rows`."""
        record = X
        if offset is not None:
            is_one = type(X) is dict and self.schema.offset and np.shape(offset) == (1,)
            record = X | {self.schema.offset: np.asarray(offset).item()} if is_one else None
        if self._is_record(record):
            return self._record(record)
        return frame_rows(self.schema, X, self.missing, offset=offset)

    def _is_record(self, X: Any) -> bool:
        """Whatever is wrong with any other, `frame_rows` says."""
        if type(X) is not dict or self.schema.sparse or self.schema.panel or self.schema.lists:
            return False
        return (
            all(map(X.__contains__, self._needed))
            and all(isinstance(value, _CELL_TYPES) for value in X.values())
            and all(self._is_plain_number(X[name]) for name in self._offsets)
            and (self.schema.exposure is None or X[self.schema.exposure] > 0)
        )

    def _record(self, record: Mapping[str, Any]) -> Rows:
        numbers = [self._number(name, record[name]) for name in self.schema.numeric]
        return Rows(
            count=1,
            numeric=np.array(numbers, np.float64).reshape(-1, 1),
            categorical=tuple(self._level(name, record) for name in self.schema.categorical),
            text=tuple(self._text(name, record[name]) for name in self.schema.text),
            offset=self._offset(record) if self._offsets else None,
        )

    def _number(self, name: str, value: Any) -> float:
        if self._is_plain_number(value) and name not in self._dates:
            return float(value)
        return float(self._cell(name, value).numeric.item())

    def _level(self, name: str, record: Mapping[str, Any]) -> Coded:
        name, index = self._parts.get(name, (name, 0))
        value = record[name]
        spelled = str(value) if type(value) is int else value
        if self._is_plain_level(name, spelled):
            return Coded(np.zeros(1, np.int32), _strings(spelled))
        return self._cell(name, value).categorical[index]

    def _text(self, name: str, value: Any) -> Strings:
        return _strings(value) if self._is_plain_text(value) else self._cell(name, value).text[0]

    def _offset(self, record: Mapping[str, Any]) -> Floats:
        offset, exposure = self.schema.offset, self.schema.exposure
        logarithm = np.log([float(record[exposure]) if exposure else 1.0])
        total: Floats = logarithm + (record[offset] if offset else 0)
        return total

    def _is_plain_number(self, value: Any) -> bool:
        is_number = isinstance(value, float) or type(value) is int
        return is_number and -_EXACT < value < _EXACT and value not in self._sentinels

    def _is_plain_text(self, value: Any) -> bool:
        return type(value) is str and value.strip() not in self._gaps

    def _is_plain_level(self, name: str, value: Any) -> bool:
        if name in self._dates or not self._is_plain_text(value) or value != value.strip():
            return False
        if _WHOLE_NUMBER.fullmatch(value):
            return len(value) >= self._digits.get(name, 0) and float(value) not in self._sentinels
        goes_by_value = name in self._digits or self._sentinels
        return not goes_by_value or bool(_NO_VALUE.match(value))

    def _cell(self, name: str, value: Any) -> Rows:
        # No NaN equals another, so none would be found again.
        return self._remembered(name, None if type(value) is float and math.isnan(value) else value)

    def _read_cell(self, name: str, value: Any) -> Rows:
        schema, dated = self.schema, self._dates.get(name)
        parts = tuple(f"{name}.{part}" for part in dated.parts) if dated else ()
        alone = replace(
            schema,
            numeric=(name,) * (name in schema.numeric),
            categorical=parts or (name,) * (name in schema.categorical),
            text=(name,) * (name in schema.text),
            dates=(dated,) if dated else (),
            offset=None,
            exposure=None,
            columns=(name,),
        )
        return frame_rows(alone, {name: value}, self.missing)


def _strings(value: str) -> Strings:
    data = np.frombuffer(value.encode(errors="replace"), np.uint8)
    return Strings(data, np.array([0, len(data)]))

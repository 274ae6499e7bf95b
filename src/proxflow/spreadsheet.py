"""CSV in which users' text stays text when a spreadsheet opens it."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_BLOCK_ROWS = 1 << 17
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?$"


def csv_bytes(table: pa.Table, *, header: bool = True) -> pa.Buffer:
    """The table as CSV. Blocks of one file can be encoded apart, and on any thread.

    A text cell or column name that would be read as a formula gets a leading apostrophe.
    Text that is just a number, such as the label -1 or +1, stays as it is.
    """
    sink = pa.BufferOutputStream()
    if header:
        sink.write(_header(table.column_names))
    inert = pa.Table.from_arrays([_inert(column) for column in table.columns], table.column_names)
    options = pyarrow.csv.WriteOptions(include_header=False, batch_size=1 << 14)
    pyarrow.csv.write_csv(inert, sink, options)
    return sink.getvalue()


def write_csv(path: Path, columns: Mapping[str, Any]) -> None:
    """Write named arrays or lists. NaN and None become empty cells."""
    arrays = {
        name: values if isinstance(values, pa.Array) else pa.array(values, from_pandas=True)
        for name, values in columns.items()
    }
    table = pa.table(arrays)
    with path.open("wb") as file:
        for start in range(0, max(table.num_rows, 1), _BLOCK_ROWS):
            file.write(csv_bytes(table.slice(start, _BLOCK_ROWS), header=start == 0))


def _header(names: list[str]) -> bytes:
    """Arrow would quote every name, where people expect `feature,coefficient`."""
    line = io.StringIO()
    csv.writer(line).writerow(_inert(pa.array(names, pa.string())).to_pylist())
    return line.getvalue().removesuffix("\r\n").encode() + b"\n"


def _inert(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type in (pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()):
        column = column.cast(pa.large_string())
    if column.type not in (pa.string(), pa.large_string()):
        return column
    formula = pc.match_substring_regex(column, _FORMULA)
    if not pc.any(formula).as_py():
        return column
    formula = pc.and_not(formula, pc.match_substring_regex(column, _NUMBER))
    return pc.if_else(formula, pc.binary_replace_slice(column, 0, 0, "'"), column)

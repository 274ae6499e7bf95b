"""Ingest files and get plain Python values back."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from proxflow.config import DataConfig
from proxflow.data.chunks import MemorySink
from proxflow.data.executor import Budget
from proxflow.data.records import unpack
from proxflow.data.table import Coded, Rows
from proxflow.ingest import ingest, read_blocks


@dataclass
class Inline:
    """An executor whose budget leads to blocks of `block` bytes."""

    block: int = 2**24

    @property
    def budget(self):
        return Budget(1, 12 * self.block, 2**40)

    def map(self, name, items, work):
        return map(work, items)


def write(folder, content, name="data.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(path, block=2**24, target="y", **settings):
    data = DataConfig(path=(str(path),), target=target, **settings)
    return ingest(data, MemorySink(), Inline(block))


def stored(table):
    return values(table.schema, [unpack(Rows, chunk.load()) for chunk in table.chunks])


def to_predict(schema, path, **settings):
    blocks = read_blocks(schema, [path], DataConfig(**settings))
    return values(schema, [block.parse().rows for block in blocks])


def values(schema, chunks):
    found = {}
    for rows in chunks:
        columns = dict(zip(schema.numeric, rows.numeric, strict=True))
        columns |= zip(schema.categorical, rows.categorical, strict=True)
        columns |= zip(schema.text, rows.text, strict=True)
        for role in ("target", "weight", "offset", "group", "time", "fold", "sparse"):
            if getattr(rows, role) is not None:
                columns[role] = getattr(rows, role)
        for name, column in columns.items():
            found.setdefault(name, []).extend(_as_list(column))
    return found


def _as_list(column):
    if isinstance(column, np.ndarray):
        return [None if np.isnan(value) else value for value in column.tolist()]
    if isinstance(column, Coded):
        levels = [*column.levels.to_list(), None]
        cells = [levels[code] for code in column.codes]
        return cells if column.starts is None else [cells[a:b] for a, b in pairwise(column.starts)]
    if hasattr(column, "starts"):
        numbers = np.ones(len(column.columns)) if column.values is None else column.values
        parts = (np.split(array, column.starts[1:-1]) for array in (column.columns, numbers))
        return [dict(zip(c.tolist(), v.tolist(), strict=True)) for c, v in zip(*parts, strict=True)]
    return column.to_list()

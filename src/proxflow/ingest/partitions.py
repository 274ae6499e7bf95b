"""The columns that `key=value` folders add to every row of the files below them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import pyarrow as pa

from proxflow.ingest.cells import Cells, Expected, RawBlock, Reader, Wanted
from proxflow.ingest.sources import Source


class PartitionReader:
    """A column of the file itself wins over a folder of the same name."""

    def __init__(
        self, open_file: Callable[[Source, Expected], Reader], source: Source, expected: Expected
    ) -> None:
        written = dict(source.partition)
        keys = expected.rename(list(written), source.name)
        self.file = open_file(source, _without(expected, keys))
        pairs = zip(keys, written.values(), strict=True)
        self.constants = {key: value for key, value in pairs if key not in self.file.names}
        self.names = (*self.file.names, *self.constants)

    def sample(self) -> Cells:
        return _with_constants(self.file.sample(), self.constants)

    def blocks(self, size: int) -> Iterator[RawBlock]:
        return (_PartitionBlock(block, self.constants) for block in self.file.blocks(size))


@dataclass(frozen=True)
class _PartitionBlock:
    block: RawBlock
    constants: Mapping[str, str]

    def cells(self, wanted: Wanted) -> Cells:
        own = tuple(name for name in wanted.names if name not in self.constants)
        return _with_constants(self.block.cells(replace(wanted, names=own)), self.constants)


def _without(expected: Expected, keys: tuple[str, ...]) -> Expected:
    def others(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in names if name not in keys)

    schema = expected.schema and replace(expected.schema, columns=others(expected.schema.columns))
    return replace(
        expected, schema=schema, required=others(expected.required), other=expected.other + keys
    )


def _with_constants(cells: Cells, constants: Mapping[str, str]) -> Cells:
    columns = dict(zip(cells.table.column_names, cells.table.columns, strict=True))
    columns |= {key: pa.repeat(value, cells.count) for key, value in constants.items()}
    return replace(cells, table=pa.table(columns))

"""A CSV or Parquet file that is written in blocks, and appears whole or not at all."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from proxflow.errors import ProxflowError
from proxflow.ownership import replacing
from proxflow.spreadsheet import csv_bytes

_REMEDY = "choose another output"


@dataclass(frozen=True)
class OutputBlock:
    """A block of rows, with as much of the work as possible done by the task that made it."""

    schema: pa.Schema
    body: pa.Buffer | pa.Table


def as_csv(table: pa.Table) -> OutputBlock:
    try:
        return OutputBlock(table.schema, csv_bytes(table, header=False))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise ProxflowError(
            f"A kept column cannot be written as CSV: {error}\nWrite a .parquet file instead."
        ) from None


def as_parquet(table: pa.Table) -> OutputBlock:
    return OutputBlock(table.schema, table)


def encoder_for(out: Path) -> Callable[[pa.Table], OutputBlock]:
    name = out.name.lower()
    if name.endswith((".csv", ".csv.gz")):
        return as_csv
    if name.endswith((".parquet", ".pq")):
        return as_parquet
    raise ProxflowError(f"{out}: the output's name must end in .csv, .csv.gz or .parquet.")


@contextmanager
def replacing_output(out: Path) -> Iterator[Path]:
    """Yield a draft, which becomes the file that the user named when it is whole."""
    try:
        with replacing(out.resolve() if out.is_symlink() else out, _REMEDY) as draft:
            yield draft
    except OSError as error:
        raise ProxflowError(f"Cannot write {out}: {error.strerror or error}.") from None


@contextmanager
def writing(out: Path) -> Iterator[Callable[[OutputBlock], None]]:
    """Yield a function that appends a block. The first block sets the columns."""
    with replacing_output(out) as draft, pa.output_stream(draft) as stream, ExitStack() as writers:
        is_csv = encoder_for(out) is as_csv
        yield _CsvAppender(stream) if is_csv else _ParquetAppender(stream, writers)


@dataclass
class _CsvAppender:
    stream: pa.NativeFile
    started: bool = False

    def __call__(self, block: OutputBlock) -> None:
        if not self.started:
            self.stream.write(csv_bytes(block.schema.empty_table()))
            self.started = True
        self.stream.write(block.body)


@dataclass
class _ParquetAppender:
    stream: pa.NativeFile
    stack: ExitStack
    writer: Any = None

    def __call__(self, block: OutputBlock) -> None:
        from pyarrow.parquet import ParquetWriter

        if self.writer is None:
            # Probabilities are all different, so a dictionary for them is wasted work.
            repeating = [f.name for f in block.schema if not pa.types.is_floating(f.type)]
            writer = ParquetWriter(self.stream, block.schema, use_dictionary=repeating)
            self.writer = self.stack.enter_context(writer)
        try:
            table = block.body.cast(self.writer.schema)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise ProxflowError(
                f"A kept column has different types in different files: {error}\n"
                "Write a .csv file, or predict the files one at a time."
            ) from None
        self.writer.write_table(table)

"""Delta tables. The library replays the log, and applies deletions and renamed columns."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import pyarrow as pa

from proxflow.errors import ProxflowError
from proxflow.ingest.cells import Cells, Expected, Wanted, row_place
from proxflow.ingest.limits import SAMPLE_BYTES
from proxflow.ingest.sources import Source, needing, without_secrets

_BATCH_CELLS = 2**18


@dataclass(frozen=True)
class _Rows:
    table: pa.Table
    where: str
    first_row: int

    def cells(self, wanted: Wanted) -> Cells:
        table = self.table.select(wanted.names)
        return Cells(self.table.num_rows, table, row_place(self.where, self.first_row))


class DeltaReader:
    def __init__(self, source: Source, expected: Expected) -> None:
        if source.folder_format != "delta":
            raise ProxflowError(
                f"{source.name} is not a Delta table. Give the folder that holds _delta_log."
            )
        with needing("delta", source):
            from deltalake import DeltaTable
        self.source = source
        with self._reporting():
            self.table = DeltaTable(source.local or source.url)
            schema = pa.schema(self.table.schema().to_arrow())
        self.names = expected.rename(schema.names, source.name)
        expected.check(self.names, source.name)
        self.schema = pa.schema(zip(self.names, schema.types, strict=True))

    def sample(self) -> Cells:
        with closing(self.blocks(SAMPLE_BYTES)) as blocks:
            first = next(blocks, _Rows(self.schema.empty_table(), self.source.name, 0))
        return first.cells(Wanted(self.names))

    def blocks(self, size: int) -> Generator[_Rows, None, None]:
        settings = {
            # Several partitions would deliver the rows in another order each time.
            "datafusion.execution.target_partitions": 1,
            "datafusion.execution.batch_size": max(1, min(size, _BATCH_CELLS) // len(self.names)),
        }
        held: list[pa.RecordBatch] = []
        first_row = nbytes = 0
        with self._reporting():
            for batch in pa.RecordBatchReader.from_stream(self.table.scan(session_config=settings)):
                held.append(batch.rename_columns(self.names).cast(self.schema))
                nbytes += held[-1].nbytes
                if nbytes >= size:
                    yield _Rows(pa.Table.from_batches(held), self.source.name, first_row)
                    first_row, held, nbytes = first_row + sum(map(len, held)), [], 0
        if held:
            yield _Rows(pa.Table.from_batches(held), self.source.name, first_row)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:  # The library raises bare exceptions too.
            reason = without_secrets(str(error).partition("\n")[0], self.source.url)
            raise ProxflowError(
                f"{self.source.name} cannot be read as a Delta table: {reason}"
            ) from None

"""The table of samples, put in the order of the people who have genotypes."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from proxflow.config import DataConfig
from proxflow.errors import ProxflowError
from proxflow.ingest.cells import Expected, Wanted, listed, match_names
from proxflow.ingest.formats import open_reader
from proxflow.ingest.levels import plain
from proxflow.ingest.limits import MIB
from proxflow.ingest.lists import as_text
from proxflow.ingest.panels import refuse_repeats
from proxflow.ingest.plink.listings import NO_PHENOTYPE
from proxflow.ingest.sources import Source

IID = "IID"


@dataclass(frozen=True)
class Samples:
    table: pa.Table
    """A row for each person who has genotypes."""
    decimal: str | None = "."
    without_row: int = 0
    without_genotypes: int = 0


def join_samples(people: pa.Table, listing: Source, source: Source, expected: Expected) -> Samples:
    """`people` is what `listing` holds. Someone whom `source` lacks has no value but the IDs."""
    table, decimal = _read(source, expected)
    ids = pc.utf8_trim_whitespace(as_text(table[IID]).cast(pa.string()))
    known = [name for name in ids.to_pylist() if name]
    refuse_repeats(known, IID, source.name, "Keep one row for each person.")
    rows = pc.index_in(people[IID], value_set=ids)
    if not (matched := len(rows) - rows.null_count):
        raise ProxflowError(
            f"No IID of {source.name} is in {listing.name}. The first are {listed(known[:3])} "
            f"and {listed(people[IID][:3].to_pylist())}.\nGive the table the IDs of the genotypes."
        )
    columns = dict(zip(table.column_names, table.take(rows).columns, strict=True))
    columns |= {name: people[name] for name in ("FID", IID) if name in people.column_names}
    target = expected.schema.target if expected.schema else expected.data.target
    for name in match_names([target] if target else [], columns).values():
        is_gap = pc.is_in(as_text(columns[name]).cast(pa.string()), pa.array(NO_PHENOTYPE))
        columns[name] = pc.if_else(is_gap, None, plain(columns[name]))
    return Samples(pa.table(columns), decimal, len(rows) - matched, len(table) - matched)


def _read(source: Source, expected: Expected) -> tuple[pa.Table, str | None]:
    spelling = ("sheet", "columns", "delimiter", "decimal", "quote", "escape", "encoding")
    settings = {key: getattr(expected.data, key) for key in spelling}
    target = expected.data.target or IID  # It tells which line is the header.
    data = DataConfig(target=target, missing=expected.data.missing, **settings)
    reader = open_reader(source, Expected(data, foreign=expected.foreign))
    parts = [block.cells(Wanted(reader.names)) for block in reader.blocks(16 * MIB)]
    if not sum(part.count for part in parts):
        raise ProxflowError(f"{source.name} has no rows.")
    tables = [part.table.select(reader.names) for part in parts]
    table = pa.concat_tables(tables, promote_options="permissive")
    bare = (name.lstrip("#").upper() for name in reader.names)
    names = [
        id if id in ("FID", IID) else name for id, name in zip(bare, reader.names, strict=True)
    ]
    if IID not in names:
        raise ProxflowError(
            f"{source.name} has no column {IID!r}, by which it is joined to the genotypes.\n"
            f"Its columns are {listed(names)}."
        )
    return table.rename_columns(names), parts[0].decimal

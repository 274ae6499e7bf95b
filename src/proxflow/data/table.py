"""What ingest produces: the user's columns, typed by role, with nothing learned from them."""

from dataclasses import dataclass

from proxflow.arrays import Array, Floats, Ints
from proxflow.data.chunks import Chunk


@dataclass(frozen=True)
class Strings:
    """String i is the UTF-8 bytes `data[offsets[i]:offsets[i + 1]]`. Offsets are int64."""

    data: Array
    offsets: Ints


@dataclass(frozen=True)
class Coded:
    """int32 indices into this chunk's own distinct `levels`; -1 is a missing value."""

    codes: Ints
    levels: Strings


@dataclass(frozen=True)
class Csr:
    """Sparse rows: int64 `starts`, int32 `columns` (none twice in a row), and their values."""

    starts: Ints
    columns: Ints
    values: Floats | None
    """None where every value is 1."""


@dataclass(frozen=True)
class Rows:
    """One chunk of a table. Columns come in the order that the `Schema` lists them."""

    count: int
    numeric: Floats
    """(columns, rows); float32 only where that loses nothing; NaN is a missing value."""
    categorical: tuple[Coded, ...] = ()
    text: tuple[Strings, ...] = ()
    sparse: Csr | None = None
    """LIBSVM features, by their index as written."""
    target: Floats | Coded | None = None
    """float64 where the target is all numbers."""
    weight: Floats | None = None
    offset: Floats | None = None
    """The offset column plus the logarithm of the exposure."""
    group: Coded | None = None
    time: Floats | None = None
    fold: Coded | None = None


@dataclass(frozen=True)
class Schema:
    """Which column plays which role. A model keeps it, and reads new files by it."""

    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    sparse: bool = False
    target: str | None = None
    weight: str | None = None
    offset: str | None = None
    exposure: str | None = None
    group: str | None = None
    time: str | None = None
    fold: str | None = None


@dataclass(frozen=True)
class Labels:
    """The distinct values of a target, sorted: by value if they are numbers, else as text."""

    names: tuple[str, ...]
    """As the file spells them."""
    values: tuple[float, ...] | None
    """None unless they are numbers."""


@dataclass(frozen=True)
class ColumnNote:
    """What became of one input column, and why."""

    name: str
    role: str
    reason: str


@dataclass(frozen=True)
class Table:
    """Rows with a missing target are dropped and counted."""

    schema: Schema
    chunks: tuple[Chunk, ...]
    labels: Labels | None
    """None for a numeric target with more distinct values than there can be classes."""
    rows_dropped: int
    notes: tuple[ColumnNote, ...]

"""What every format's reader is asked for, and what it hands back."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import pyarrow as pa

from proxflow.arrays import Floats
from proxflow.config import DataConfig
from proxflow.data.table import Calls, Csr, Panel, Schema
from proxflow.errors import ProxflowError
from proxflow.ingest.limits import MAX_COLUMNS
from proxflow.suggestions import did_you_mean


@dataclass(frozen=True)
class Cells:
    """A run of rows, as the format gives them: text, or the file's own types."""

    count: int
    table: pa.Table
    place: Callable[[int], str]
    """Says where a row is, as in `train.csv, line 12`."""
    decimal: str | None = None
    matrix: Floats | None = None
    """(columns, rows): the numeric features. One that is also in `table` is taken from there."""
    sparse: Csr | None = None
    unseen: tuple[str, ...] = ()
    """Keys of `table` that were not known."""
    uniform_types: bool = True
    """False where another block of the file may give a column another type."""
    calls: Calls | None = None
    panel: Panel | None = None
    """In a sample: the names of the variants in `calls`, or of the genes in `sparse`."""
    aside: frozenset[str] = frozenset()
    """In a sample: columns that are features only if the config names them."""

    def with_categories(self, names: Collection[str]) -> "Cells":
        """For a format that declares these columns categorical, whatever their values."""
        columns = zip(self.table.column_names, self.table.columns, strict=True)
        typed = {n: column.dictionary_encode() if n in names else column for n, column in columns}
        return replace(self, table=pa.table(typed))


@dataclass(frozen=True)
class Wanted:
    """The columns to parse. Readers of text may convert `numbers` on the way, and no others."""

    names: tuple[str, ...]
    numbers: frozenset[str] = frozenset()
    missing: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    """The numeric features, in their order."""
    keep_empty_rows: bool = False
    known: tuple[str, ...] | None = None
    """If given, JSON keys outside it are wanted too."""
    lists: frozenset[str] = frozenset()
    """Those that may hold lists. In JSON, a list in any other is read as text."""

    @cached_property
    def layouts(self) -> dict[tuple[str, ...], Any]:
        """Where `Layout` keeps what it found for a file's names, for the file's other blocks."""
        return {}


class RawBlock(Protocol):
    """Small or already in memory, and picklable: a worker does the parsing."""

    def cells(self, wanted: Wanted) -> Cells: ...


class Reader(Protocol):
    @property
    def names(self) -> tuple[str, ...]: ...

    def sample(self) -> Cells:
        """The first rows. Columns that are certainly numbers may be left out."""

    def blocks(self, size: int) -> Iterator[RawBlock]:
        """All rows, in order, about `size` bytes at a time."""


@dataclass(frozen=True)
class Expected:
    """What is known of a file before it is opened."""

    data: DataConfig
    schema: Schema | None = None
    required: tuple[str, ...] = ()
    other: tuple[str, ...] = ()
    """Names that the file may have, in the spelling by which they will be asked for."""
    foreign: bool = False
    """The settings describe the training files, and this one may be written otherwise."""

    def rename(self, found: Sequence[str], where: str) -> tuple[str, ...]:
        """`found`, spelled as expected wherever only letter case or padding differs."""
        if len(found) > MAX_COLUMNS:
            raise ProxflowError(
                f"{where} has {len(found):,} columns, and the limit is {MAX_COLUMNS:,}. "
                "Save sparse data in the LIBSVM format."
            )
        names = [name.strip() or unnamed(index) for index, name in enumerate(found)]
        if len(set(names)) < len(names):
            twice = Counter(names).most_common(1)[0][0]
            raise ProxflowError(f"{where} has two columns named {twice!r}. Rename one of them.")
        if self.schema is None:
            return tuple(names)
        expected = {*self.schema.columns, *self.other}
        absent, extra = expected - set(names), set(names) - expected
        spelling = {match: name for name, match in match_names(absent, extra).items()}
        return tuple(spelling.get(name, name) for name in names)

    def names_by_position(self, width: int) -> tuple[str, ...] | None:
        """For columns with no header: the training layout, less the target or all but features."""
        if self.schema is None:
            return self.data.columns if len(self.data.columns or ()) == width else None
        columns, needed = self.schema.columns, set(self.required)
        layouts = (
            columns,
            tuple(name for name in columns if name != self.schema.target),
            tuple(name for name in columns if name in needed),
        )
        return next((layout for layout in layouts if len(layout) == width), None)

    def check(self, names: Collection[str], where: str) -> None:
        present = set(names)
        if absent := [name for name in self.required if name not in present]:
            hint = did_you_mean(absent[0], present - set(self.required))
            raise ProxflowError(
                f"{where} has no column {listed(absent)}.{hint}\nIts columns are {listed(names)}."
            )


def unnamed(index: int) -> str:
    return f"column_{index + 1}"


def match_names(wanted: Collection[str], names: Collection[str]) -> dict[str, str]:
    """Each of `wanted` that is in `names`, or differs from just one of them in letter case."""
    if not wanted:
        return {}
    exact = set(wanted).intersection(names)
    inexact = {name.strip().casefold() for name in wanted if name not in exact}
    folded: dict[str, str | None] = {}
    for name in names if inexact else ():
        if (key := name.casefold()) in inexact:
            folded[key] = None if key in folded else name
    found = {
        name: name if name in exact else folded.get(name.strip().casefold()) for name in wanted
    }
    return {name: match for name, match in found.items() if match is not None}


def listed(names: Collection[str], most: int = 12) -> str:
    shown = ", ".join(quoted(name) for name in list(names)[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def row_place(name: str, first_row: int) -> Callable[[int], str]:
    return lambda row: f"{name}, row {first_row + row + 1}"

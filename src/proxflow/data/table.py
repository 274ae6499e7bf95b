"""What ingest produces: the user's columns, typed by role, with nothing learned from them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import filterfalse, pairwise
from typing import Literal

import numpy as np

from proxflow.arrays import Array, Floats, Ints
from proxflow.data.chunks import Chunk
from proxflow.errors import ProxflowError


@dataclass(frozen=True)
class Strings:
    """String i is the UTF-8 bytes `data[offsets[i]:offsets[i + 1]]`. Offsets are int64."""

    data: Array
    offsets: Ints

    def to_list(self) -> list[str]:
        data = self.data.tobytes()
        return [data[start:stop].decode() for start, stop in pairwise(self.offsets.tolist())]


@dataclass(frozen=True)
class Coded:
    """int32 indices into this chunk's own distinct `levels`; -1 is a missing value."""

    codes: Ints
    levels: Strings
    starts: Ints | None = None
    """For a list column: int64, where each row's codes begin, and where the last row's end."""


@dataclass(frozen=True)
class Csr:
    """Sparse rows: int64 `starts`, int32 `columns` (none twice in a row), and their values."""

    starts: Ints
    columns: Ints
    values: Floats | None
    """None where every value is 1."""


@dataclass(frozen=True)
class Calls:
    """Genotypes of the variants of a panel, at two bits."""

    words: Array
    """(variants, words), as `kernels.calls` lays them out."""
    numbers: Ints | None = None
    """The panel's `numbers`."""


@dataclass(frozen=True)
class Rows:
    """One chunk of a table. Columns come in the order that the `Schema` lists them."""

    count: int
    numeric: Floats
    """(columns, rows); float32 or bytes only where that loses nothing; NaN is a missing value."""
    categorical: tuple[Coded, ...] = ()
    text: tuple[Strings, ...] = ()
    """A missing text is empty."""
    sparse: Csr | None = None
    """LIBSVM features by their index as written, or genes by their number in the panel."""
    target: Floats | Coded | None = None
    """float64 where the target is all numbers."""
    weight: Floats | None = None
    offset: Floats | None = None
    """The offset column plus the logarithm of the exposure."""
    group: Coded | None = None
    time: Floats | None = None
    """float64: the number as written, or days since 1970 for a date."""
    fold: Coded | None = None
    """Like the weight, offset, group and time, it is never missing."""
    calls: Calls | None = None
    skipped: Ints | None = None
    """For each row, the earlier rows of its block of input that were dropped."""


@dataclass(frozen=True)
class DateColumn:
    """An input column of dates."""

    name: str
    day_first: bool | None
    """How to read 01/02/2024; None where the training data did not settle it."""
    parts: tuple[str, ...] = ()
    """Of month, weekday and hour, those that are categorical columns named `<name>.<part>`."""


@dataclass(frozen=True)
class UnitColumn:
    """A column of numbers that may be written with their `unit`, or with commas."""

    name: str
    unit: str
    """Empty if there is none."""
    decimal: str | None = None
    """For text in Parquet, JSON or a frame, which have no decimal mark of their own."""


@dataclass(frozen=True)
class CodeColumn:
    """A categorical column whose levels match by value: 1.0 is 1, and TRUE is true."""

    name: str
    digits: int
    """The length to which zeros pad a whole number; 0 for no padding."""


@dataclass(frozen=True)
class GapColumn:
    """A categorical or text column that may have missing values."""

    name: str
    spellings: tuple[str, ...]
    """Those that training saw. The first, which may be empty, stands in for all other spellings."""


@dataclass(frozen=True)
class Panel:
    """The named columns of a matrix beside the table. New files are matched to them by name."""

    kind: Literal["variant", "gene"]
    names: tuple[str, ...]
    counted: tuple[str, ...] = ()
    """For each variant, the allele whose copies are counted."""
    other: tuple[str, ...] = ()
    layer: str | None = None
    """The layer of an AnnData that holds the genes, if that is not X."""
    numbers: tuple[int, ...] | None = None
    """Where only some columns are kept, their rising numbers among those of the training data."""

    @cached_property
    def column_numbers(self) -> Ints:
        return np.array(range(len(self.names)) if self.numbers is None else self.numbers, np.int64)

    def only(self, numbers: Ints) -> "Panel":
        places = self.column_numbers.searchsorted(numbers).tolist()
        names, counted, other = (
            tuple(map(each.__getitem__, places if each else ()))
            for each in (self.names, self.counted, self.other)
        )
        return Panel(self.kind, names, counted, other, self.layer, tuple(numbers.tolist()))

    def is_sound(self) -> bool:
        numbers, alleles = self.column_numbers, len(self.names) * (self.kind == "variant")
        rise = bool((np.diff(numbers, prepend=-1) > 0).all()) and numbers.max(initial=0) < 2**31
        has_alleles = len(self.counted) == len(self.other) == alleles
        return bool(rise and has_alleles and len(numbers) == len(self.names))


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
    numeric_target: bool = True
    booleans: tuple[str, ...] = ()
    """Numeric columns in which true, yes and their kin are 1."""
    dates: tuple[DateColumn, ...] = ()
    """Numeric columns, or the time column, that hold dates. They are read as days since 1970."""
    columns: tuple[str, ...] = ()
    """Every input column in its order, which names the columns of a file with no header."""
    optional: tuple[str, ...] = ()
    """JSON keys that some training rows lack, so that a whole file may lack them too."""
    decimal: str | None = None
    """The training data's decimal mark, for new files that do not show their own."""
    units: tuple[UnitColumn, ...] = ()
    codes: tuple[CodeColumn, ...] = ()
    gaps: tuple[GapColumn, ...] = ()
    lists: tuple[str, ...] = ()
    """Categorical columns with any number of levels a row."""
    panel: Panel | None = None

    @property
    def has_calls(self) -> bool:
        return self.panel is not None and self.panel.kind == "variant"

    def matrix_names(self, numbers: Ints) -> list[str]:
        """Of variants or genes. A LIBSVM feature is named by its index."""
        if self.panel is None:
            return list(map(str, numbers.tolist()))
        places = self.panel.column_numbers.searchsorted(numbers)
        return list(map(self.panel.names.__getitem__, places.tolist()))

    @property
    def inputs(self) -> tuple[str, ...]:
        """The input columns that features are made of."""
        derived = {f"{date.name}.{part}" for date in self.dates for part in date.parts}
        categorical = (name for name in self.categorical if name not in derived)
        return (*self.numeric, *categorical, *self.text)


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
    doubt: str = ""
    """Where the role is a guess that matters: what was guessed, and the key that settles it."""


@dataclass(frozen=True)
class ColumnNotes:
    """A note on every column. Columns of plain numbers, which may be a million, store none."""

    names: tuple[str, ...] = ()
    particular: tuple[ColumnNote, ...] = ()
    """On all other columns, in their order."""

    def __iter__(self) -> Iterator[ColumnNote]:
        known = {note.name: note for note in self.particular}
        return (known.get(name) or ColumnNote(name, "numeric", "numbers") for name in self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> ColumnNote:
        return next(iter(replace(self, names=(self.names[index],))))

    def having(self, *roles: str) -> tuple[str, ...]:
        """The columns that have one of these roles."""
        if "numeric" not in roles:
            return tuple(note.name for note in self.particular if note.role in roles)
        others = {note.name for note in self.particular if note.role not in roles}
        return tuple(filterfalse(others.__contains__, self.names))


Drops = tuple[tuple[int, ...], ...]
"""For each block of input that lost rows: how many were kept, and dropped, up to its end."""


@dataclass(frozen=True)
class Table:
    """Rows with a missing target are dropped and counted."""

    schema: Schema
    chunks: tuple[Chunk, ...]
    labels: Labels | None
    """None for a numeric target with more distinct values than there can be classes."""
    rows_dropped: int
    notes: ColumnNotes
    level_orders: Mapping[str, Strings] = field(default_factory=dict)
    """By column, where its type declares one. They are values, so the schema does not hold them."""
    drops: Drops = ()


def input_rows(drops: Drops, kept: Ints) -> Ints:
    """For these rows of a table, their numbers in the input, less `Rows.skipped`."""
    ends, dropped = np.array([(0, 0), *drops]).T
    return np.asarray(kept + dropped[np.searchsorted(ends, kept, side="right") - 1])


def label_indices(target: Floats | Coded, labels: Labels) -> Ints:
    """Each row's int32 index into `labels`. Numbers compare by value, and text by spelling."""
    if isinstance(target, Coded):
        known = {_label_key(name): index for index, name in enumerate(labels.names)}
        known |= {name: index for index, name in enumerate(labels.names)}
        names = target.levels.to_list()
        found = [known.get(name, known.get(_label_key(name), -1)) for name in names]
        if -1 in found:
            raise _unknown_label(names[found.index(-1)], labels)
        return np.array(found, np.int32)[target.codes]
    values = np.array(labels.values or [np.nan])
    indices = np.searchsorted(values, target).clip(max=len(values) - 1).astype(np.int32)
    unknown = target[values[indices] != target]
    if len(unknown):
        raise _unknown_label(f"{unknown[0]:.15g}", labels)
    return indices


def _label_key(name: str) -> str:
    """Each format has its own capitals for true and false."""
    return name.lower() if name.lower() in ("true", "false") else name


def _unknown_label(name: str, labels: Labels) -> ProxflowError:
    nearest = get_close_matches(name, labels.names, n=10, cutoff=0)
    shown = ", ".join(map(repr, sorted(nearest))) + (", ..." if len(labels.names) > 10 else "")
    return ProxflowError(
        f"The label {name!r} is not one of the training labels: {shown}.\n"
        "Spell the labels as the training data does."
    )

"""From a block's cells to `Rows`, by a schema."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, filterfalse

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.data.table import Calls, Coded, Csr, Rows, Schema
from proxflow.errors import ProxflowError
from proxflow.ingest.cells import Cells, Wanted
from proxflow.ingest.columns import Columns
from proxflow.ingest.dates import DAY, date_part
from proxflow.ingest.labels import SeenLabels, read_target
from proxflow.ingest.lists import is_list, lists_of_codes
from proxflow.ingest.numbers import narrowed
from proxflow.ingest.profile import Profile, id_profile, number_profile, profile
from proxflow.ingest.spellings import gaps_in
from proxflow.ingest.wide import as_matrix, is_plain
from proxflow.kernels.calls import no_calls, take_calls

_INFINITE = "the value is infinite. Mend the cell, or list inf and -inf in data.missing."


@dataclass(frozen=True)
class RowPlan:
    """What to make of each block."""

    schema: Schema
    missing: tuple[str, ...] = ()
    unsettled: frozenset[str] = frozenset()
    """Columns whose role rests on the sample, so that evidence on them is gathered."""
    probes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Columns that are left out for now, with the values whose repeats are counted."""

    @cached_property
    def required(self) -> tuple[str, ...]:
        s = self.schema
        special = (s.target, s.weight, s.offset, s.exposure, s.group, s.time, s.fold)
        return tuple(dict.fromkeys((*filter(None, special), *s.inputs)))

    @cached_property
    def plain_numbers(self) -> frozenset[str]:
        s = self.schema
        spelled = {*s.booleans, *(date.name for date in s.dates), s.group, s.fold}
        spelled |= {column.name for column in s.units if column.unit}
        special = filter(None, (s.weight, s.offset, s.exposure, s.time))
        return frozenset(filterfalse(spelled.__contains__, chain(s.numeric, special)))

    def wanted(self, keep: tuple[str, ...] = ()) -> Wanted:
        names = tuple(dict.fromkeys((*self.required, *self.probes, *keep)))
        numbers = self.plain_numbers - set(keep) if keep else self.plain_numbers
        lists = frozenset({*self.schema.lists, *self.probes})
        return Wanted(names, numbers, self.missing, self.schema.numeric, lists=lists)


@dataclass(frozen=True)
class Findings:
    """What the driver learns from one block."""

    kept: int
    dropped: int
    labels: SeenLabels | None
    filled: Ints
    """Values in each numeric column that has no profile."""
    profiles: Mapping[str, Profile]
    faults: Mapping[str, str]
    """The first bad cell of each unsettled column: an error if the role stands."""
    gaps: Mapping[str, frozenset[str]]
    """How each categorical column spells its missing values."""


def build_rows(cells: Cells, plan: RowPlan) -> tuple[Rows, Findings]:
    """Rows with no target are dropped first, if the schema has a target."""
    schema = plan.schema
    _require_panel(cells, schema)
    columns = Columns(cells, schema, plan.missing, plan.unsettled)
    target, labels, skipped = None, None, None
    if schema.target:
        target, labels, labelled = read_target(columns, schema.target, schema.numeric_target)
        if not labelled.all():
            columns.cells, skipped = (
                _only(cells, labelled),
                np.cumsum(~labelled, dtype=np.int64)[labelled],
            )
    seconds = {date.name: columns.seconds(date.name, date.day_first) for date in schema.dates}
    numeric, filled = _numeric(columns, plan, seconds)
    rows = Rows(
        count=columns.cells.count,
        numeric=numeric,
        categorical=_categorical(columns, schema, seconds),
        text=tuple(columns.text(name) for name in schema.text),
        sparse=columns.cells.sparse,
        target=target,
        weight=_weight(columns, schema.weight) if schema.weight else None,
        offset=_offset(columns, schema),
        group=_complete_codes(columns, schema.group) if schema.group else None,
        time=_complete(columns, schema.time, seconds) if schema.time else None,
        fold=_complete_codes(columns, schema.fold) if schema.fold else None,
        calls=columns.cells.calls,
        skipped=skipped,
    )
    watched = _watch(Columns(cells, schema, plan.missing, ()), plan)
    profiles = columns.profiles | watched
    filled[np.fromiter(map(profiles.__contains__, schema.numeric), bool)] = 0
    dropped = cells.count - rows.count
    faults, gaps = columns.faults, columns.gaps_seen
    return rows, Findings(rows.count, dropped, labels, filled, profiles, faults, gaps)


def _only(cells: Cells, kept: Mask) -> Cells:
    origins = np.flatnonzero(kept)
    return replace(
        cells,
        count=len(origins),
        table=cells.table.filter(kept),
        place=lambda row: cells.place(int(origins[row])),
        matrix=None if cells.matrix is None else cells.matrix[:, kept],
        sparse=cells.sparse and _sparse_rows(cells.sparse, kept),
        calls=cells.calls and _calls_of(cells.calls, origins),
    )


def _require_panel(cells: Cells, schema: Schema) -> None:
    if schema.panel and (cells.calls if schema.has_calls else cells.sparse) is None:
        needed = "a PLINK .bed or .pgen file" if schema.has_calls else "AnnData"
        raise ProxflowError(
            f"{cells.place(0)} has no {schema.panel.kind}s, which the training data had. "
            f"Give {needed}."
        )


def _calls_of(calls: Calls, people: Ints) -> Calls:
    words = no_calls(len(calls.words), len(people))
    take_calls(calls.words, people, words)
    return Calls(words, calls.numbers)


def _sparse_rows(sparse: Csr, kept: Mask) -> Csr:
    lengths = np.diff(sparse.starts)
    entries = np.repeat(kept, lengths)
    starts = np.concatenate([[0], np.cumsum(lengths[kept])])
    return Csr(
        starts, sparse.columns[entries], None if sparse.values is None else sparse.values[entries]
    )


def _numeric(columns: Columns, plan: RowPlan, seconds: Mapping[str, Floats]) -> tuple[Floats, Ints]:
    names, matrix = plan.schema.numeric, columns.cells.matrix
    if matrix is None:
        matrix = _stack(columns, names, plan, seconds)
    else:
        in_table = set(columns.cells.table.column_names)
        if apart := np.flatnonzero(np.fromiter(map(in_table.__contains__, names), bool)).tolist():
            matrix = matrix.astype(np.float64)
            matrix[apart] = _stack(columns, tuple(names[j] for j in apart), plan, seconds)
    if len(columns.sentinels):
        matrix = np.where(np.isin(matrix, columns.sentinels.astype(matrix.dtype)), np.nan, matrix)
    finite = np.isfinite(matrix)
    if finite.all():
        return narrowed(matrix), np.full(len(names), matrix.shape[1])
    if (infinite := np.isinf(matrix)).any():
        row, column = np.argwhere(infinite.T)[0]
        raise columns.error(names[column], row, _INFINITE)
    return narrowed(matrix), np.count_nonzero(finite, axis=1)


def _stack(
    columns: Columns, names: tuple[str, ...], plan: RowPlan, seconds: Mapping[str, Floats]
) -> Floats:
    """(numeric columns, rows). Arrow copies the plain ones in one call."""
    cells = columns.cells
    if not names or not cells.count:
        return np.empty((len(names), cells.count), np.float32)
    table = cells.table.select(names)
    plain = is_plain(table.schema.types) & [name in plan.plain_numbers for name in names]
    if plain.all():
        return as_matrix(table)
    matrix = np.empty((len(names), cells.count))
    if plain.any():
        matrix[plain] = as_matrix(table.select(np.flatnonzero(plain).tolist()))
    for index in np.flatnonzero(~plain):
        name = names[index]
        if name in seconds:
            matrix[index] = seconds[name] / DAY
        else:
            matrix[index] = columns.numbers(name, boolean=name in plan.schema.booleans)
    return matrix


def _categorical(
    columns: Columns, schema: Schema, seconds: Mapping[str, Floats]
) -> tuple[Coded, ...]:
    coded = {
        f"{date.name}.{part}": date_part(seconds[date.name], part)
        for date in schema.dates
        for part in date.parts
    }
    for name in schema.categorical:
        if name not in coded:
            is_lists = name in schema.lists
            levels, starts = columns.lists(name) if is_lists else (columns.levels(name), None)
            if name in columns.unsettled:
                columns.profiles[name] = number_profile(levels, columns.cells.decimal)
            columns.gaps_seen[name] = gaps_in(levels)
            coded[name] = replace(levels.coded(), starts=starts)
    return tuple(coded[name] for name in schema.categorical)


def _complete(columns: Columns, name: str, seconds: Mapping[str, Floats]) -> Floats:
    values = seconds[name] / DAY if name in seconds else columns.numbers(name)
    if name not in columns.faults:
        good = np.isfinite(values) & ~np.isin(values, columns.sentinels)
        columns.require(name, good, "every row needs a finite value here. Mend or remove the row.")
    return values


def _complete_codes(columns: Columns, name: str) -> Coded:
    levels = columns.levels(name)
    columns.require(
        name, levels.codes >= 0, "every row needs a value here. Mend or remove the row."
    )
    return levels.coded()


def _weight(columns: Columns, name: str) -> Floats:
    weight = _complete(columns, name, {})
    columns.require(name, weight >= 0, "a weight cannot be negative. Mend or remove the row.")
    return weight


def _offset(columns: Columns, schema: Schema) -> Floats | None:
    offset = _complete(columns, schema.offset, {}) if schema.offset else None
    if not schema.exposure:
        return offset
    exposure = _complete(columns, schema.exposure, {})
    columns.require(
        schema.exposure, exposure > 0, "an exposure must be above 0. Mend or remove the row."
    )
    logarithm: Floats = np.log(exposure)
    return logarithm if offset is None else offset + logarithm


def _watch(columns: Columns, plan: RowPlan) -> dict[str, Profile]:
    """Evidence on columns that are left out, and on JSON keys that are new to the schema."""
    found = {}
    for name, probes in {**plan.probes, **dict.fromkeys(columns.cells.unseen, ())}.items():
        if is_list((column := columns.cells.table.column(name)).type):
            found[name] = Profile(listed=lists_of_codes(column) or 0)
        elif probes:
            found[name] = id_profile(columns.levels(name), probes)
        else:
            found[name] = profile(columns.levels(name), columns.cells.decimal)
    return found

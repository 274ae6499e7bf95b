"""The pass that stores every block, and the check of the sample's roles against what it saw."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain, filterfalse
from typing import Protocol

import numpy as np

from proxflow.arrays import Ints
from proxflow.data.chunks import Chunk, Sink
from proxflow.data.compact import compacted
from proxflow.data.executor import Executor
from proxflow.data.records import pack
from proxflow.data.table import ColumnNotes, GapColumn, Table
from proxflow.errors import ProxflowError
from proxflow.ingest.cells import RawBlock, Wanted, listed
from proxflow.ingest.labels import SeenLabels, merge_labels, sorted_labels
from proxflow.ingest.profile import Profile
from proxflow.ingest.rows import Findings, RowPlan, build_rows
from proxflow.ingest.spellings import in_order
from proxflow.ingest.survey import Survey
from proxflow.progress import progress

_SETTLED_CODES = ("codes", "dictionary", "named codes")

Task = Iterable[RawBlock]
"""Blocks that one worker reads in turn."""


@dataclass(frozen=True)
class ParsedBlock:
    chunk: Chunk | None
    findings: Findings | None = None


class Input(Protocol):
    @property
    def name(self) -> str: ...

    def blocks(self, store: "BlockStore", executor: Executor) -> Iterable[ParsedBlock]: ...


@dataclass
class Gathered:
    """The findings of all blocks so far."""

    filled: Ints
    """Values in each numeric column, in the blocks that gave no profile of it."""
    chunks: list[Chunk] = field(default_factory=list)
    drops: list[tuple[int, int]] = field(default_factory=list)
    kept: int = 0
    dropped: int = 0
    labels: SeenLabels = field(default_factory=dict)
    profiles: dict[str, Profile] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    gaps: dict[str, frozenset[str]] = field(default_factory=dict)

    def add(self, block: ParsedBlock) -> None:
        self.chunks += [block.chunk] if block.chunk else []
        if (found := block.findings) is None:
            return
        self.kept += found.kept
        self.dropped += found.dropped
        self.drops += [(self.kept, self.dropped)] if found.dropped else []
        self.labels = merge_labels(self.labels, found.labels or {})
        self.filled += found.filled
        for name, profile in found.profiles.items():
            self.profiles[name] = self.profiles.get(name, Profile()) + profile
        for name, fault in found.faults.items():
            self.faults.setdefault(name, fault)
        for name, gaps in found.gaps.items():
            self.gaps[name] = self.gaps.get(name, gaps) | gaps


@dataclass(frozen=True)
class BlockStore:
    plan: RowPlan
    wanted: Wanted
    sink: Sink
    prefix: str

    def __call__(self, item: tuple[int, Task]) -> list[ParsedBlock]:
        number, blocks = item
        results = []
        for part, block in enumerate(blocks):
            rows, found = build_rows(block.cells(self.wanted), self.plan)
            name = f"{self.prefix}-{number:05}-{part}"
            rows = replace(rows, numeric=compacted(rows.numeric))
            chunk = self.sink.write(name, rows.count, pack(rows)) if rows.count else None
            results.append(ParsedBlock(chunk, found))
        return results


def store_surveyed(
    survey: Survey, missing: tuple[str, ...], data: Input, sink: Sink, executor: Executor
) -> Table:
    """One pass, and a second only if all rows together give a column another role."""
    notes = survey.notes()
    plan = _provisional(survey, notes, missing)
    wanted = replace(plan.wanted(), known=survey.names)
    gathered = _sweep(BlockStore(plan, wanted, sink, "rows"), data, executor)
    if not gathered.faults:
        _require_rows(gathered, plan, data.name)
    survey = survey.revised(_totals(survey, plan, gathered))
    notes = survey.notes()
    schema = survey.schema(notes)
    if not (schema.inputs or schema.sparse or schema.panel):
        left_out = [f"{note.name} ({note.reason})" for note in notes if note.role == "ignore"]
        raise ProxflowError(
            f"{data.name} has no column to learn from."
            + (f" Left out: {listed(left_out)}." if left_out else "")
            + "\nList the features in data.numeric, data.categorical or data.text."
        )
    if replace(schema, columns=(), optional=()) != replace(plan.schema, columns=(), optional=()):
        table = store(RowPlan(schema, missing), data, sink, executor, notes, "retyped")
    elif gathered.faults:
        raise ProxflowError(next(iter(gathered.faults.values())))
    else:
        table = _table(replace(plan, schema=schema), gathered, notes)
    return replace(table, level_orders=survey.level_orders(table.schema))


def store(
    plan: RowPlan,
    data: Input,
    sink: Sink,
    executor: Executor,
    notes: ColumnNotes | None = None,
    prefix: str = "test",
) -> Table:
    """Every block, by roles that are settled."""
    gathered = _sweep(BlockStore(plan, plan.wanted(), sink, prefix), data, executor)
    _require_rows(gathered, plan, data.name)
    return _table(plan, gathered, notes or ColumnNotes())


def _provisional(survey: Survey, notes: ColumnNotes, missing: tuple[str, ...]) -> RowPlan:
    unsettled, probes = set(), {}
    for note in notes.particular:
        look = survey.looks.get(note.name)
        if look is None or look.note == "nested" or look.profile.listed:
            continue
        if note.reason == "data.categorical":
            continue
        if note.role == "ignore" and (look.note != "clock" or look.probes):
            probes[note.name] = look.probes if "row id" in note.reason else ()
        elif note.role != "categorical" or look.note not in _SETTLED_CODES:
            unsettled.add(note.name)
    noted = {note.name for note in notes.particular}
    plain = filterfalse(noted.__contains__, notes.names)
    return RowPlan(survey.schema(notes), missing, frozenset(chain(unsettled, plain)), probes)


def _sweep(work: BlockStore, data: Input, executor: Executor) -> Gathered:
    gathered = Gathered(np.zeros(len(work.plan.schema.numeric), np.int64))
    with progress("ingest", unit="rows") as advance:
        for block in data.blocks(work, executor):
            gathered.add(block)
            advance(block.chunk.rows if block.chunk else 0)
    return gathered


def _totals(survey: Survey, plan: RowPlan, gathered: Gathered) -> dict[str, Profile]:
    """Each column that gave cause for doubt, over all rows."""
    totals = dict(gathered.profiles)
    numeric = plan.schema.numeric
    profiled = np.fromiter(map(totals.__contains__, numeric), bool)
    for index in np.flatnonzero(profiled | ((gathered.filled == 0) & survey.prunes)):
        name, filled = numeric[index], int(gathered.filled[index])
        totals[name] = totals.get(name, Profile()) + Profile(present=filled, numbers=filled)
    for name, probes in plan.probes.items():
        if probes and name in totals:
            totals[name] += survey.looks[name].profile
    for name in plan.schema.categorical:
        if name in totals and not totals[name].mostly(totals[name].numbers):
            del totals[name]
    return totals


def _require_rows(gathered: Gathered, plan: RowPlan, where: str) -> None:
    if not gathered.chunks:
        why = f" that have a value in the target {plan.schema.target!r}" if gathered.dropped else ""
        raise ProxflowError(f"{where} has no rows{why}.")


def _table(plan: RowPlan, gathered: Gathered, notes: ColumnNotes) -> Table:
    known = {column.name: column for column in plan.schema.gaps}
    seen = {name: GapColumn(name, in_order(gaps)) for name, gaps in gathered.gaps.items() if gaps}
    schema = replace(plan.schema, gaps=tuple((seen | known).values()))
    labels = sorted_labels(gathered.labels, schema.target or "", schema.numeric_target)
    chunks, drops = tuple(gathered.chunks), tuple(gathered.drops)
    return Table(schema, chunks, labels, gathered.dropped, notes, drops=drops)

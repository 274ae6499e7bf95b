"""The ways to read files: for training, for testing, and for prediction."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import pyarrow as pa

from proxflow.config import DataConfig
from proxflow.data.chunks import Sink
from proxflow.data.executor import Budget, Executor
from proxflow.data.table import ColumnNotes, Rows, Schema, Table
from proxflow.errors import ProxflowError
from proxflow.ingest.arrays import TARGET
from proxflow.ingest.cells import Expected, RawBlock, Reader, Wanted, listed, match_names, unnamed
from proxflow.ingest.formats import FORMATS, format_of, open_reader
from proxflow.ingest.limits import block_bytes
from proxflow.ingest.listing import list_sources
from proxflow.ingest.lists import as_text
from proxflow.ingest.parsing import FileCaches, NoCache, parse_files
from proxflow.ingest.passes import BlockStore, ParsedBlock, Task, store, store_surveyed
from proxflow.ingest.rows import RowPlan, build_rows
from proxflow.ingest.sources import EmptyFileError, Source
from proxflow.ingest.survey import Survey, take_survey

Paths = Iterable[str | os.PathLike[str]]
_USUAL_COMPRESSION = 4


@dataclass(frozen=True)
class Parsed:
    rows: Rows
    kept: pa.Table
    """The columns to carry along: text from text formats, and Parquet's own types."""


@dataclass(frozen=True)
class Block:
    """Some rows of a file, still to be parsed. Picklable."""

    raw: RawBlock
    plan: RowPlan
    wanted: Wanted
    keep: tuple[str, ...]

    def parse(self) -> Parsed:
        cells = self.raw.cells(self.wanted)
        kept = cells.table.select(self.keep)
        if not cells.uniform_types:
            kept = pa.table({name: as_text(kept[name]) for name in self.keep})
        return Parsed(build_rows(cells, self.plan)[0], kept)


def ingest(
    data: DataConfig, sink: Sink, executor: Executor, caches: FileCaches | None = None
) -> Table:
    """Read `data.path`, and infer the roles that `data` does not state."""
    sources, reader, survey = _survey(list_sources(data.training_files), data)
    files = _Files(sources, data, executor.budget, foreign=False, first=reader, caches=caches)
    return store_surveyed(survey, data.missing, files, sink, executor)


def ingest_like(
    schema: Schema,
    paths: Paths,
    data: DataConfig,
    sink: Sink,
    executor: Executor,
    caches: FileCaches | None = None,
) -> Table:
    """Labelled rows by a model's schema. They are weighted if the files have the weights."""
    files = _Files(list_sources(paths), data, executor.budget, foreign=True, caches=caches)
    plan = RowPlan(replace(unlabelled(schema), target=schema.target), data.missing)
    readers = _open_each(files.sources, files.expected(plan))
    if schema.weight and schema.weight in next(readers)[1].names:
        plan = RowPlan(replace(plan.schema, weight=schema.weight), data.missing)
    return store(plan, files, sink, executor)


def read_blocks(
    schema: Schema,
    paths: Paths,
    data: DataConfig,
    *,
    keep: Sequence[str] = (),
    budget: Budget | None = None,
) -> Iterator[Block]:
    """Every row, in order and with no target, for prediction."""
    plan = RowPlan(unlabelled(schema), data.missing)
    files = _Files(list_sources(paths), data, budget, foreign=True)
    known = match_names(keep, schema.columns)
    kept = tuple(dict.fromkeys(known.get(name, name) for name in keep))
    expected = replace(
        files.expected(plan), schema=schema, required=plan.required + kept, other=kept
    )
    for _, reader in _open_each(files.sources, expected):
        # With nothing but features in the file, a row of empty cells is a row of missing values.
        only_features = set(reader.names) <= set(plan.required)
        wanted = replace(plan.wanted(kept), keep_empty_rows=only_features)
        for raw in reader.blocks(files.block_bytes(schema)):
            yield Block(raw, plan, wanted, kept)


def describe(data: DataConfig) -> ColumnNotes:
    """The role of each column, judged on the first rows."""
    return survey_files(data).notes()


def survey_files(data: DataConfig) -> Survey:
    return _survey(list_sources(data.training_files), data)[2]


def unlabelled(schema: Schema) -> Schema:
    """Only what a prediction needs."""
    dates = tuple(date for date in schema.dates if date.name != schema.time)
    return replace(schema, target=None, weight=None, group=None, time=None, fold=None, dates=dates)


def _open_each(sources: Sequence[Source], expected: Expected) -> Iterator[tuple[int, Reader]]:
    """The files that are not empty, by their index. It is an error if there is none."""
    empty = 0
    for index, source in enumerate(sources):
        try:
            yield index, open_reader(source, expected)
        except EmptyFileError:
            empty += 1
            if empty == len(sources):
                raise


def _survey(
    sources: tuple[Source, ...], data: DataConfig
) -> tuple[tuple[Source, ...], Reader, Survey]:
    """Roles are judged on the first file that has rows. The sources given back start with it."""
    expected = Expected(data)
    for index, reader in _open_each(sources, expected):
        rest, sample = sources[index:], reader.sample()
        if sample.count:
            break
    kind = format_of(rest[0], expected)
    for key, name in (("samples", "plink"), ("layer", "anndata")):
        if getattr(data, key) and kind is not FORMATS[name]:
            raise ProxflowError(f"data.{key} is only for the format {name}. Remove it.")
    if data.target is None and kind.target in reader.names:
        data = data.model_copy(update={"target": kind.target})
    if not kind.named_columns:
        data = data.model_copy(update={"target": TARGET})
    survey = take_survey(reader.names, sample, data, rest[0].name, prunes=kind.named_columns)
    if kind.absent_columns:
        gaps = (name for name in reader.names if sample.table.column(name).null_count)
        survey = replace(survey, optional=tuple(gaps))
    return rest, reader, survey


@dataclass(frozen=True)
class _Files:
    sources: tuple[Source, ...]
    data: DataConfig
    budget: Budget | None
    foreign: bool
    first: Reader | None = None
    caches: FileCaches | None = None

    @property
    def name(self) -> str:
        others = len(self.sources) - 1
        return self.sources[0].name + (f" (with {others} more)" if others else "")

    def block_bytes(self, schema: Schema) -> int:
        total = sum(s.size * (_USUAL_COMPRESSION if s.compression else 1) for s in self.sources)
        return block_bytes(total, self.budget, len(schema.columns))

    def expected(self, plan: RowPlan) -> Expected:
        return Expected(
            self.data, plan.schema, (*plan.required, *plan.probes), foreign=self.foreign
        )

    def blocks(self, store: BlockStore, executor: Executor) -> Iterator[ParsedBlock]:
        cache = self.caches(store.plan) if self.caches else NoCache(store.sink)
        tasks_of, size = partial(self._tasks, store.plan), self.block_bytes(store.plan.schema)
        return parse_files(self.sources, tasks_of, store, cache, executor, size)

    def _tasks(self, plan: RowPlan, indices: Sequence[int]) -> Iterator[tuple[int, Task]]:
        """Given enough files, a worker reads a whole one. Otherwise the driver cuts blocks."""
        size, expected = self.block_bytes(plan.schema), self.expected(plan)
        slots = self.budget.slots if self.budget else 1
        share = sum(self.sources[index].size for index in indices) / slots
        for index in indices:
            whole = _WholeFile(self.sources[index], expected, size, self.sources[0].name)
            opened = self.first if index == 0 else None
            if not opened and whole.source.size <= share / 2:
                yield index, whole
                continue
            blocks = iter(opened.blocks(size) if opened else whole)
            yield index, tuple(islice(blocks, 1))  # Also for a file that has none.
            yield from ((index, (block,)) for block in blocks)


@dataclass(frozen=True)
class _WholeFile:
    source: Source
    expected: Expected
    size: int
    first: str

    def __iter__(self) -> Iterator[RawBlock]:
        try:
            reader = open_reader(self.source, self.expected)
        except EmptyFileError:
            return iter(())
        if not self.expected.foreign and not format_of(self.source, self.expected).absent_columns:
            self._refuse_extra_columns(reader.names)
        return reader.blocks(self.size)

    def _refuse_extra_columns(self, names: tuple[str, ...]) -> None:
        known = set(self.expected.schema.columns if self.expected.schema else names)
        extra = [name for i, name in enumerate(names) if name not in known and name != unnamed(i)]
        if extra:
            raise ProxflowError(
                f"{self.first} has no column {listed(extra)}, which {self.source.name} has. "
                "Give all files the same columns."
            )

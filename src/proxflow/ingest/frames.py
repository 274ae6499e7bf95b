"""Data in memory: NumPy and SciPy matrices, pandas, polars and Arrow frames, dicts, AnnData."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from proxflow.config import DataConfig
from proxflow.data.chunks import Sink
from proxflow.data.executor import Executor
from proxflow.data.table import Csr, Rows, Schema, Table
from proxflow.errors import ProxflowError
from proxflow.ingest.anndata.memory import is_anndata, take_apart
from proxflow.ingest.arrays import MatrixBlock, matrix_names, sparse_rows
from proxflow.ingest.cells import Cells, Expected, RawBlock, Wanted, listed, row_place
from proxflow.ingest.levels import as_ordered, spell_mixed
from proxflow.ingest.limits import MAX_FEATURE_INDEX, block_bytes
from proxflow.ingest.lists import SEQUENCES, list_array
from proxflow.ingest.passes import BlockStore, ParsedBlock, Task, store_surveyed
from proxflow.ingest.rows import RowPlan, build_rows
from proxflow.ingest.survey import Survey, take_survey
from proxflow.ingest.tables import unlabelled

_WHERE = "X"
_SAMPLE_ROWS = 10_000
_ENOUGH_ROWS = 1000
_MOST_PARTITIONS_SAMPLED = 16


@dataclass(frozen=True)
class Partition:
    """Rows in memory. Where an array is not given, the config may name a column of `X` for it."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    groups: Any = None
    offset: Any = None


def ingest_frame(
    X: Any,
    y: Any,
    data: DataConfig,
    sink: Sink,
    executor: Executor,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
    prunes: bool = True,
) -> Table:
    """Columns with no names are x0, x1, ..., and their numbers are all amounts.

    So are those of named columns, unless `prunes` lets them be taken for ids or codes.
    """
    frame = _Frame(Partition(X, y, sample_weight, groups, offset), Expected(data))
    size = 2 * block_bytes(frame.bytes, executor.budget)
    survey = frame.survey(frame.sample(), data, prunes)
    blocks = _InMemory(lambda _: ((block,) for block in frame.blocks(size)))
    return store_surveyed(survey, data.missing, blocks, sink, executor)


def ingest_partitions(
    loaders: Sequence[Callable[[], Partition]],
    data: DataConfig,
    sink: Sink,
    executor: Executor,
    *,
    prunes: bool = True,
) -> Table:
    """Like `ingest_frame`. Each loader is picklable, and a worker calls it for one partition."""
    first = _Frame(loaders[0]())
    size = 2 * block_bytes(first.bytes * len(loaders), executor.budget)
    survey = first.survey(_first_rows(first, loaders[1:]), data, prunes)

    def tasks(plan: RowPlan) -> Iterator[Task]:
        expected = Expected(data, plan.schema, plan.required)
        return (_Loaded(load, expected, size) for load in loaders)

    return store_surveyed(survey, data.missing, _InMemory(tasks), sink, executor)


def frame_rows(
    schema: Schema, X: Any, missing: tuple[str, ...] = (), *, offset: Any = None
) -> Rows:
    """Every row of `X`, for prediction. Columns are matched by name, or else by position."""
    needed = unlabelled(schema)
    if offset is not None:
        needed = replace(needed, offset=_ARRAY_NAMES["offset"])
    elif schema.offset == _ARRAY_NAMES["offset"]:
        raise ProxflowError(
            "The model was fitted with an offset or exposure for each row. Pass `offset` here too."
        )
    plan = RowPlan(needed, missing)
    frame = _Frame(Partition(X, offset=offset), Expected(DataConfig(), schema, plan.required))
    return build_rows(frame.block(0, frame.count).cells(plan.wanted()), plan)[0]


_ARRAY_NAMES = {
    "target": "(y)",
    "weight": "(sample_weight)",
    "group": "(groups)",
    "offset": "(offset)",
}


@dataclass(frozen=True)
class _TableBlock:
    table: pa.Table
    count: int
    first_row: int
    sparse: Any = None

    def cells(self, wanted: Wanted) -> Cells:
        place = row_place(_WHERE, self.first_row)
        sparse = None if self.sparse is None else sparse_rows(self.sparse, place)
        return Cells(self.count, self.table, place, sparse=sparse)


class _Frame:
    """One partition, as a matrix of numbers, a sparse matrix or an Arrow table."""

    def __init__(self, part: Partition, expected: Expected | None = None) -> None:
        expected = expected or Expected(DataConfig())
        self.matrix = self.sparse = None
        self.annotated = take_apart(part.X, expected, _WHERE) if is_anndata(part.X) else None
        x = self.annotated.obs if self.annotated else part.X
        x = as_table(x, expected.schema.lists if expected.schema else ())
        names = _own_names(x)
        self.is_named = bool(names)
        if not hasattr(x, "shape"):
            x = np.asarray(x) if np.asarray(x).dtype.kind in "biuf" else np.asarray(x, object)
        if len(x.shape) != 2:
            raise ProxflowError(f"X must have rows and columns, and has the shape {x.shape}.")
        schema, columns = expected.schema, {}
        by_name = self.annotated or (names and schema and schema.panel)
        if hasattr(x, "tocsr") or (schema and schema.sparse and not by_name):
            if schema and not schema.sparse:
                x = x.toarray()
            else:
                self.sparse, names = _as_csr(x), []
        if self.sparse is None:
            names = expected.rename(names, _WHERE) if names else _by_position(x.shape[1], expected)
            if isinstance(x, np.ndarray) and x.dtype.kind in "biuf":
                masked = np.ma.is_masked(x)
                self.matrix = np.where(np.ma.getmask(x), np.nan, x) if masked else np.asarray(x)
            else:
                columns = {
                    name: _arrow(values) for name, values in zip(names, _columns(x), strict=True)
                }
        if self.annotated:
            self.sparse = self.annotated.matrix
        self.features = tuple(names)
        self.count = len(next(iter(columns.values()))) if columns else x.shape[0]
        given = (part.y, part.sample_weight, part.groups, part.offset)
        self.roles = {}
        for (role, name), values in zip(_ARRAY_NAMES.items(), given, strict=True):
            if values is not None:
                self.roles[role], columns[name] = name, self._beside(name, values)
        self.table = pa.table(columns)
        self.names = (*self.features, *self.roles.values())
        expected.check(self.names, _WHERE)

    @property
    def bytes(self) -> int:
        dense = 0 if self.matrix is None else self.matrix.nbytes
        return int(self.table.nbytes + dense + (0 if self.sparse is None else 12 * self.sparse.nnz))

    def sample(self) -> Cells:
        table = self.table.slice(0, _SAMPLE_ROWS)
        sparse = (
            None if self.sparse is None else Csr(np.zeros(1, np.int64), np.empty(0, np.int32), None)
        )
        cells = Cells(table.num_rows, table, row_place(_WHERE, 0), sparse=sparse)
        if self.annotated is None:
            return cells
        return replace(cells, panel=self.annotated.panel, aside=frozenset(self.features))

    def survey(self, sample: Cells, data: DataConfig, prunes: bool) -> Survey:
        data, prunes = data.model_copy(update=self.roles), prunes and self.is_named
        return take_survey(self.names, sample, data, _WHERE, prunes=prunes, headed=False)

    def blocks(self, size: int) -> Iterator[RawBlock]:
        step = max(1, self.count * size // max(1, self.bytes))
        return (
            self.block(start, min(step, self.count - start)) for start in range(0, self.count, step)
        )

    def block(self, start: int, count: int) -> RawBlock:
        table, rows = self.table.slice(start, count), slice(start, start + count)
        if self.matrix is not None:
            others = dict(zip(table.column_names, table.columns, strict=True))
            return MatrixBlock(self.matrix[rows], self.features, others, _WHERE, start)
        return _TableBlock(table, count, start, None if self.sparse is None else self.sparse[rows])

    def _beside(self, name: str, values: Any) -> pa.Array:
        if not hasattr(values, "iloc") and not isinstance(values, pa.Array | pa.ChunkedArray):
            values = np.asarray(values)
        if len(getattr(values, "shape", (1,))) != 1 or len(values) != self.count:
            raise ProxflowError(
                f"X has {self.count:,} rows, "
                f"and {name.strip('()')} has the shape {np.shape(values)}."
            )
        return _arrow(values)


@dataclass(frozen=True)
class _Loaded:
    load: Callable[[], Partition]
    expected: Expected
    size: int

    def __iter__(self) -> Iterator[RawBlock]:
        return _Frame(self.load(), self.expected).blocks(self.size)


@dataclass(frozen=True)
class _InMemory:
    tasks: Callable[[RowPlan], Iterator[Task]]
    name: str = _WHERE

    def blocks(self, store: BlockStore, executor: Executor) -> Iterator[ParsedBlock]:
        for blocks in executor.map("ingest", enumerate(self.tasks(store.plan)), store):
            yield from blocks


def _first_rows(first: _Frame, loaders: Sequence[Callable[[], Partition]]) -> Cells:
    """Roles should not depend on where a frame was cut, so a short partition is made up."""
    sample = first.sample()
    for load in loaders[: _MOST_PARTITIONS_SAMPLED - 1] if first.is_named else ():
        if sample.count >= _ENOUGH_ROWS:
            break
        tables = [sample.table, _Frame(load()).sample().table]
        try:
            table = pa.concat_tables(tables[not sample.count :], promote_options="permissive")
        except pa.ArrowException:
            break  # The partitions' types differ, so the pass over all rows has to settle it.
        sample = replace(sample, count=table.num_rows, table=table)
    return sample


def is_dicts(x: Any) -> bool:
    """Whether it is a dict of columns, a dict that is one row, or a list of such rows."""
    if isinstance(x, list | tuple):
        return bool(x) and all(isinstance(row, Mapping) for row in x)
    return isinstance(x, Mapping) and not hasattr(x, "tocsr")


def as_table(x: Any, lists: Collection[str] = ()) -> Any:
    """Rows or columns in dicts as an Arrow table, a polars query as its result, all else as is.

    In a dict that is one row, the columns `lists` hold lists.
    """
    if hasattr(x, "collect_schema") and hasattr(x, "collect"):
        return x.collect()
    if not is_dicts(x):
        return x
    if isinstance(x, Mapping):
        is_row = not any(_is_column(value, name in lists) for name, value in x.items())
        columns = {name: [value] for name, value in x.items()} if is_row else x
    else:
        names = dict.fromkeys(name for row in x for name in row)
        columns = {name: [row.get(name) for row in x] for name in names}
    lengths = {name: len(values) if _is_column(values) else 1 for name, values in columns.items()}
    if len(set(lengths.values())) > 1 or not all(map(_is_column, columns.values())):
        raise ProxflowError(
            "X must give every column one value, or every column a list of the same length. "
            f"It has {listed([f'{name}: {length}' for name, length in lengths.items()])}."
        )
    return pa.table({str(name): _arrow(values) for name, values in columns.items()})


def _is_column(value: Any, of_lists: bool = False) -> bool:
    if of_lists and isinstance(value, SEQUENCES):
        return any(isinstance(cell, SEQUENCES) for cell in value)
    return isinstance(value, list | tuple | pa.Array | pa.ChunkedArray) or np.ndim(value) > 0


def _own_names(x: Any) -> Sequence[str]:
    """As in scikit-learn, names count only if they are all strings."""
    names = getattr(x, "column_names", None)
    names = list(getattr(x, "columns", ())) if names is None else names
    return names if all(isinstance(name, str) for name in names) else []


def _by_position(width: int, expected: Expected) -> tuple[str, ...]:
    if expected.schema is None:
        return matrix_names(width)
    columns = tuple(name for name in expected.schema.columns if name not in _ARRAY_NAMES.values())
    names = replace(expected, schema=replace(expected.schema, columns=columns)).names_by_position(
        width
    )
    if names is None:
        raise ProxflowError(
            f"X has {width} columns, and the model reads {len(expected.schema.inputs)}."
        )
    return names


def _columns(x: Any) -> list[Any]:
    if isinstance(x, np.ndarray):
        return list(x.T)
    if hasattr(x, "items"):
        return [values for _, values in x.items()]
    return list(pa.table(x).columns)


def _arrow(values: Any) -> pa.Array:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeEncodeError):
        is_pandas = hasattr(values, "iloc")
        cells = list(values.to_numpy(object, na_value=None) if is_pandas else values)
        return list_array(cells) or spell_mixed(cells)
    if pa.types.is_dictionary(column.type) and isinstance(column.type.value_type, pa.ExtensionType):
        column = pa.array(values.cat.rename_categories(str))  # The intervals of pd.cut, or periods.
    return as_ordered(column) if hasattr(values, "cat") and hasattr(values, "iloc") else column


def _as_csr(x: Any) -> Any:
    from scipy.sparse import csr_array

    if x.shape[1] > MAX_FEATURE_INDEX + 1:
        raise ProxflowError(
            f"X has {x.shape[1]:,} columns, and the limit is {MAX_FEATURE_INDEX + 1:,}."
        )
    return csr_array(x)

"""Files into chunks. No file is parsed twice, and small ones are merged."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from typing import Protocol

from proxflow.data.chunks import Arrays, Chunk, MemoryChunk, MemorySink, Sink
from proxflow.data.executor import Executor
from proxflow.data.records import pack, unpack
from proxflow.data.table import Rows
from proxflow.ingest.merging import merge_rows
from proxflow.ingest.passes import BlockStore, ParsedBlock, Task
from proxflow.ingest.rows import RowPlan
from proxflow.ingest.sources import Source

SMALL_FILE_BYTES = 2**19
_SMALL_CHUNK_BYTES = 4 * SMALL_FILE_BYTES
_FILES_IN_A_TASK = 32


class FileCache(Protocol):
    """The blocks of files, as one plan has read them."""

    def find(self, source: Source) -> Sequence[ParsedBlock] | None: ...

    def sink(self, source: Source) -> Sink:
        """Where the file's chunks go."""

    def keep(self, source: Source, blocks: Sequence[ParsedBlock]) -> None:
        """The chunks of a small file are still in memory."""


FileCaches = Callable[[RowPlan], FileCache]


@dataclass(frozen=True)
class NoCache:
    stage: Sink

    def find(self, source: Source) -> None:
        return None

    def sink(self, source: Source) -> Sink:
        return self.stage

    def keep(self, source: Source, blocks: Sequence[ParsedBlock]) -> None:
        pass


def parse_files(
    sources: Sequence[Source],
    tasks_of: Callable[[Sequence[int]], Iterator[tuple[int, Task]]],
    store: BlockStore,
    cache: FileCache,
    executor: Executor,
    merged_bytes: int,
) -> Iterator[ParsedBlock]:
    """Every file's blocks in order. `tasks_of` gives at least one task for each index."""
    known = [cache.find(source) for source in sources]
    small = [len(sources) > 1 and 0 < source.size <= SMALL_FILE_BYTES for source in sources]

    def piece(number: int, index: int, task: Task) -> _Piece:
        source, sink = sources[index], cache.sink(sources[index])
        if small[index]:
            return _Piece(index, number, task, _HoldingSmall(sink), source.size)
        return _Piece(index, number, task, sink, SMALL_FILE_BYTES)

    tasks = tasks_of([index for index, blocks in enumerate(known) if blocks is None])
    pieces = (piece(number, *task) for number, task in enumerate(tasks))
    results = executor.map("ingest", _batches(pieces), _Parse(store))
    by_file = groupby(chain.from_iterable(results), key=lambda done: done[0])
    merger = _Merger(store, merged_bytes)
    for source, blocks, is_small in zip(sources, known, small, strict=True):
        parsed = []
        new = () if blocks is not None else (b for _, some in next(by_file)[1] for b in some)
        for block in blocks or new:
            parsed.append(block)
            yield from merger.add(block, is_small or blocks is not None)
        if blocks is None:
            cache.keep(source, parsed)
    yield from merger.flush()


@dataclass
class _Merger:
    """Chunks in memory that follow each other become chunks of about `size` bytes."""

    store: BlockStore
    size: int
    waiting: list[Chunk] = field(default_factory=list)
    held: int = 0
    written: int = 0

    def add(self, block: ParsedBlock, may_wait: bool) -> Iterator[ParsedBlock]:
        """The findings go on at once. A merged chunk comes later, and on its own."""
        if may_wait and isinstance(block.chunk, MemoryChunk):
            self.waiting.append(block.chunk)
            self.held += _nbytes(block.chunk.arrays)
            block = replace(block, chunk=None)
        if block.chunk or self.held >= self.size:
            yield from self.flush()
        yield block

    def flush(self) -> Iterator[ParsedBlock]:
        if self.waiting:
            rows = merge_rows([unpack(Rows, chunk.load()) for chunk in self.waiting])
            name = f"{self.store.prefix}-merged-{self.written:05}"
            self.waiting, self.held, self.written = [], 0, self.written + 1
            yield ParsedBlock(self.store.sink.write(name, rows.count, pack(rows)))


@dataclass(frozen=True)
class _HoldingSmall:
    """A small file may still unpack into large blocks."""

    large: Sink

    def write(self, name: str, rows: int, arrays: Arrays) -> Chunk:
        sink = MemorySink() if _nbytes(arrays) <= _SMALL_CHUNK_BYTES else self.large
        return sink.write(name, rows, arrays)


@dataclass(frozen=True)
class _Piece:
    file: int
    number: int
    task: Task
    sink: Sink
    size: int


@dataclass(frozen=True)
class _Parse:
    store: BlockStore

    def __call__(self, pieces: list[_Piece]) -> list[tuple[int, list[ParsedBlock]]]:
        return [(p.file, replace(self.store, sink=p.sink)((p.number, p.task))) for p in pieces]


def _batches(pieces: Iterable[_Piece]) -> Iterator[list[_Piece]]:
    """Small files share a task."""
    batch: list[_Piece] = []
    for piece in pieces:
        batch.append(piece)
        if len(batch) == _FILES_IN_A_TASK or sum(p.size for p in batch) >= SMALL_FILE_BYTES:
            yield batch
            batch = []
    if batch:
        yield batch


def _nbytes(arrays: Arrays) -> int:
    return sum(array.nbytes for array in arrays.values())

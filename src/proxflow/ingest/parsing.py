"""Files into chunks. No file is parsed twice, and small ones are merged."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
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
) -> Iterator[ParsedBlock]:
    """Every file's blocks in order. `tasks_of` gives at least one task for each index."""
    known = [cache.find(source) for source in sources]
    new = [index for index, blocks in enumerate(known) if blocks is None]

    def piece(number: int, index: int, task: Task) -> _Piece:
        source, sink = sources[index], cache.sink(sources[index])
        is_small = len(sources) > 1 and 0 < source.size <= SMALL_FILE_BYTES
        size = source.size if is_small else SMALL_FILE_BYTES
        return _Piece(index, number, task, _HoldingSmall(sink) if is_small else sink, size)

    pieces = (piece(number, *task) for number, task in enumerate(tasks_of(new)))
    results = executor.map("ingest", _batches(pieces), _Parse(store))
    by_file = groupby((done for batch in results for done in batch), key=lambda done: done[0])
    for source, blocks in zip(sources, known, strict=True):
        if blocks is not None:
            yield from blocks
            continue
        parsed: list[ParsedBlock] = []
        for _, more in next(by_file)[1]:
            parsed += more
            yield from more
        cache.keep(source, parsed)


def merged(
    blocks: Iterable[ParsedBlock], sink: Sink, name: str, size: int
) -> Iterator[ParsedBlock]:
    """Small chunks that follow each other become chunks of about `size` bytes.

    The findings come as they did. A merged chunk comes on its own, in the place of its last part.
    """
    waiting: list[Chunk] = []
    held = written = 0

    def flush() -> Iterator[ParsedBlock]:
        nonlocal held, written
        if waiting:
            rows = merge_rows([unpack(Rows, chunk.load()) for chunk in waiting])
            yield ParsedBlock(sink.write(f"{name}-merged-{written:05}", rows.count, pack(rows)))
            waiting.clear()
            held, written = 0, written + 1

    for block in blocks:
        chunk = block.chunk
        if isinstance(chunk, MemoryChunk) and _nbytes(chunk.arrays) <= _SMALL_CHUNK_BYTES:
            waiting.append(chunk)
            held += _nbytes(chunk.arrays)
            block = replace(block, chunk=None)
        if block.chunk or held >= size:
            yield from flush()
        yield block
    yield from flush()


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

"""Parsed files, kept by their content, so that a new set of files costs only its new ones.

A large file is a cache entry of its own, to whose chunks a table points. Small files share one.
"""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial

from proxflow.data.chunks import MemoryChunk, Sink
from proxflow.data.groups import FORMAT
from proxflow.data.store import ZarrSink, load_record, save_record
from proxflow.errors import DamagedStoreError
from proxflow.ingest import Source
from proxflow.ingest.parsing import FileCaches
from proxflow.ingest.passes import ParsedBlock
from proxflow.ingest.rows import RowPlan
from proxflow.pipeline.cache import key_of
from proxflow.pipeline.inputs import Inputs
from proxflow.pipeline.plan import VERSIONS
from proxflow.pipeline.work import Work

_SHARED_BYTES = 2**23
_FILES, _CONTENTS = "files", "contents"


@dataclass(frozen=True)
class _File:
    key: str
    name: str
    """Empty unless the findings quote it."""
    blocks: tuple[ParsedBlock, ...]


@dataclass(frozen=True)
class _Files:
    files: tuple[_File, ...]


@dataclass(frozen=True)
class _Contents:
    """An entry's last record, which is quick to read. Without it the entry is unfinished."""

    keys: tuple[str, ...]


@contextmanager
def parsed_files(work: Work, inputs: Inputs) -> Iterator[FileCaches]:
    """Files count as parsed once they are known not to have changed meanwhile, even if a later
    one is refused."""
    entries = _Entries(work)
    try:
        yield partial(_ByPlan.of, entries, inputs)
    finally:
        inputs.check_unchanged()
        entries.finish()


@dataclass
class _Entries:
    work: Work
    _attempt: str = field(default_factory=lambda: uuid.uuid4().hex)
    _found: dict[str, _File] = field(default_factory=dict)
    _small: list[_File] = field(default_factory=list)
    _small_bytes: int = 0
    _unfinished: dict[str, _Contents] = field(default_factory=dict)

    def find(self, key: str) -> _File | None:
        if key not in self._found and (entry := self._index.get(key)):
            with suppress(DamagedStoreError):  # The file is parsed again.
                stored = load_record(self.work.cache.folder(entry), _FILES, _Files)
                self._found |= {file.key: file for file in stored.files}
                self.work.use(entry)
        return self._found.get(key)

    def sink(self, key: str) -> Sink:
        return ZarrSink(self.work.cache.folder(self._entry(key)))

    def keep(self, file: _File) -> None:
        chunks = [block.chunk for block in file.blocks if block.chunk]
        if not all(isinstance(chunk, MemoryChunk) for chunk in chunks):
            self._save(file.key, [file])
            return
        self._small.append(file)
        self._small_bytes += sum(a.nbytes for chunk in chunks for a in chunk.load().values())
        if self._small_bytes >= _SHARED_BYTES:
            self._save_small()

    def finish(self) -> None:
        self._save_small()
        for entry, contents in self._unfinished.items():
            save_record(self.work.cache.folder(entry), _CONTENTS, contents)

    def _save_small(self) -> None:
        if self._small:
            self._save(key_of([file.key for file in self._small]), self._small)
        self._small, self._small_bytes = [], 0

    def _save(self, key: str, files: list[_File]) -> None:
        entry = self._entry(key)
        save_record(self.work.use(entry), _FILES, _Files(tuple(files)))
        self._unfinished[entry] = _Contents(tuple(file.key for file in files))

    def _entry(self, key: str) -> str:
        """A new one each time, since a table may point to the chunks of an earlier one."""
        return f"{self.work.job.stage}/{key_of(key, self._attempt)}"

    @cached_property
    def _index(self) -> dict[str, str]:
        """The entry of each file, by its key."""
        index: dict[str, str] = {}
        stage = self.work.job.stage
        for record in self.work.cache.root.glob(f"{stage}/*/{_CONTENTS}.record.zarr"):
            with suppress(DamagedStoreError):
                keys = load_record(record.parent, _CONTENTS, _Contents).keys
                index |= dict.fromkeys(keys, f"{stage}/{record.parent.name}")
        return index


@dataclass(frozen=True)
class _ByPlan:
    entries: _Entries
    keys: dict[str, str]
    """By URL. Each covers the file's content and all that decides how it is read."""

    @classmethod
    def of(cls, entries: _Entries, inputs: Inputs, plan: RowPlan) -> "_ByPlan":
        job = entries.work.job
        read = (asdict(plan.schema), plan.missing, sorted(plan.unsettled), dict(plan.probes))
        how = key_of(VERSIONS[job.stage], FORMAT, job.config.data.model_dump(), read)
        files = zip(inputs.files, inputs.identity, strict=True)
        return cls(entries, {file.url: key_of(how, identity) for file, identity in files})

    def find(self, source: Source) -> Sequence[ParsedBlock] | None:
        file = self.entries.find(self.keys[source.url]) if source.url in self.keys else None
        if file is None or file.name not in (source.name, ""):
            return None
        return file.blocks

    def sink(self, source: Source) -> Sink:
        return self.entries.sink(self._key(source))

    def keep(self, source: Source, blocks: Sequence[ParsedBlock]) -> None:
        """The message about a bad cell names its file, and so holds only under that name."""
        quotes_name = any(block.findings and block.findings.faults for block in blocks)
        name = source.name if quotes_name else ""
        self.entries.keep(_File(self._key(source), name, tuple(blocks)))

    def _key(self, source: Source) -> str:
        """A file that has appeared since the planning ends the job, once it has been read."""
        return self.keys.get(source.url) or key_of(source.url)

"""Input files by their content, each read for its digest only once."""

import hashlib
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from proxflow.errors import ProxflowError
from proxflow.ingest import Source, list_sources
from proxflow.ownership import write_json
from proxflow.pipeline import examples
from proxflow.pipeline.cache import key_of
from proxflow.progress import Advance, progress

_BLOCK_BYTES = 1 << 20
_READERS = 4
_SECOND = 10**9


@dataclass(frozen=True)
class Inputs:
    paths: tuple[str, ...]
    """As the readers take them. They may hold credentials."""
    files: tuple[Source, ...]
    contents: tuple[str, ...]
    """Each file's digest."""
    memory: Path

    @property
    def identity(self) -> list[object]:
        """All that a reader learns from the files: of their names, only suffix and partition."""
        return [
            (digest, file.suffix, file.partition)
            for file, digest in zip(self.files, self.contents, strict=True)
        ]

    @property
    def digests(self) -> dict[str, str]:
        return {file.name: digest for file, digest in zip(self.files, self.contents, strict=True)}

    def check_unchanged(self) -> None:
        """Rows of a newer file must not be stored under the key of the older one."""
        touched = list_sources(self.paths) != self.files
        if touched and survey(self.paths, self.memory).identity != self.identity:
            raise ProxflowError(f"{', '.join(self.paths)} changed during the run. Run again.")


def survey(paths: tuple[str, ...], memory: Path) -> Inputs:
    """`memory` is a folder for the digests that are known already."""
    if not paths:
        return Inputs((), (), (), memory)
    paths = tuple(examples.locate(path, memory) for path in paths)
    files = list_sources(paths)
    plain = [member for file in files for member in file.members or (file,)]
    digests = _digests(plain, memory / f"{key_of(paths)}.json")
    return Inputs(paths, files, tuple(_content(file, digests) for file in files), memory)


def _content(file: Source, digests: dict[str, str]) -> str:
    if not file.members:
        return digests[file.url]
    listing = [(_place(member, file), digests[member.url]) for member in file.members]
    return hashlib.sha256(json.dumps(listing).encode()).hexdigest()


def _place(member: Source, whole: Source) -> str:
    """Its path within a folder. Of the files of a cohort, only the order and kind matter."""
    inside = member.url.startswith(f"{whole.url}/")
    return member.url.removeprefix(whole.url) if inside else member.suffix


def _digests(files: list[Source], memory: Path) -> dict[str, str]:
    """By URL."""
    known: dict[str, str] = {}
    with suppress(OSError, ValueError):
        known = json.loads(memory.read_bytes())
    stamps = {file.url: key_of(file.url, file.size, file.version) for file in files}
    digests = {url: known[stamp] for url, stamp in stamps.items() if stamp in known}
    if new := [file for file in files if file.url not in digests]:
        unsettled = {file.url for file in new if not _settled(file)}
        with progress("digest", total=sum(file.size for file in new), unit="bytes") as advance:
            pool = ThreadPoolExecutor(_READERS)
            try:
                found = pool.map(lambda file: (file.url, _sha256(file, advance)), new)
                digests.update(found)
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
        write_json(memory, {stamps[url]: digests[url] for url in digests.keys() - unsettled})
    return digests


def _settled(file: Source) -> bool:
    """Whether the next write is sure to change the version. File systems have coarse clocks."""
    if file.local is None:
        return file.version is not None
    changed = file.local.stat().st_ctime_ns
    tick = _SECOND // 20 if changed % _SECOND else 2 * _SECOND
    return time.time_ns() - changed > tick


def _sha256(file: Source, advance: Advance) -> str:
    digest = hashlib.sha256()
    with file.open() as stream:
        while block := stream.read(_BLOCK_BYTES):
            digest.update(block)
            advance(len(block))
    return digest.hexdigest()

"""Keeps stored chunks mapped between passes, so that loading one again takes microseconds."""

import math
import os
import threading
from dataclasses import dataclass, replace
from pathlib import Path

from proxflow.data.chunks import Arrays
from proxflow.data.groups import data_files, map_arrays, read_header
from proxflow.errors import DamagedStoreError

MAX_MAPPED_CHUNKS = 2048
"""Each takes up to twenty maps, and Linux allows a process 65,530."""


@dataclass(frozen=True)
class _Verified:
    """A chunk whose checksums held while its files were at `versions`."""

    files: tuple[str, ...]
    versions: object
    arrays: Arrays | None
    """None once the maps have been given up."""


class Maps:
    """The chunks that this process has verified, of which the latest stay mapped."""

    def __init__(self) -> None:
        self._verified: dict[str, _Verified] = {}
        self._mapped: dict[str, int] = {}
        self._max_bytes = float(os.environ.get("PROXFLOW_MAPPED_BYTES", math.inf))
        self._lock = threading.Lock()

    def load(self, path: str) -> Arrays:
        known = self._verified.get(path)
        unchanged = known is not None and _versions(known.files) == known.versions
        if known and unchanged and known.arrays is not None:
            return known.arrays
        header = read_header(Path(path))
        files = data_files(Path(path), header)
        versions = _versions(files)
        arrays = map_arrays(Path(path), header, verify=not unchanged)
        self._keep(path, _Verified(files, versions, arrays), sum(a.nbytes for a in arrays.values()))
        return arrays

    def prefetch(self, path: str) -> None:
        known = self._verified.get(path)
        for file in known.files if known else data_files(Path(path), read_header(Path(path))):
            _read_in_background(file)

    def limit(self, max_bytes: float) -> None:
        """For a process whose resident set is watched, since mapped pages count towards it."""
        self._max_bytes = min(self._max_bytes, max_bytes)

    def forget(self, path: str) -> None:
        with self._lock:
            self._verified.pop(path, None)
            self._mapped.pop(path, None)

    def forget_under(self, folder: Path) -> None:
        with self._lock:
            paths = [path for path in self._verified if Path(path).is_relative_to(folder)]
        for path in paths:
            self.forget(path)

    def _keep(self, path: str, entry: _Verified, size: int) -> None:
        with self._lock:
            self._verified[path] = entry
            self._mapped[path] = size
            while (
                len(self._mapped) > MAX_MAPPED_CHUNKS
                or sum(self._mapped.values()) > self._max_bytes
            ):
                del self._mapped[oldest := next(iter(self._mapped))]
                self._verified[oldest] = replace(self._verified[oldest], arrays=None)


maps = Maps()


def release_folder(folder: Path) -> None:
    """Unmap its chunks. A file that is deleted holds its disk space for as long as it is mapped."""
    maps.forget_under(folder)


def _versions(files: tuple[str, ...]) -> object:
    try:
        return [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, files)]
    except FileNotFoundError as error:
        raise DamagedStoreError(Path(error.filename), "is missing") from None


def _read_in_background(file: str) -> None:
    if hasattr(os, "posix_fadvise"):
        descriptor = os.open(file, os.O_RDONLY)
        try:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_WILLNEED)
        finally:
            os.close(descriptor)

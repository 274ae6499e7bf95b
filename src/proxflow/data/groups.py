"""Named arrays as one Zarr v3 group, written by Zarr and read by mapping its files.

Creating a Zarr array takes milliseconds, so a group has at most two: `main`, if one array makes up
most of the data, and the bytes of the `rest`. The group's attributes say where each array lies.
Each Zarr array is a single uncompressed chunk followed by its CRC32C.
"""

import errno
import json
import math
import os
import shutil
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from proxflow.arrays import Array
from proxflow.data.chunks import Arrays
from proxflow.errors import DamagedStoreError, ProxflowError

FORMAT = 1
METADATA = "zarr.json"
_MAIN, _REST, _DATA = "main", "rest", "c.0"
_WORTH_AN_ARRAY = 2**24
_ALIGNMENT = 64
_CRC_BYTES = 4
_CRC_STEP = 2**20
_PAGE = 4096


@dataclass(frozen=True)
class _Span:
    """Where an array lies: in which Zarr array, and from which byte."""

    home: str
    start: int
    dtype: str
    shape: tuple[int, ...]

    @property
    def stop(self) -> int:
        return self.start + math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def view(self, body: Array) -> Array:
        little_endian = np.dtype(self.dtype).newbyteorder("<")
        return body[self.start : self.stop].view(little_endian).reshape(self.shape)


@dataclass(frozen=True)
class Header:
    spans: Mapping[str, _Span]
    lengths: Mapping[str, int]
    """Of each Zarr array, in bytes."""
    note: Any
    """Whatever JSON the writer added."""


def write_group(path: Path, arrays: Arrays, note: Any = None) -> None:
    """The group appears whole or not at all."""
    import zarr  # Slow to import, and readers do without it.
    from zarr.codecs import Crc32cCodec

    header = _lay_out(arrays, note)
    with _published(path) as draft:
        with _written_to(draft) as store:
            zarr.create_group(store, zarr_format=3, attributes={"proxflow": _sealed(header)})
        for home in header.lengths:
            content = _content(arrays, header, home)
            with _written_to(draft / home) as store:
                zarr.create_array(
                    store,
                    zarr_format=3,
                    shape=content.shape,
                    chunks=content.shape,
                    dtype=content.dtype,
                    compressors=Crc32cCodec(),
                    chunk_key_encoding={"name": "default", "separator": "."},
                    config={"write_empty_chunks": True},
                )[:] = content


def read_header(path: Path) -> Header:
    file = path / METADATA
    try:
        sealed = json.loads(file.read_bytes())["attributes"]["proxflow"]
        version, text, checksum = sealed["format"], sealed["content"], sealed["crc32c"]
    except (FileNotFoundError, NotADirectoryError):
        raise DamagedStoreError(file, "is missing") from None
    except (ValueError, KeyError, TypeError):
        raise DamagedStoreError(file, "is corrupt") from None
    if version != FORMAT:
        raise DamagedStoreError(file, f"has format {version}, and this proxflow reads {FORMAT}")
    if google_crc32c.value(str(text).encode()) != checksum:
        raise DamagedStoreError(file, "fails its checksum")
    content = json.loads(text)
    spans = {
        name: _Span(home, start, dtype, tuple(shape))
        for name, (home, start, dtype, shape) in content["spans"].items()
    }
    return Header(spans, content["lengths"], content["note"])


def data_files(path: Path, header: Header) -> tuple[str, ...]:
    return tuple(str(path / home / _DATA) for home in header.lengths)


def map_arrays(path: Path, header: Header, *, verify: bool = True) -> Arrays:
    """Read-only views of the files. They take page cache, not anonymous memory."""
    bodies = {
        home: _map_file(path / home / _DATA, length, verify)
        for home, length in header.lengths.items()
    }
    return {name: span.view(bodies[span.home]) for name, span in header.spans.items()}


def _lay_out(arrays: Arrays, note: Any) -> Header:
    spans: dict[str, _Span] = {}
    lengths: Counter[str] = Counter()
    # An array of its own spares the main one a copy, and costs as much as copying megabytes.
    large = max(sum(array.nbytes for array in arrays.values()) / 2, _WORTH_AN_ARRAY)
    for name, array in arrays.items():
        home = _MAIN if array.nbytes > large else _REST
        start = -(-lengths[home] // _ALIGNMENT) * _ALIGNMENT
        spans[name] = _Span(home, start, array.dtype.name, array.shape)
        lengths[home] = max(spans[name].stop, 1)  # Zarr has no chunks of length 0.
    return Header(spans, lengths, note)


def _content(arrays: Arrays, header: Header, home: str) -> Array:
    members = {name: span for name, span in header.spans.items() if span.home == home}
    if home == _MAIN:
        return arrays[next(iter(members))].reshape(-1)
    body = np.zeros(header.lengths[home], np.uint8)
    for name, span in members.items():
        span.view(body)[...] = arrays[name]
    return body


def _sealed(header: Header) -> dict[str, Any]:
    """Zarr's checksums leave the attributes out, so they carry their own.

    The content is one text, because Zarr is slow to copy and indent a tree.
    """
    spans = {name: (s.home, s.start, s.dtype, s.shape) for name, s in header.spans.items()}
    text = json.dumps({"spans": spans, "lengths": header.lengths, "note": header.note})
    return {"format": FORMAT, "content": text, "crc32c": google_crc32c.value(text.encode())}


@contextmanager
def _written_to(folder: Path) -> Iterator[Any]:
    """A store for one Zarr node. Zarr's store on disk changes threads for each of many probes."""
    from zarr.storage import MemoryStore

    files: dict[str, Any] = {}
    yield MemoryStore(files)
    folder.mkdir(parents=True)
    for name, buffer in files.items():
        (folder / name).write_bytes(buffer.as_numpy_array().data)


@contextmanager
def _published(path: Path) -> Iterator[Path]:
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        yield draft
        _rename_over(draft, path)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "Free some space" if full else "Make it writable"
        raise ProxflowError(
            f"Cannot write in {path.parent}: {error.strerror}. {remedy} and run again."
        ) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _rename_over(draft: Path, path: Path) -> None:
    """A rerun task replaces the files one by one, so that a reader never finds one missing."""
    try:
        draft.replace(path)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        for entry in sorted(draft.iterdir(), key=lambda entry: entry.name == METADATA):
            _rename_over(entry, path / entry.name)


def _map_file(file: Path, length: int, verify: bool) -> Array:
    import pyarrow as pa  # Its maps outlive their descriptors; those of `mmap` do not.

    try:
        with pa.memory_map(os.fspath(file)) as source:
            raw = np.frombuffer(source.read_buffer(), np.uint8)
    except FileNotFoundError:
        raise DamagedStoreError(file, "is missing") from None
    expected = length + _CRC_BYTES
    if len(raw) != expected:
        raise DamagedStoreError(file, f"has {len(raw)} bytes instead of {expected}")
    body, trailer = raw[:-_CRC_BYTES], raw[-_CRC_BYTES:]
    if verify and _checksum(body) != int.from_bytes(trailer.tobytes(), "little"):
        raise DamagedStoreError(file, "fails its checksum")
    return body


def _checksum(body: Array) -> int:
    """The checksum holds the GIL, so it goes in steps, and NumPy waits for the disk without it."""
    crc = 0
    for start in range(0, len(body), _CRC_STEP):
        step = body[start : start + _CRC_STEP]
        step[:: _PAGE // 4].max()
        crc = google_crc32c.extend(crc, step)
    return crc

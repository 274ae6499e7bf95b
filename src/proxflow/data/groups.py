"""Named arrays as one Zarr v3 group, which is written and mapped without a copy.

Zarr itself takes milliseconds to create an array and copies its bytes twice, so the few files that
its specification asks for are written here. `layout` says which arrays there are.
"""

import errno
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from proxflow.arrays import Array
from proxflow.data.chunks import Arrays
from proxflow.data.layout import ZarrArray, lay_out
from proxflow.errors import DamagedStoreError, ProxflowError

FORMAT = 2
METADATA = "zarr.json"
_CRC_BYTES = 4
_CRC_STEP = 2**20
_PAGE = 4096


@dataclass(frozen=True)
class Header:
    arrays: Sequence[ZarrArray]
    note: Any
    """Whatever JSON the writer added."""


def write_group(path: Path, arrays: Arrays, note: Any = None, rows: int | None = None) -> None:
    """The group appears whole or not at all."""
    header = Header(lay_out(arrays, rows), note)
    nodes = {stored.name: stored.metadata(rows) for stored in header.arrays}
    group = {
        "zarr_format": 3,
        "node_type": "group",
        "attributes": {"proxflow": _sealed(header)},
        # xarray looks for this copy first, and warns without it.
        "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": nodes},
    }
    with _published(path) as draft:
        _write_node(draft, group)
        for stored in header.arrays:
            _write_node(draft / stored.name, nodes[stored.name])
            if stored.nbytes:
                _write_chunk(draft / stored.chunk_key, stored, arrays)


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
    return Header([ZarrArray(**stored) for stored in content["arrays"]], content["note"])


def data_files(path: Path, header: Header) -> tuple[str, ...]:
    return tuple(f"{path}/{stored.chunk_key}" for stored in header.arrays if stored.nbytes)


def map_arrays(path: Path, header: Header, *, verify: bool = True) -> Arrays:
    """Read-only views of the files. They take page cache, not anonymous memory."""
    arrays: dict[str, Array] = {}
    for stored in header.arrays:
        arrays |= stored.views(_map_file(path / stored.chunk_key, stored.nbytes, verify))
    return arrays


def _sealed(header: Header) -> dict[str, Any]:
    """Zarr's checksums leave the metadata out, so what we read of it carries its own."""
    text = json.dumps({"arrays": list(map(vars, header.arrays)), "note": header.note})
    return {"format": FORMAT, "content": text, "crc32c": google_crc32c.value(text.encode())}


def _write_node(folder: Path, metadata: object) -> None:
    folder.mkdir(parents=True)
    (folder / METADATA).write_bytes(json.dumps(metadata).encode())


def _write_chunk(path: Path, stored: ZarrArray, arrays: Arrays) -> None:
    crc = 0
    with path.open("wb") as file:
        for name in stored.members:
            body = np.ascontiguousarray(arrays[name], stored.stored_dtype).ravel().view(np.uint8)
            file.write(body.data)
            crc = _checksum(body, crc)
        file.write(crc.to_bytes(_CRC_BYTES, "little"))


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
    if not length:
        return np.frombuffer(b"", np.uint8)
    try:
        raw = np.frombuffer(file.read_bytes() if length < _PAGE else _mapped(file), np.uint8)
    except FileNotFoundError:
        raise DamagedStoreError(file, "is missing") from None
    expected = length + _CRC_BYTES
    if len(raw) != expected:
        raise DamagedStoreError(file, f"has {len(raw)} bytes instead of {expected}")
    body, trailer = raw[:-_CRC_BYTES], raw[-_CRC_BYTES:]
    if verify and _checksum(body) != int.from_bytes(trailer.tobytes(), "little"):
        raise DamagedStoreError(file, "fails its checksum")
    return body


def _mapped(file: Path) -> Any:
    import pyarrow as pa  # Its maps outlive their descriptors; those of `mmap` do not.

    with pa.memory_map(os.fspath(file)) as source:
        return source.read_buffer()


def _checksum(body: Array, crc: int = 0) -> int:
    """The checksum holds the GIL, so it goes in steps, and NumPy waits for the disk without it."""
    for start in range(0, len(body), _CRC_STEP):
        step = body[start : start + _CRC_STEP]
        if len(step) > _PAGE:
            step[:: _PAGE // 4].max()
        crc = google_crc32c.extend(crc, step)
    return crc

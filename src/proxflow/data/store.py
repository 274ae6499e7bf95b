"""Chunks and records in a folder of Zarr groups. The folder can be moved as a whole."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np
from pydantic import BaseModel

from proxflow.arrays import Array
from proxflow.data.chunks import Arrays, BorrowingChunk, Chunk, MemoryChunk
from proxflow.data.groups import map_arrays, read_header, write_group
from proxflow.data.mapped import maps
from proxflow.errors import DamagedStoreError

T = TypeVar("T")
_MANY = 1000
"""More strings than this are stored as one array, and not in the metadata."""


@dataclass(frozen=True)
class StoredChunk:
    path: str
    rows: int

    def load(self) -> Arrays:
        """Checksums are verified on first use, and again whenever a file changes."""
        return maps.load(self.path)

    def prefetch(self) -> None:
        with suppress(OSError, DamagedStoreError):  # `load` reports what is wrong.
            maps.prefetch(self.path)


class ZarrSink:
    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder).absolute()

    def write(self, name: str, rows: int, arrays: Arrays) -> Chunk:
        path = self.folder / f"{name}.zarr"
        write_group(path, arrays, rows=int(rows))
        maps.forget(str(path))
        return StoredChunk(str(path), int(rows))


def save_record(folder: Path, name: str, record: object) -> None:
    """Store a dataclass. Stored chunks are not copied, but named relative to `folder`."""
    encoder = _Encoder(Path(folder).absolute())
    tree = encoder.encode(record, "")
    write_group(_record_path(folder, name), encoder.arrays, tree)


def load_record(folder: Path, name: str, cls: type[T]) -> T:
    """Its arrays are read-only. Only classes that the type hints of `cls` reach are built."""
    path = _record_path(folder, name)
    header = read_header(path)
    decoder = _Decoder(path.parent, map_arrays(path, header), _classes(cls))  # type: ignore[arg-type]
    try:
        record: T = decoder.decode(header.note)
    except (KeyError, TypeError) as error:
        raise DamagedStoreError(path, f"does not hold a {cls.__name__} of this version") from error
    return record


def _record_path(folder: Path, name: str) -> Path:
    return Path(folder).absolute() / f"{name}.record.zarr"


class _Encoder:
    """Builds JSON in which a list is a tuple and an object is {kind: content}."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.arrays: dict[str, Array] = {}

    def encode(self, value: Any, path: str) -> Any:
        """An array is named after its dotted `path` in the record."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not np.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, tuple) and len(value) > _MANY and set(map(type, value)) == {str}:
            return {
                "strings": self.encode(np.frombuffer(json.dumps(value).encode(), np.uint8), path)
            }
        if isinstance(value, tuple | list):
            return [self.encode(item, f"{path}.{index}") for index, item in enumerate(value)]
        if isinstance(value, frozenset):
            return {"set": self.encode(sorted(value), path)}
        if isinstance(value, np.ndarray):
            self.arrays[key := path.removeprefix(".")] = value
            return {"array": key}
        if isinstance(value, StoredChunk):
            return {"chunk": [os.path.relpath(value.path, self.folder), value.rows]}
        if isinstance(value, Mapping):
            return {"mapping": self.encode(list(value.items()), path)}
        if is_dataclass(value):
            given = {f.name: getattr(value, f.name) for f in fields(value) if f.init}
        elif isinstance(value, BaseModel):
            given = dict(value)
        else:
            raise TypeError(f"A record cannot hold a {type(value).__name__}.")
        return {type(value).__name__: {k: self.encode(v, f"{path}.{k}") for k, v in given.items()}}


@dataclass(frozen=True)
class _Decoder:
    folder: Path
    arrays: Arrays
    classes: Mapping[str, type]

    def decode(self, tree: Any) -> Any:
        match tree:
            case list():
                return tuple(map(self.decode, tree))
            case {"float": text}:
                return float(text)
            case {"set": items}:
                return frozenset(self.decode(items))
            case {"array": key}:
                return self.arrays[key]
            case {"strings": text}:
                return _strings(self.decode(text).tobytes())
            case {"chunk": [relative, rows]}:
                return StoredChunk(os.path.normpath(self.folder / relative), rows)
            case {"mapping": items}:
                return dict(self.decode(items))
            case dict():
                ((kind, given),) = tree.items()
                return self.classes[kind](**{k: self.decode(v) for k, v in given.items()})
        return tree


@lru_cache(maxsize=2)
def _strings(text: bytes) -> tuple[str, ...]:
    """Every stage loads the names of the columns, from several records. They share one copy."""
    return tuple(json.loads(text))


@cache
def _classes(cls: type) -> Mapping[str, type]:
    """Type hints are slow to inspect."""
    return _reachable(cls, {})


def _reachable(hint: Any, found: dict[str, type]) -> dict[str, type]:
    """The record classes that a type hint mentions, at any depth, by name."""
    inner = [MemoryChunk, BorrowingChunk] if hint is Chunk else list(get_args(hint))
    if isinstance(hint, type) and hint.__name__ not in found:
        if is_dataclass(hint):
            found[hint.__name__] = hint
            inner += get_type_hints(hint).values()
        elif issubclass(hint, BaseModel):
            found[hint.__name__] = hint
            inner += [field.annotation for field in hint.model_fields.values()]
    for other in inner:
        _reachable(other, found)
    return found

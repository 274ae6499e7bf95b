"""Turn a chunk's dataclass into named arrays and back, without copying.

An array's name is its dotted path, such as `categorical.0.levels.data`. A field that is None
leaves no array, and a number becomes an array with no dimensions.
"""

from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from functools import cache
from itertools import count
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from proxflow.arrays import Array
from proxflow.data.chunks import Arrays

T = TypeVar("T")

_Reader = Callable[[Arrays, str], Any]
"""Builds the value at a path, or gives `_ABSENT`."""
_ABSENT = object()


def pack(record: object) -> Arrays:
    """The arrays of a dataclass of arrays, numbers, None, tuples and other such dataclasses."""
    return {path[1:]: array for path, array in _leaves(record, "")}


def unpack(cls: type[T], arrays: Arrays) -> T:
    """The inverse of `pack`. The record shares the memory of `arrays`."""
    record: T = _reader(cls)(arrays, "")  # type: ignore[arg-type]
    if record is _ABSENT:
        raise KeyError(f"The arrays {sorted(arrays)} do not make a {cls.__name__}.")
    return record


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Array]]:
    if isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from _leaves(item, f"{path}.{index}")
    elif is_dataclass(value):
        for field in fields(value):
            yield from _leaves(getattr(value, field.name), f"{path}.{field.name}")
    elif value is not None:
        yield path, np.asarray(value)


@cache
def _reader(hint: Any) -> _Reader:
    """Type hints are slow to inspect, so each is compiled once into a closure."""
    if get_origin(hint) in (Union, UnionType):
        return _union_reader([_reader(option) for option in get_args(hint)], get_args(hint))
    if get_origin(hint) is tuple:
        return _tuple_reader(_reader(get_args(hint)[0]))
    if is_dataclass(hint):
        return _record_reader(hint)
    if hint is NoneType:
        return lambda arrays, path: _ABSENT
    if get_origin(hint) is Literal:
        return _tag_reader(get_args(hint))
    if hint in (int, float, bool, str):
        return lambda arrays, path: hint(arrays[path]) if path in arrays else _ABSENT
    return lambda arrays, path: arrays.get(path, _ABSENT)


def _union_reader(readers: list[_Reader], options: tuple[Any, ...]) -> _Reader:
    otherwise = None if NoneType in options else _ABSENT

    def read(arrays: Arrays, path: str) -> Any:
        for reader in readers:
            if (value := reader(arrays, path)) is not _ABSENT:
                return value
        return otherwise

    return read


def _tag_reader(tags: tuple[str, ...]) -> _Reader:
    """A field with a literal type tells the members of a union apart."""
    return lambda arrays, path: tag if (tag := str(arrays.get(path))) in tags else _ABSENT


def _tuple_reader(reader: _Reader) -> _Reader:
    def read(arrays: Arrays, path: str) -> tuple[Any, ...]:
        items = []
        for index in count():
            if (item := reader(arrays, f"{path}.{index}")) is _ABSENT:
                break
            items.append(item)
        return tuple(items)

    return read


def _record_reader(cls: Any) -> _Reader:
    hints = get_type_hints(cls)
    readers = {field.name: _reader(hints[field.name]) for field in fields(cls)}

    def read(arrays: Arrays, path: str) -> Any:
        values = {}
        for name, reader in readers.items():
            values[name] = reader(arrays, f"{path}.{name}" if path else name)
            if values[name] is _ABSENT:
                return _ABSENT
        return cls(**values)

    return read

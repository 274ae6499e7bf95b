"""Keeps the rows of a working set narrowed from one pass to the next, as far as there is room.

Narrowing is a third of a sparse pass. The cache travels empty, and finds its contents again in each
process that it has been in.
"""

import threading
import uuid
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, Protocol, TypeVar


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T", bound=Sized)


class BlockCache:
    def __init__(self, bytes_per_thread: int, name: str | None = None) -> None:
        self._bytes_per_thread, self._name = bytes_per_thread, name or uuid.uuid4().hex
        self._items: dict[Hashable, Any] = {}
        self._threads: set[int] = set()
        self._bytes = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _latest_cache, (self._bytes_per_thread, self._name)

    def get(self, key: Hashable, most_bytes: int, make: Callable[[], T]) -> T | None:
        """The item under `key`, made now if `most_bytes` more still fit."""
        with self._lock:
            item: T | None = self._items.get(key)
            self._threads.add(threading.get_ident())
            room = self._bytes_per_thread * len(self._threads) - self._bytes
            if item is not None or most_bytes > room:
                return item
            self._bytes += most_bytes
        item = make()
        with self._lock:
            self._items[key] = item
            self._bytes += item.nbytes - most_bytes
        return item


@lru_cache(maxsize=1)
def _latest_cache(bytes_per_thread: int, name: str) -> BlockCache:
    """A worker holds one cache, and drops it when another arrives."""
    return BlockCache(bytes_per_thread, name)

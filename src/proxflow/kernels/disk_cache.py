"""Compiled kernels on disk, safe for processes that compile at the same time.

numba numbers a function's files and lists them in an index. Two processes can give one number to
different signatures, and every later run then loads the wrong machine code. Here each file is
named after its signature and appears by a rename, so there is no index to disagree with.
"""

import hashlib
import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.serialize import dumps


def cache_for(function: Callable[..., Any]) -> Any:
    """It keeps nothing if numba finds no folder that it may write to."""
    try:
        return _Cache(function)
    except RuntimeError:
        return NullCache()


class _Cache(FunctionCache):
    _cache_file: Any

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        source = repr((numba.__version__, self._impl.locator.get_source_stamp())).encode()
        self._cache_file = _Files(Path(self.cache_path, self._impl.filename_base), source)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk only costs the next run its head start.
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class _Files:
    """Each starts with a digest of its content and `source`. A stale or torn one is a miss."""

    stem: Path
    source: bytes

    def load(self, key: object) -> Any:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        digest, _, pickled = content.partition(b"\n")
        return pickle.loads(pickled) if digest == self._digest(pickled) else None

    def save(self, key: object, compiled: object) -> None:
        pickled, draft = dumps(compiled), Path(f"{self.stem}.{uuid.uuid4().hex}.tmp")
        try:
            draft.write_bytes(self._digest(pickled) + b"\n" + pickled)
            draft.replace(self._path(key))
        finally:
            draft.unlink(missing_ok=True)

    def _path(self, key: object) -> Path:
        return Path(f"{self.stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.nbc")

    def _digest(self, pickled: bytes) -> bytes:
        return hashlib.sha256(self.source + pickled).hexdigest().encode()

"""Small chunks joined into larger ones, since every later stage pays for each chunk."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxflow.arrays import Ints
from proxflow.data.spans import starts_of
from proxflow.data.table import Coded, Csr, Rows, Strings
from proxflow.ingest.levels import from_strings, to_strings


def merge_rows(parts: Sequence[Rows]) -> Rows:
    """The rows of all the parts, in their order."""
    if any(part.skipped is not None for part in parts):
        parts = [
            replace(part, skipped=np.zeros(part.count, int)) if part.skipped is None else part
            for part in parts
        ]
    return Rows(**{f.name: _merged([getattr(p, f.name) for p in parts]) for f in fields(Rows)})


def _merged(parts: Sequence[Any]) -> Any:
    match parts[0]:
        case None:
            return None
        case int():
            return sum(parts)
        case tuple():
            return tuple(map(_merged, zip(*parts, strict=True)))
        case Strings():
            return Strings(_merged([p.data for p in parts]), _offsets([p.offsets for p in parts]))
        case Coded():
            return _coded(parts)
        case Csr():
            return _sparse(parts)
    return np.concatenate(parts, axis=-1)


def _offsets(parts: Sequence[Ints]) -> Ints:
    return starts_of(np.concatenate([np.diff(part) for part in parts]))


def _coded(parts: Sequence[Coded]) -> Coded:
    levels = [from_strings(part.levels) for part in parts]
    distinct = pc.dictionary_encode(pa.concat_arrays(levels))
    places = np.split(distinct.indices.to_numpy(), np.cumsum(list(map(len, levels)))[:-1])
    # The code -1 picks the -1 that is appended.
    codes = [np.append(own, -1)[part.codes] for own, part in zip(places, parts, strict=True)]
    starts = None
    if any(part.starts is not None for part in parts):
        starts = _offsets(
            [np.arange(len(p.codes) + 1) if p.starts is None else p.starts for p in parts]
        )
    return Coded(np.concatenate(codes).astype(np.int32), to_strings(distinct.dictionary), starts)


def _sparse(parts: Sequence[Csr]) -> Csr:
    values = None
    if any(part.values is not None for part in parts):
        values = np.concatenate(
            [np.ones(len(p.columns), np.float32) if p.values is None else p.values for p in parts]
        )
    columns = np.concatenate([part.columns for part in parts])
    return Csr(_offsets([part.starts for part in parts]), columns, values)

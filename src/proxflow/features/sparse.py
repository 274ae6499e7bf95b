"""Small operations on sparse rows."""

from collections.abc import Sequence

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.data.spans import positions, starts_of
from proxflow.data.table import Csr
from proxflow.kernels.hashing import count_repeats


def counted(starts: Ints, columns: Ints) -> Csr:
    """How often each row lists each column, negative ones aside. Overwrites its arguments."""
    most = min(int(np.diff(starts).max(initial=0)), int(columns.max(initial=0)) + 1)
    table = np.full(1 << (4 * most + 256).bit_length(), -1, np.int64)
    counts = np.empty(len(columns), np.float32)
    count_repeats(starts, columns, counts, table)
    return Csr(starts, columns[: starts[-1]], counts[: starts[-1]])


def stack(blocks: Sequence[Csr]) -> Csr:
    """Blocks with values, one below the other."""
    if len(blocks) == 1:
        return blocks[0]
    return Csr(
        starts_of(np.concatenate([np.diff(block.starts) for block in blocks])),
        np.concatenate([block.columns for block in blocks]),
        np.concatenate([values_of(block) for block in blocks]),
    )


def take_rows(block: Csr, rows: Ints) -> Csr:
    starts, stops = block.starts[rows], block.starts[rows + 1]
    return _entries(block, starts_of(stops - starts), positions(starts, stops))


def keep_entries(block: Csr, keep: Mask) -> Csr:
    if keep.all():
        return block
    kept = np.flatnonzero(keep)
    return _entries(block, np.searchsorted(kept, block.starts), kept)


def values_of(block: Csr) -> Floats:
    """As the kernels take them: empty where every value is 1."""
    return or_empty(block.values, np.float32)


def or_empty(values: Floats | None, dtype: type = np.float64) -> Floats:
    return np.empty(0, dtype) if values is None else values


def slots_for(addresses: Ints, space: int) -> Ints:
    """Maps `addresses[i]` to slot i + 1, and every other address to slot 0."""
    slots = np.zeros(space, np.int32)
    slots[addresses] = np.arange(1, len(addresses) + 1)
    return slots


def _entries(block: Csr, starts: Ints, entries: Ints) -> Csr:
    values = None if block.values is None else block.values[entries]
    return Csr(starts, block.columns[entries], values)

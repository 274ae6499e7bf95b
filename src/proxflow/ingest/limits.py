"""The stated limits on input, and the size of the blocks in which it is read."""

from proxflow.data.executor import Budget

MIB = 2**20

MAX_ROW_BYTES = 64 * MIB
MAX_COLUMNS = 1_000_000
MAX_FEATURE_INDEX = 2**26 - 1
MAX_CLASSES = 1000

WIDE = 2000
"""From this many columns on, numbers travel as one matrix. Arrow spends kilobytes on a column."""

SAMPLE_BYTES = MIB
"""Dialects and roles are first judged on this much, whatever the block size."""

_PEAK_PER_BYTE = 12
"""A cell such as `0,` grows to eight bytes, which are held twice while a block is typed."""
_BLOCKS_IN_FLIGHT_PER_SLOT = 4
_LEAST_PER_COLUMN = 1024
"""A block costs some work for each column, which only enough rows make up for."""


def block_bytes(total: int, budget: Budget | None, columns: int = 0) -> int:
    """Enough blocks to keep the cores busy on `total` bytes, each small enough for `budget`."""
    size = min(max(total // 8, 2 * MIB, _LEAST_PER_COLUMN * columns), 16 * MIB)
    if budget is None:
        return size
    in_flight = _BLOCKS_IN_FLIGHT_PER_SLOT * budget.slots + 3
    allowed = min(budget.task_bytes // _PEAK_PER_BYTE, budget.driver_bytes // in_flight)
    return max(1, min(size, allowed))

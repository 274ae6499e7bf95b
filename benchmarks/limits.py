"""How near the kernels of a pass come to this machine's limits, on one core, at 48 models.

The limits are measured here too: float32 matrix products for arithmetic, and reading an array as
large as the coefficients for the cache level that holds them.
"""

import time
from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from proxflow.families.base import Columns, Targets
from proxflow.families.logistic import Logistic
from proxflow.kernels import products
from proxflow.kernels.jit import reordered
from proxflow.kernels.lanes import lane_array

LANES, ROWS, PER_ROW, DENSE_COLUMNS = 48, 2048, 64, 200
ROW_BYTES = 4 * LANES
RNG = np.random.default_rng(0)


def seconds(work: Callable[[], object], repeats: int = 30) -> float:
    """The least of several runs."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


@reordered
def _read(values: np.ndarray, repeats: int) -> float:
    total = np.float32(0)
    for _ in range(repeats):
        for at in range(len(values)):
            total += values[at]
    return total


@reordered
def _update(values: np.ndarray, repeats: int) -> None:
    for _ in range(repeats):
        for at in range(len(values)):
            values[at] += np.float32(1)


def bytes_per_second(kernel: Callable[..., object], columns: int) -> float:
    values = lane_array(columns, LANES, np.float32).ravel()
    values[:] = 1
    repeats = max(10**8 // values.nbytes, 1)
    return values.nbytes * repeats / seconds(lambda: kernel(values, repeats), 8)


def flops() -> float:
    square = RNG.normal(size=(1500, 1500)).astype(np.float32)
    other = square.copy()
    return 2 * len(square) ** 3 / seconds(lambda: square @ other, 5)


def sparse_lines(columns: int) -> None:
    """Columns are drawn evenly, which is worse than real data, whose frequent ones stay cached."""
    entries = 16 * ROWS * PER_ROW
    slots = RNG.integers(0, columns, entries + products.LOOKAHEAD).astype(np.uint32)
    rows = (
        np.arange(0, entries + 1, PER_ROW),
        slots[:entries],
        np.ones(entries, np.float32),
        np.ones((1, LANES), np.float32),
    )
    weights, margins = (lane_array(size, LANES, np.float32) for size in (columns, 16 * ROWS))
    weights[:] = 1e-3
    for name, stream, work in (
        ("X W", _read, lambda: products.add_product(*rows, weights, weights[:1], margins)),
        ("X'R", _update, lambda: products.add_transposed_product(*rows, margins, weights)),
    ):
        reached, limit = entries * ROW_BYTES / seconds(work, 8), bytes_per_second(stream, columns)
        line(f"Sparse {name}, {columns:,} columns", reached, limit, "GB/s")


def dense_lines(limit: float) -> None:
    block = RNG.normal(size=(DENSE_COLUMNS, ROWS)).astype(np.float32)
    weights, margins = (lane_array(size, LANES, np.float32) for size in (DENSE_COLUMNS, ROWS))
    both = seconds(lambda: block @ np.matmul(block.T, weights, out=margins))
    line("Dense X W and X'R, 200 columns", 4 * block.size * LANES / both, limit, "GFLOP/s")

    targets = Targets(np.ones(ROWS), np.ones(ROWS), np.zeros(ROWS, np.int64))
    ones = np.ones((1, LANES), np.float32)
    columns = Columns(ones, ones.repeat(2, axis=0), 1)
    sums = columns.no_sums()
    each = seconds(lambda: Logistic().derive(margins, targets, columns, False, sums)) / margins.size
    print(f"| Logistic loss and derivative | {each * 1e9:.1f} ns a row and model | | |")


def line(name: str, reached: float, limit: float, unit: str) -> None:
    print(f"| {name} | {reached / 1e9:.0f} {unit} | {limit / 1e9:.0f} | {reached / limit:.0%} |")


if __name__ == "__main__":
    print("| Kernel | Reaches | Limit | Share |\n|---|---|---|---|")
    with threadpool_limits(1):
        for width in (1000, 30_000, 1_000_000):
            sparse_lines(width)
        dense_lines(flops())

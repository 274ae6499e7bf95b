"""Check that time and memory follow a table's bytes, however many columns it has. Needs Linux.

    python benchmarks/wide.py [--columns 500000] [--decimals 0]

Runs `proxflow run` on CSV files of 60 rows, with a tenth of the columns and with all, and exits
with 1 if a target is missed. Then times the ingest of a Parquet file of 1,000 rows.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness.processes import Usage, watch

from proxflow.config import DataConfig
from proxflow.data.store import ZarrSink
from proxflow.data.threads import ThreadExecutor
from proxflow.ingest import ingest

ROWS, MEMORY, MOST_TIMES_AS_LONG = 60, 10**9, 12


def write_csv(path: Path, columns: int, decimals: int) -> None:
    """Numbers from 0 to 2, which with no decimals are genotypes. Five columns explain `y`."""
    random, steps = np.random.default_rng(0), 2 * 10**decimals + 1
    spelled = np.array([f"{i / 10**decimals:.{decimals}f}" for i in range(steps)], object)
    with path.open("w") as file:
        print("sample,y", *(f"g{j}" for j in range(columns)), sep=",", file=file)
        for row in range(ROWS):
            x = random.integers(0, steps, columns)
            y = x[:5] @ np.arange(1, 6) / 10**decimals + random.normal()
            print(f"S{row},{y:.3f}", ",".join(spelled[x]), sep=",", file=file)


def run(columns: int, decimals: int) -> tuple[Usage, int]:
    """What a whole run takes, and the size of its input."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_csv(data := folder / "wide.csv", columns, decimals)
        config = f"data: {{path: wide.csv, target: y}}\ncluster: {{memory: {MEMORY}}}\n"
        (folder / "wide.yaml").write_text(config)
        usage = watch([sys.executable, "-m", "proxflow", "run", "wide.yaml"], folder)
        return usage, data.stat().st_size


def parquet_seconds(columns: int) -> float:
    values = np.random.default_rng(0).standard_normal((columns + 1, 1000), np.float32)
    with tempfile.TemporaryDirectory() as name:
        path, names = Path(name, "wide.parquet"), ["y", *(f"x{j}" for j in range(columns))]
        pq.write_table(pa.table(list(values), names), path)
        started = time.perf_counter()
        ingest(DataConfig(path=(str(path),), target="y"), ZarrSink(Path(name)), ThreadExecutor())
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columns", type=int, default=500_000)
    parser.add_argument("--decimals", type=int, default=0)
    options = parser.parse_args()
    run(options.columns // 10, options.decimals)  # Compiles the kernels.
    usages = []
    for columns in (options.columns // 10, options.columns):
        usage, size = run(columns, options.decimals)
        usages.append(usage)
        print(
            f"CSV {ROWS} x {columns:,} ({size / 1e6:.0f} MB): "
            f"{usage.seconds:.1f} s, {usage.peak_bytes / 1e6:.0f} MB"
        )
    ratio = usages[1].seconds / usages[0].seconds
    print(f"Ten times the columns take {ratio:.1f} times as long.")
    columns = options.columns // 10
    print(f"Parquet 1,000 x {columns:,}: ingest takes {parquet_seconds(columns):.1f} s")
    if ratio > MOST_TIMES_AS_LONG or max(usage.peak_bytes for usage in usages) > MEMORY:
        sys.exit(f"Missed: at most {MEMORY / 1e6:.0f} MB and {MOST_TIMES_AS_LONG} times as long.")


if __name__ == "__main__":
    main()

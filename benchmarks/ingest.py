"""Time the ingest of clean CSV files beside pyarrow's streaming read plus the same write.

    python benchmarks/ingest.py [--rows 300000]

The baseline is told the column types, checks nothing, and writes to the same kind of store.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from proxflow.config import DataConfig
from proxflow.data.store import ZarrSink
from proxflow.data.threads import ThreadExecutor
from proxflow.ingest import ingest

BLOCK_BYTES = 8 * 2**20
REPEATS = 3


def tables(rows: int) -> Iterator[tuple[str, pa.Table]]:
    rng = np.random.default_rng(0)
    y = {"y": rng.integers(0, 2, rows)}
    yield "numbers", pa.table(y | {f"x{j}": rng.normal(size=rows).round(6) for j in range(30)})
    words = pa.array([f"v{i}" for i in range(10**6)])
    sizes = np.geomspace(4, 10**6, 30).astype(int)
    yield "categories", pa.table(y | {f"c{k}": words.take(rng.zipf(1.2, rows) % k) for k in sizes})
    starts = np.arange(rows + 1, dtype=np.int32) * 40
    lists = pa.ListArray.from_arrays(starts, words.take(rng.zipf(1.2, 40 * rows) % 10**5))
    yield "text", pa.table(y | {"body": pa.compute.binary_join(lists, " ")})


def with_pyarrow(path: Path, schema: pa.Schema, folder: Path) -> None:
    coded = pa.dictionary(pa.int32(), pa.string())
    types = {field.name: coded if field.name[0] == "c" else field.type for field in schema}
    sink = ZarrSink(folder)
    batches = pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(block_size=BLOCK_BYTES),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=types),
    )
    for number, batch in enumerate(batches):
        columns = batch.columns + [c.dictionary for c in batch.columns if c.type == coded]
        buffers = [np.frombuffer(b, np.uint8) for c in columns for b in c.buffers() if b]
        sink.write(str(number), batch.num_rows, {"all": np.concatenate(buffers)})


def with_proxflow(path: Path, schema: pa.Schema, folder: Path) -> None:
    ingest(DataConfig(path=(str(path),), target="y"), ZarrSink(folder), ThreadExecutor())


def best_times(read: Callable[..., None], path: Path, schema: pa.Schema) -> np.ndarray:
    """Wall and CPU seconds."""
    times = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as folder:
            wall, cpu = time.perf_counter(), time.process_time()
            read(path, schema, Path(folder))
            times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return np.min(times, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300_000)
    for name, table in tables(parser.parse_args().rows):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "data.csv")
            pyarrow.csv.write_csv(table, path)
            peer, ours = (best_times(f, path, table.schema) for f in (with_pyarrow, with_proxflow))
            wall, cpu = ours / peer
            print(
                f"{name:<11} {path.stat().st_size / 1e6:4.0f} MB  pyarrow {peer[0]:.2f} s  "
                f"proxflow {ours[0]:.2f} s  ratio {wall:.2f} (CPU time {cpu:.2f})"
            )


if __name__ == "__main__":
    main()

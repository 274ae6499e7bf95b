"""Which reader a file gets."""

import re

from proxflow.errors import ProxflowError
from proxflow.ingest.cells import Expected, Reader
from proxflow.ingest.partitions import PartitionReader
from proxflow.ingest.sources import Source
from proxflow.ingest.streams import read_head

_BY_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".libsvm", ".svm", ".svmlight"), "libsvm"),
    ".npz": "npz",
    ".zarr": "zarr",
}
_UNREAD_SUFFIXES = (
    ".xlsx",
    ".xls",
    ".ods",
    ".feather",
    ".arrow",
    ".npy",
    ".pkl",
    ".h5",
    ".rds",
    ".orc",
)
_LIBSVM_LINE = re.compile(rb"\s*([-+.\deE,]+\s+)?(qid:\d+\s+)?(\d+:[-+.\w]+(\s+|$))+(#|$)")


def open_reader(source: Source, expected: Expected) -> Reader:
    if source.partition and format_of(source, expected) in ("csv", "jsonl", "parquet"):
        return PartitionReader(_open_file, source, expected)
    return _open_file(source, expected)


def _open_file(source: Source, expected: Expected) -> Reader:
    """Readers load on demand: LIBSVM needs numba, and nothing else here does."""
    match format_of(source, expected):
        case "csv":
            from proxflow.ingest.delimited import DelimitedReader

            return DelimitedReader(source, expected)
        case "jsonl":
            from proxflow.ingest.jsonl import JsonReader

            return JsonReader(source, expected)
        case "parquet":
            from proxflow.ingest.parquet import ParquetReader

            return ParquetReader(source, expected)
        case "libsvm":
            from proxflow.ingest.libsvm import LibsvmReader

            return LibsvmReader(source, expected)
        case name:
            from proxflow.ingest.arrays import ArrayReader

            return ArrayReader(source, expected, zarr=name == "zarr")


def format_of(source: Source, expected: Expected) -> str:
    """By `data.format`, else by the name, else by the first bytes."""
    stated = expected.data.format
    if stated != "auto" and not expected.foreign:
        return stated
    if source.members:
        return "zarr"
    suffix = source.suffix.removesuffix(source.compression)
    if suffix in _UNREAD_SUFFIXES:
        raise ProxflowError(
            f"{source.name}: {suffix} files are not read. Save it as CSV or Parquet."
        )
    return _BY_SUFFIX.get(suffix) or _by_content(source, expected)


def _by_content(source: Source, expected: Expected) -> str:
    with source.open() as stream:
        if stream.read(4) == b"PAR1":
            return "parquet"
    lines = read_head(source, expected.data.encoding).data.splitlines()
    lines = [line for line in lines[:200] if line.strip() and not line.lstrip().startswith(b"#")]
    if lines and re.match(rb'\s*\{\s*["}]', lines[0]):
        return "jsonl"
    sparse = expected.schema is not None and expected.schema.sparse
    if sparse or 2 * sum(_LIBSVM_LINE.match(line) is not None for line in lines) > sum(
        len(line.split()) > 1 for line in lines
    ):
        return "libsvm"
    return "csv"

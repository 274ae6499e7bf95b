"""The formats, and which of them a file is in.

To add one, write a `Reader`, list it in `FORMATS`, and allow its name in `data.format`. A format
that is a folder also needs its marker in `listing.py`.
"""

import re
from dataclasses import dataclass
from pkgutil import resolve_name

from proxflow.errors import ProxflowError
from proxflow.ingest.cells import Expected, Reader
from proxflow.ingest.partitions import PartitionReader
from proxflow.ingest.plink.files import MAGIC
from proxflow.ingest.sources import Source
from proxflow.ingest.streams import read_head


@dataclass(frozen=True)
class Format:
    reader: str
    """`module:Class` in this package. It loads on first use, and with it any library it needs."""
    suffixes: tuple[str, ...] = ()
    signature: bytes | None = None
    """A pattern for the first bytes of a binary file."""
    named_columns: bool = True
    """False for a bare matrix, whose target is `y` and whose columns are all features."""
    absent_columns: bool = False
    """Whether rows and files may leave columns out."""
    target: str | None = None
    """The column to predict unless the config names one."""

    def open(self, source: Source, expected: Expected) -> Reader:
        reader: Reader = resolve_name(f"{__package__}.{self.reader}")(source, expected)
        return reader


FORMATS = {
    "csv": Format("delimited:DelimitedReader", (".csv", ".tsv", ".tab", ".psv")),
    "jsonl": Format("jsonl:JsonReader", (".jsonl", ".ndjson", ".json"), absent_columns=True),
    "parquet": Format("parquet:ParquetReader", (".parquet", ".parq", ".pq"), b"PAR1"),
    "delta": Format("delta:DeltaReader"),
    "xlsx": Format(
        "excel:SheetReader",
        (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
        rb"\xd0\xcf\x11\xe0|PK\x03\x04.*(xl/|\[Content_Types\]|opendocument\.spreadsheet)",
    ),
    "arff": Format("arff:ArffReader", (".arff",)),
    "libsvm": Format("libsvm:LibsvmReader", (".libsvm", ".svm", ".svmlight"), named_columns=False),
    "npz": Format("arrays:ArrayReader", (".npz",), named_columns=False),
    "zarr": Format("arrays:ArrayReader", (".zarr",), named_columns=False),
    "plink": Format("plink.reader:PlinkReader", (".pgen",), MAGIC, target="PHENO1"),
    "anndata": Format("anndata.reader:AnnDataReader", (".h5ad",)),
}
_BY_SUFFIX = {suffix: name for name, kind in FORMATS.items() for suffix in kind.suffixes}
_UNREAD_SUFFIXES = (".feather", ".arrow", ".npy", ".pkl", ".h5", ".rds", ".orc")
_LIBSVM_LINE = re.compile(rb"\s*([-+.\deE,]+\s+)?(qid:\d+\s+)?(\d+:[-+.\w]+(\s+|$))+(#|$)")


def open_reader(source: Source, expected: Expected) -> Reader:
    kind = format_of(source, expected)
    if source.partition and kind.named_columns:
        return PartitionReader(kind.open, source, expected)
    return kind.open(source, expected)


def format_of(source: Source, expected: Expected) -> Format:
    """By a folder's marker, else by `data.format`, else by the name, else by the first bytes."""
    stated = expected.data.format
    if source.folder_format:
        return FORMATS[source.folder_format]
    if stated != "auto" and not expected.foreign:
        return FORMATS[stated]
    suffix = source.suffix.removesuffix(source.compression)
    if suffix in _UNREAD_SUFFIXES:
        raise ProxflowError(
            f"{source.name}: {suffix} files are not read. Save it as CSV or Parquet."
        )
    return FORMATS[_BY_SUFFIX.get(suffix) or _by_content(source, expected)]


def _by_content(source: Source, expected: Expected) -> str:
    with source.open() as stream:
        start = b"" if source.compression else stream.read(4096)
    for name, kind in FORMATS.items():
        if kind.signature and re.match(kind.signature, start, re.DOTALL):
            return name
    lines = read_head(source, expected.data.encoding).data.splitlines()
    lines = [line for line in lines if line.strip()[:1] not in (b"", b"#", b"%")][:200]
    if lines and re.match(rb'\s*\{\s*["}]', lines[0]):
        return "jsonl"
    if lines and re.match(rb"(?i)\s*@relation\s", lines[0]):
        return "arff"
    sparse = expected.schema is not None and expected.schema.sparse
    if sparse or 2 * sum(_LIBSVM_LINE.match(line) is not None for line in lines) > sum(
        len(line.split()) > 1 for line in lines
    ):
        return "libsvm"
    return "csv"

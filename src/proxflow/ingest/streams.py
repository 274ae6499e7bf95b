"""A text file as UTF-8 bytes, cut into blocks of whole records."""

import codecs
import lzma
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from io import BufferedReader
from typing import IO, cast

import numpy as np
import pyarrow as pa

from proxflow.errors import ProxflowError
from proxflow.ingest.limits import MAX_ROW_BYTES, MIB, SAMPLE_BYTES
from proxflow.ingest.sources import Source

_ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_HEAD_LINES = 4


@dataclass(frozen=True)
class TextBlock:
    """Whole records, and where they are in their file."""

    name: str
    data: bytes = field(repr=False)
    first_line: int
    lines: int

    def error(self, line: int, problem: str) -> ProxflowError:
        """`line` counts from 0 within the block."""
        return ProxflowError(f"{self.name}, line {self.first_line + line}: {problem}")

    def decode(self) -> str:
        try:
            return self.data.decode()
        except UnicodeDecodeError as error:
            line = self.data.count(b"\n", 0, error.start)
            raise self.error(line, _not_encoded_as("utf-8")) from None


def after_last_line(data: bytes) -> int:
    """A carriage return at the very end may be half of a line end."""
    return (data.rfind(b"\n") + 1) or (data.rfind(b"\r", 0, -1) + 1)


def read_head(source: Source, encoding: str) -> TextBlock:
    """The first lines, for sniffing. The last of them may end inside a quoted cell."""
    parts, lines = [], 0
    with closing(text_blocks(source, encoding, SAMPLE_BYTES)) as blocks:
        for block in blocks:
            parts.append(block)
            # Where rows are very long, a block may hold only the titles, or only the header.
            if 2 * len(block.data) >= SAMPLE_BYTES:
                lines += max(block.lines, block.data.count(b"\r"))
            if lines >= _HEAD_LINES:
                break
    return TextBlock(source.name, b"".join(p.data for p in parts), 1, sum(p.lines for p in parts))


def text_blocks(
    source: Source,
    encoding: str,
    size: int,
    cut: Callable[[bytes], int] = after_last_line,
    *,
    skip: int = 0,
    first_line: int = 1,
    newline: bytes = b"\n",
) -> Generator[TextBlock, None, None]:
    """Blocks of about `size` bytes after the first `skip`; `cut` finds the last record's end."""
    with _open_text(source, encoding) as stream:
        rest = stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
        rest = (rest + stream.read(skip))[skip:]
        while True:
            # Doubling keeps the time linear while one record outgrows the block.
            more = stream.read_buffer(max(size, len(rest)))
            data = b"".join([rest, more])
            end = cut(data) if more.size else len(data)
            if end:
                block = data[:end]
                lines = int(np.count_nonzero(np.frombuffer(block, np.uint8) == newline[0]))
                lines += not block.endswith(newline)
                yield TextBlock(source.name, block, first_line, lines)
                first_line += lines
            if not more.size:
                return
            rest = data[end:]
            if len(rest) > MAX_ROW_BYTES:
                raise ProxflowError(
                    f"{source.name}, line {first_line}: the row is longer than the limit of "
                    f"{MAX_ROW_BYTES // MIB} MiB. Look for a quote that is never closed."
                )


@contextmanager
def _open_text(source: Source, encoding: str) -> Iterator[pa.NativeFile]:
    try:
        "".encode(encoding)
    except LookupError:
        raise ProxflowError(
            f"data.encoding: {encoding!r} is unknown. Try utf-8, cp1252, latin-1 or utf-16."
        ) from None
    suffix = source.compression
    with source.open(seekable=suffix == ".zip") as stored, ExitStack() as stack:
        try:
            plain = stack.enter_context(_decompress(stored, source))
            yield pa.transcoding_input_stream(pa.input_stream(plain), encoding, "utf-8")
        except UnicodeError:
            raise ProxflowError(f"{source.name}: {_not_encoded_as(encoding)}") from None
        except (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
            if not suffix or not source.local:
                raise
            raise ProxflowError(
                f"{source.name} is truncated or damaged ({error}). Copy or download it again."
            ) from None


def _decompress(stored: IO[bytes], source: Source) -> IO[bytes]:
    suffix, name = source.compression, source.name
    if suffix == ".gz" and source.is_web and cast(BufferedReader, stored).peek(1)[:1] != b"\x1f":
        return stored  # It was sent with `Content-Encoding: gzip`, which the client has undone.
    if suffix in _ARROW_CODECS:
        unpacked: IO[bytes] = pa.input_stream(stored, _ARROW_CODECS[suffix], buffer_size=MIB)
        return unpacked
    if suffix == ".xz":
        return lzma.open(stored)
    if suffix == ".zip":
        archive = zipfile.ZipFile(stored)
        files = [f for f in archive.namelist() if not f.endswith("/") and "__MACOSX" not in f]
        if len(files) != 1:
            raise ProxflowError(f"{name} holds {len(files)} files, not one. Unpack it first.")
        return archive.open(files[0])
    return stored


def _not_encoded_as(encoding: str) -> str:
    return (
        f"the text is not valid {encoding}. "
        "Set data.encoding to the file's encoding, such as cp1252, latin-1 or utf-16."
    )

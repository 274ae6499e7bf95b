"""Weka's ARFF, dense or sparse. The library splits the lines, and the cells are read as text."""

import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import pyarrow as pa

from proxflow.errors import ProxflowError
from proxflow.ingest.cells import Cells, Expected, Wanted
from proxflow.ingest.limits import SAMPLE_BYTES, WIDE
from proxflow.ingest.sources import EmptyFileError, Source, needing
from proxflow.ingest.streams import TextBlock, text_blocks
from proxflow.ingest.wide import TextGrid, text_sample

_DATA = re.compile(rb"(?im)(?:^|(?<=\r))[ \t]*@data\b[^\r\n]*(\r\n|\r|\n|$)")
_KEYWORD = re.compile(r"^\s*(@\w+)\s+")
_TYPE = re.compile(
    r"""(?i)(@attribute ('.*?'|".*?"|\S+)\s+)(numeric|real|integer|date|string)\b.*"""
)


class ArffReader:
    def __init__(self, source: Source, expected: Expected) -> None:
        with needing("arff", source):
            import arff  # noqa: F401
        self.source, self.encoding = source, expected.data.encoding
        head = self._declarations()
        self.skip, self.first_line = len(head.data), 1 + head.lines
        self.header = tuple(_declaration(line.decode()) for line in head.data.splitlines())
        attributes, _ = _parse(self.header, replace(head, data=b"", first_line=self.first_line))
        self.names = expected.rename([name for name, _ in attributes], source.name)
        expected.check(self.names, source.name)
        kinds = zip(self.names, attributes, strict=True)
        self.nominal = {name for name, (_, kind) in kinds if isinstance(kind, list)}
        self.expected = replace(expected, data=expected.data.model_copy(update={"decimal": "."}))

    def sample(self) -> Cells:
        """A nominal attribute is categorical, even if its values are digits."""
        with closing(self.blocks(SAMPLE_BYTES)) as blocks:
            cells = text_sample(blocks, self.names, self.expected, ",", self.nominal)
        return cells.with_categories(self.nominal)

    def blocks(self, size: int) -> Generator["ArffBlock", None, None]:
        # A sparse line may be short, and still becomes a cell for every column.
        step = max(1, size // (4 * len(self.names)))
        for text in text_blocks(self.source, self.encoding, size, skip=self.skip):
            lines = text.data.splitlines(keepends=True)
            for start in range(0, len(lines), step):
                part, line = lines[start : start + step], self.first_line + text.first_line - 1
                block = TextBlock(text.name, b"".join(part), line + start, len(part))
                yield ArffBlock(block, self.header, self.names)

    def _declarations(self) -> TextBlock:
        data = b""
        with closing(text_blocks(self.source, self.encoding, SAMPLE_BYTES)) as blocks:
            for block in blocks:
                block.decode()
                found = _DATA.search(block.data)
                data += block.data[: found.end()] if found else block.data
                if found:
                    return TextBlock(self.source.name, data, 1, len(data.splitlines()))
                if not re.search(rb"(?i)@attribute", block.data) and 2 * len(data) > SAMPLE_BYTES:
                    break
        if not data.strip():
            raise EmptyFileError(self.source.name)
        raise ProxflowError(f"{self.source.name} is not an ARFF file: it has no @data line.")


@dataclass(frozen=True)
class ArffBlock:
    text: TextBlock
    header: tuple[str, ...]
    names: tuple[str, ...]

    def cells(self, wanted: Wanted) -> Cells:
        narrow = len(self.names) < WIDE
        return self.grid().cells(Wanted(wanted.names) if narrow else wanted, ".")

    def grid(self) -> TextGrid:
        flat = pa.array(_parse(self.header, self.text)[1], pa.string())
        return TextGrid(flat.fill_null(""), self.names, self._place)

    def _place(self, row: int) -> str:
        lines = enumerate(self.text.data.splitlines(), self.text.first_line)
        filled = [number for number, line in lines if line.strip()[:1] not in (b"", b"%")]
        return f"{self.text.name}, line {filled[row]}"


def _declaration(line: str) -> str:
    """The library knows no dates, rounds a fraction in an integer column, and splits at spaces."""
    return _TYPE.sub(r"\1string", _KEYWORD.sub(r"\1 ", line))


def _parse(header: tuple[str, ...], text: TextBlock) -> tuple[list[Any], list[str | None]]:
    """The attributes, and the cells row after row."""
    import arff

    text.decode()
    line = 0

    def lines() -> Iterator[str]:
        nonlocal line
        rows = enumerate(map(bytes.decode, text.data.splitlines()), text.first_line)
        for number, content in chain(enumerate(header, 1), rows):
            line = number
            yield content

    try:
        found = arff.load(lines(), return_type=arff.DENSE_GEN)
        return found["attributes"], list(chain.from_iterable(found["data"]))
    except (arff.ArffException, ValueError, IndexError) as error:
        reason = re.sub(r",? (at|in) line %d.*", "", getattr(error, "message", None) or str(error))
        raise ProxflowError(f"{text.name}, line {line}: this is not valid ARFF. {reason}") from None

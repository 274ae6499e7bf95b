"""LIBSVM text: `label [qid:n] index:value ... [# comment]`. Indices are kept as written."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from proxflow.arrays import Floats, Ints
from proxflow.data.table import Csr, Strings
from proxflow.errors import ProxflowError
from proxflow.ingest.arrays import TARGET, compact
from proxflow.ingest.cells import Cells, Expected, Wanted, quoted
from proxflow.ingest.levels import from_strings
from proxflow.ingest.limits import MAX_FEATURE_INDEX
from proxflow.ingest.numbers import read_plain_numbers
from proxflow.ingest.sources import Source
from proxflow.ingest.streams import TextBlock, read_head, text_blocks
from proxflow.kernels import libsvm as kernel

_QUERY = "qid"


class LibsvmReader:
    def __init__(self, source: Source, expected: Expected) -> None:
        if expected.schema and not expected.schema.sparse:
            raise ProxflowError(
                f"{source.name} is a LIBSVM file, but the training data has named columns."
            )
        self.source, self.encoding = source, expected.data.encoding
        grouped = _QUERY in (expected.data.group, expected.data.fold, *expected.required)
        self.names = (TARGET, _QUERY) if grouped else (TARGET,)
        expected.check(self.names, source.name)

    def sample(self) -> Cells:
        return LibsvmBlock(read_head(self.source, self.encoding)).cells(Wanted(self.names))

    def blocks(self, size: int) -> Iterator["LibsvmBlock"]:
        for text in text_blocks(self.source, self.encoding, size):
            yield LibsvmBlock(text)


@dataclass(frozen=True)
class LibsvmBlock:
    text: TextBlock

    def cells(self, wanted: Wanted) -> Cells:
        if not self.text.data.isascii():
            self.text.decode()
        text = np.frombuffer(self.text.data + b"\n", np.uint8)
        lines = np.count_nonzero(text == ord("\n")) + np.count_nonzero(text == ord("\r"))
        entries = np.count_nonzero(text == ord(":"))
        rows, value_ends = np.zeros((lines + 1, 4), np.int64), np.zeros(entries + 1, np.int64)
        labels, values, columns = (
            np.empty_like(text),
            np.empty_like(text),
            np.empty(entries, np.int32),
        )
        count, status, at = kernel.split_libsvm(
            text, MAX_FEATURE_INDEX, rows, labels, columns, value_ends, values
        )
        if status != kernel.FINE:
            raise self._refusal(status, at)
        line, label_ends, query, starts = rows[: count + 1].T.copy()

        def place(row: int) -> str:
            return f"{self.text.name}, line {self.text.first_line + line[row + 1]}"

        columns, spelled = columns[: starts[-1]], Strings(values, value_ends[: starts[-1] + 1])
        _refuse_repeats(starts, columns, place)
        sparse = compact(Csr(starts, columns, _values(spelled, starts, columns, place)))
        table = pa.table(
            {
                TARGET: from_strings(Strings(labels, label_ends)),
                _QUERY: pa.array(query[1:], mask=query[1:] < 0),
            }
        )
        return Cells(count, table, place, decimal=".", sparse=sparse)

    def _refusal(self, status: int, at: int) -> ProxflowError:
        data = self.text.data
        token = quoted(data[at : at + 100].split()[0].decode(errors="replace"))
        line = len((data[:at] + b".").splitlines()) - 1
        if status == kernel.INDEX_TOO_LARGE:
            problem = (
                f"has an index above the limit of {MAX_FEATURE_INDEX:,}. Renumber the features."
            )
        else:
            problem = "is not of the form index:value. Mend the line, or set data.format."
        return self.text.error(line, f"{token} {problem}")


def _values(
    spelled: Strings, starts: Ints, columns: Ints, place: Callable[[int], str]
) -> Floats | None:
    size = spelled.offsets[-1]
    if (
        size == len(columns)
        and (spelled.data[:size] == ord("1")).all()
        and np.diff(spelled.offsets).all()
    ):
        return None
    text = from_strings(spelled)
    values = read_plain_numbers(text)
    if not (finite := np.isfinite(values)).all():
        entry = int(finite.argmin())
        raise ProxflowError(
            f"{place(_row_of(entry, starts))}, feature {columns[entry]}: "
            f"{quoted(text[entry].as_py())} is not a finite number. Mend the line."
        )
    return values


def _refuse_repeats(starts: Ints, columns: Ints, place: Callable[[int], str]) -> None:
    rising = np.append(np.diff(columns, prepend=-1) > 0, True)
    rising[starts] = True
    if rising.all():
        return
    rows = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    keys = np.sort(rows * (MAX_FEATURE_INDEX + 1) + columns)
    if len(twice := keys[1:][keys[1:] == keys[:-1]]):
        row, column = divmod(int(twice[0]), MAX_FEATURE_INDEX + 1)
        raise ProxflowError(f"{place(row)}: feature {column} occurs twice. Mend the line.")


def _row_of(entry: int, starts: Ints) -> int:
    return int(np.searchsorted(starts, entry, side="right")) - 1

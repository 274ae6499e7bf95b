"""The spellings that `predict` reads as a level, or as no value.

An export cannot run the reader. So the likely spellings go through the reader here, and the
export lists what became of them.
"""

from collections.abc import Collection, Iterator

import pyarrow as pa

from proxflow.ingest.cells import Cells
from proxflow.ingest.columns import Columns
from proxflow.ingest.numbers import missing_numbers
from proxflow.ingest.spellings import EMPTY, GAPS
from proxflow.model.description import Description

_STORED_BOOLEANS = {"true": "1", "false": "0"}
"""SQLite has no booleans."""


def respellings(about: Description, column: str, levels: Collection[str]) -> dict[str, str]:
    """Other spellings of these `levels`, among which EMPTY stands for a missing value."""
    missing = about.reading.missing
    spellings = {EMPTY, *GAPS, *missing}
    spellings |= {variant for level in (*levels, *missing) for variant in _variants(level)}
    listed = sorted(spellings)
    cells = Cells(len(listed), pa.table({column: listed}), str)
    read = Columns(cells, about.schema, missing, ()).levels(column)
    names = [*read.names.to_pylist(), EMPTY]
    found = {spelling: names[code] for spelling, code in zip(listed, read.codes, strict=True)}
    # The reader spells the number 7.0 as 7 and a boolean as true. A database does not.
    typed = {_STORED_BOOLEANS[level]: level for level in levels if level in _STORED_BOOLEANS}
    if all(level.removeprefix("-").isdigit() for level in levels if level not in (EMPTY, *GAPS)):
        typed = {f"{level}.0": level for level in levels if level[-1:].isdigit()}
    found |= {spelling: level for spelling, level in typed.items() if spelling not in levels}
    return {key: level for key, level in found.items() if key != level and level in levels}


def sentinels(about: Description) -> list[float]:
    """The numbers that stand for a missing value."""
    return sorted(set(missing_numbers(about.reading.missing, about.schema.decimal).tolist()))


def _variants(level: str) -> Iterator[str]:
    if level in _STORED_BOOLEANS:
        yield from (level.title(), level.upper())
    elif level.removeprefix("-").isdigit():
        for digits in (level, level.lstrip("0") or "0"):
            yield from (digits, f"{digits}.0", f"{digits}.00")
    elif level.removeprefix("-").replace(".", "", 1).isdigit():
        yield f"{level}0"

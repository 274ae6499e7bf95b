"""One level, spelled in several ways: 1 and 1.0, True and true, NA and an empty cell.

Which spelling arrives depends on the programs that a table has passed through.
"""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxflow.data.table import CodeColumn
from proxflow.ingest.levels import Levels, first_bytes, is_one_of, matches

GAPS = (
    *("NA", "N/A", "n/a", "#N/A", "#N/A N/A", "#NA", "<NA>", "NaN", "nan", "-NaN", "-nan"),
    *("NULL", "null", "\\N", "?", "None"),
)
"""What programs write for a missing value, and pandas or R may have read as one."""
EMPTY = ""

_LONGEST_GAP = max(map(len, GAPS))
_STARTS_GAP = np.zeros(256, bool)
_STARTS_GAP[[ord(gap[0]) for gap in GAPS]] = True
_DECIMAL = r"-?\d+(\.\d+)?"
_BOOLEAN = r"(?i:true|false)"


def code_column(name: str, levels: Levels) -> CodeColumn | None:
    """None unless these first levels are mostly numbers or booleans, with no two alike in value.

    So the versions 1.1 and 1.10, or the codes 7 and 007, stay apart. 1 and 1.0 are no such pair.
    """
    levels = levels.without(is_one_of(levels.names, GAPS))
    counts, valued = levels.counts(), matches(levels.names, f"{_DECIMAL}|{_BOOLEAN}")
    if 2 * counts[valued].sum() < counts.sum():
        return None
    names = levels.names.filter(valued)
    spellings = pc.replace_substring_regex(pc.ascii_lower(names), r"\.0$", "").unique()
    if len(_by_value(spellings, 0).unique()) < len(spellings):
        return None
    if not matches(names, r"0\d+").any():
        return CodeColumn(name, 0)
    widths = pc.binary_length(names).unique().to_pylist()
    return CodeColumn(name, widths[0]) if len(widths) == 1 and valued.all() else None


def by_value(levels: Levels, digits: int) -> Levels:
    return levels.renamed(_by_value(levels.names, digits))


def gaps_in(levels: Levels) -> frozenset[str]:
    """The spellings of a missing value that occur, with EMPTY for an empty cell."""
    names = levels.names.filter(_STARTS_GAP.take(first_bytes(levels.names)))
    found = names.filter(is_one_of(names, GAPS)).to_pylist() if len(names) else []
    # Among codes of two capitals, NA is Namibia or North America, and stands in for nothing.
    is_code = found == ["NA"] and len(levels.names) > 1 and matches(levels.names, "[A-Z]{2}").all()
    return frozenset([*found, EMPTY] if is_code or levels.codes.min(initial=0) < 0 else found)


def in_order(gaps: Collection[str]) -> tuple[str, ...]:
    """From the surest sign of a missing value to the least sure."""
    return tuple(gap for gap in (EMPTY, *GAPS) if gap in gaps)


def with_known_gaps(levels: Levels, known: tuple[str, ...]) -> Levels:
    """A missing value in a spelling that training did not see takes the first that it did."""
    levels = levels.without(is_one_of(levels.names, tuple(g for g in GAPS if g not in known)))
    return levels if known[0] == EMPTY else levels.filled(known[0])


def without_gaps(text: pa.LargeStringArray) -> pa.LargeStringArray:
    """A text that is nothing but NA is empty."""
    lengths = pc.binary_length(text).to_numpy()
    gaps = (lengths > 0) & (lengths <= _LONGEST_GAP)
    gaps[gaps] = is_one_of(text.filter(gaps), GAPS)
    return pc.if_else(gaps, pa.scalar(EMPTY, text.type), text) if gaps.any() else text


def _by_value(names: pa.Array, digits: int) -> pa.Array:
    """Numbers without idle zeros, whole ones padded to `digits`, and booleans in lower case."""
    names = pc.replace_substring_regex(names, r"^(-?\d+)(?:(\.\d*[1-9])0+|\.0+)$", r"\1\2")
    names = pc.replace_substring_regex(names, r"^0+(\d+)$", r"\1")
    if digits:
        names = pc.if_else(matches(names, r"\d+"), pc.ascii_lpad(names, digits, "0"), names)
    return pc.if_else(matches(names, _BOOLEAN), pc.ascii_lower(names), names)

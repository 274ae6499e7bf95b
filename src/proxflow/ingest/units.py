"""Numbers with a unit, such as `87.5 kW` and `USD 12`."""

import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from proxflow.ingest.levels import Levels, as_mask

_SPACE = r"[ \x{a0}\x{202f}]*"
_AMOUNT = r"[-+\x{2212}]?\p{Sc}?\.?\d(?:[\d.,' \x{a0}\x{202f}]*\d)?"
_UNIT = r"[\pL\x{b0}\x{2103}\x{2030}/\x22][^\d\pC]{0,19}?(?:/\d+ ?\pL+|[23])?"
_CURRENCY = r"USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|BRL|Rs\.?|Rp|kr\.?|R\$|US\$|HK\$|[AC]\$"
_AFTER = rf"^(?P<amount>{_AMOUNT}){_SPACE}(?P<unit>{_UNIT})$"
_BEFORE = rf"^(?P<unit>{_CURRENCY}){_SPACE}(?P<amount>{_AMOUNT})$"
_ORDINAL = ("st", "nd", "rd", "th")
_MAGNITUDES = ("bn", "mn", "mio", "thousand", "million", "billion", "lakh", "cr", "crore")
_UNITS_NAMED = 3


def units_of(names: pa.Array) -> pa.Array:
    """The unit of each name, or null where it is not a number with a unit."""
    return _part(names, "unit")


def commonest_units(levels: Levels) -> tuple[str, ...]:
    units = units_of(levels.names)
    rows = levels.counts()[as_mask(units.is_valid())].tolist()
    counts: Counter[str] = Counter()
    for unit, count in zip(units.drop_null().to_pylist(), rows, strict=True):
        counts[unit] += count
    return tuple(unit for unit, _ in counts.most_common(_UNITS_NAMED) if unit not in _ORDINAL)


def may_scale(unit: str) -> bool:
    """Beside plain numbers, 2k is more than 500, and 12a is no amount."""
    return len(unit) == 1 or unit.lower() in _MAGNITUDES


def without_unit(levels: Levels, unit: str) -> Levels:
    """`87.5 kW` as `87.5`, and `null kW` as `null`. Cells in another unit stay as they are."""
    # 1 year and 2 years share a unit. 1 m and 2 ms do not.
    singular = unit.removesuffix("s")
    symbol = re.escape(singular) + "s?" if len(singular) > 1 else re.escape(unit)
    pattern = rf"^{symbol}{_SPACE}([-+.\d]|$)|(\d){_SPACE}{symbol}$| {symbol}$"
    return levels.renamed(pc.replace_substring_regex(levels.names, pattern, r"\1\2"))


def without_any_unit(cells: pa.Array) -> pa.Array:
    """Each cell that is a number with a unit, as the number alone."""
    encoded = pc.dictionary_encode(cells)
    names = encoded.dictionary
    return pc.coalesce(_part(names, "amount"), names).take(encoded.indices)


def _part(names: pa.Array, part: str) -> pa.Array:
    after, before = (pc.struct_field(pc.extract_regex(names, p), part) for p in (_AFTER, _BEFORE))
    return pc.coalesce(after, before)

"""Numbers, booleans and missing values, as people write them."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxflow.arrays import Floats, Mask
from proxflow.errors import ProxflowError
from proxflow.ingest.cells import Cells, Expected, match_names
from proxflow.ingest.levels import as_mask, cast_all, first_bytes, is_one_of, matches
from proxflow.ingest.units import without_any_unit


def _in_any_case(*words: str) -> tuple[str, ...]:
    return tuple({form: None for w in words for form in (w, w.lower(), w.upper(), w.title())})


NO_LABEL = _in_any_case("", "NA", "N/A", "#N/A", "#NA", "<NA>", "NaN", "-NaN", "null", "?", "\\N")
NO_NUMBER = NO_LABEL + _in_any_case(
    "none", "nil", "missing", "n.a.", "NaT", "(null)", "-", "--", "\u2013", "\u2014", ".", ".."
)
"""Those that NO_LABEL lacks can be the name of a class."""
TRUE, FALSE = _in_any_case("true", "yes", "t", "y"), _in_any_case("false", "no", "f", "n")

_GROUPING = r" '\x{a0}\x{202f}\x{2019}"
_CURRENCY = r"[$\x{a3}\x{a5}\x{20ac}\x{20b9}]"
_SPACE = r"[ \x{a0}\x{202f}]?"
_PLAIN = r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf(inity)?))"
_STARTS_NUMBER = np.zeros(256, bool)
_STARTS_NUMBER[list(b"0123456789+-.,($iI\xc2\xe2")] = True
_STARTS_NO_NUMBER = np.zeros(256, bool)
_STARTS_NO_NUMBER[[spelling.encode()[0] for spelling in NO_NUMBER if spelling]] = True


def _written_with(decimal: str) -> str:
    """A number with this decimal mark, perhaps with thousands, a currency or a percent sign."""
    mark, other = (r"\.", ",") if decimal == "." else (",", r"\.")
    grouped = rf"[1-9]\d{{0,2}}([{other}{_GROUPING}]\d{{3}})+|[1-9]\d?({other}\d\d)+{other}\d{{3}}"
    digits = rf"((\d+|{grouped})({mark}\d*)?|{mark}\d+)([eE][-+]?\d+)?"
    sign = r"[-+\x{2212}]?"
    amount = rf"{digits}({_SPACE}(%|{_CURRENCY}))?"
    return rf"({sign}({_CURRENCY}{_SPACE})?|{_CURRENCY}{_SPACE}-){amount}|\({_CURRENCY}?{amount}\)"


_WRITTEN = {decimal: _written_with(decimal) for decimal in ".,"}


def read_numbers(names: pa.Array, decimal: str | None) -> Floats:
    """NaN for what is no number. With no known mark, 1,5 is read and 1,500 is not."""
    if decimal != ",":
        with suppress(pa.ArrowInvalid):
            return _cast(names)
    values = np.full(len(names), np.nan)
    candidates = np.flatnonzero(may_be_numbers(names))
    if len(candidates):
        values[candidates] = _read_mixed(names.take(candidates), decimal)
    return values


def read_plain_numbers(names: pa.Array) -> Floats:
    """As programs write them; NaN for anything else."""
    with suppress(pa.ArrowInvalid):
        return _cast(names)
    return _cast(pc.if_else(matches(names, _PLAIN), names, pa.scalar(None, names.type)))


def may_be_numbers(names: pa.Array) -> Mask:
    """A quick test of the first byte."""
    return _STARTS_NUMBER.take(first_bytes(names))


def are_words(names: pa.Array) -> bool:
    """Whether the first bytes rule out numbers, and spellings of a missing one."""
    return not (_STARTS_NUMBER | _STARTS_NO_NUMBER).take(first_bytes(names)).any()


def read_booleans(names: pa.Array) -> Floats:
    true, false = is_one_of(names, TRUE), is_one_of(names, FALSE)
    return np.where(true | false, true, np.nan)


def missing_numbers(missing: tuple[str, ...], decimal: str | None) -> Floats:
    """The values in `data.missing`, so that -200 also stands for -200,0."""
    names = pa.array(missing, pa.large_string())
    values = np.append(
        read_numbers(names, "."), read_numbers(names, decimal)[~matches(names, _PLAIN)]
    )
    numbers: Floats = values[~np.isnan(values)]
    return numbers


def narrowed(values: Floats) -> Floats:
    """C-contiguous, and float32 if that loses nothing."""
    if values.dtype == np.float32:
        return np.ascontiguousarray(values)
    with np.errstate(over="ignore"):
        # The first few values settle it for most data that needs float64.
        for part in (values[..., :16], values):
            narrow = part.astype(np.float32, order="C")
            if not ((narrow == part) | np.isnan(part)).all():
                return np.ascontiguousarray(values, np.float64)
    return narrow


def sniff_decimal(cells: Cells, expected: Expected, delimiter: str) -> str | None:
    """The mark that the sample shows; None if it holds nothing but whole numbers."""
    stated = expected.data.decimal
    if stated not in ("auto", ".", ","):
        raise ProxflowError(f"data.decimal must be '.', ',' or auto, not {stated!r}.")
    if stated != "auto" and not expected.foreign:
        return stated
    table = cells.table.select(_possibly_numeric(cells.table.column_names, expected))
    if not table.num_rows or not table.num_columns:
        return None
    stacked = pa.concat_arrays([chunk for c in table.itercolumns() for chunk in c.chunks])
    text, shape = pc.ascii_trim_whitespace(stacked), (table.num_columns, table.num_rows)
    if expected.schema is None or expected.schema.units:
        text = without_any_unit(text)
    marked = as_mask(pc.match_substring_regex(text, r"^[^a-zA-Z]*[.,]"))
    if not marked.any():
        return None
    dot, comma = np.zeros((2, len(text)), bool)
    for found, mark in ((dot, "."), (comma, ",")):
        found[marked] = matches(text.filter(marked), _WRITTEN[mark])
    whole = matches(text, r"[-+]?\d+") | is_one_of(text, NO_NUMBER)
    numeric = np.repeat((dot | comma | whole).reshape(shape).mean(axis=1) >= 0.9, shape[1])
    for_dot, for_comma = (dot & ~comma & numeric).sum(), (comma & ~dot & numeric).sum()
    if for_dot or for_comma:
        return "." if for_dot >= for_comma else ","
    either = np.flatnonzero(dot & comma & numeric)
    if not len(either):
        return None
    if delimiter == "," or (expected.schema and expected.schema.decimal):
        return "." if delimiter == "," or not expected.schema else expected.schema.decimal
    doubtful = [i for i in either[:1000] if delimiter == ";" or "," in text[i].as_py()]
    if not doubtful:
        return "."
    column, row = divmod(int(doubtful[0]), shape[1])
    raise ProxflowError(
        f"{cells.place(row)}, column {table.column_names[column]!r}: {text[doubtful[0]].as_py()} "
        "may have three decimals or a thousands separator. Set data.decimal to '.' or ','."
    )


def _possibly_numeric(names: list[str], expected: Expected) -> list[str]:
    data, schema = expected.data, expected.schema
    if schema:
        others = {*schema.categorical, *schema.text, *data.ignore}
    else:
        others = set(match_names((*data.categorical, *data.text, *data.ignore), names).values())
        if data.features:
            special = filter(
                None, (data.target, data.weight, data.offset, data.exposure, data.time)
            )
            others |= set(names) - set(match_names((*data.features, *special), names).values())
    return [name for name in names if name not in others]


def _read_mixed(names: pa.Array, decimal: str | None) -> Floats:
    if decimal:
        return _read_written(names, decimal)
    dot, comma = _read_written(names, "."), _read_written(names, ",")
    doubtful = ~np.isnan(dot) & ~np.isnan(comma) & as_mask(pc.match_substring(names, ","))
    return np.where(doubtful, np.nan, np.where(np.isnan(dot), comma, dot))


def _read_written(names: pa.Array, decimal: str) -> Floats:
    values = np.full(len(names), np.nan)
    plain = matches(names, _PLAIN.replace(r"\.", f"[{decimal}]"))
    values[plain] = _cast(pc.replace_substring(names.filter(plain), ",", "."))
    dressed = ~plain
    dressed[dressed] = matches(names.filter(dressed), _WRITTEN[decimal])
    if dressed.any():
        text = pc.replace_substring_regex(names.filter(dressed), r"[(\x{2212}]", "-")
        bare = pc.replace_substring_regex(text, rf"[^-\deE{decimal}]", "")
        scale = np.where(as_mask(pc.match_substring(text, "%")), 100, 1)
        values[dressed] = _cast(pc.replace_substring(bare, ",", ".")) / scale
    return values


def _cast(names: pa.Array) -> Floats:
    values: Floats = cast_all(names, pa.float64()).to_numpy(zero_copy_only=False)
    return values

"""The `features` settings, with their column names checked against a table's."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from math import isfinite
from typing import TypeVar

import numpy as np

from proxflow.arrays import Ints
from proxflow.config.settings import FeatureConfig
from proxflow.data.table import Schema
from proxflow.errors import ProxflowError
from proxflow.features.keys import ALL_BITS
from proxflow.features.terms.polynomial import MAX_TERMS, term_count
from proxflow.features.tokenizer import Tokenizer
from proxflow.suggestions import did_you_mean

T = TypeVar("T")

_AUTO_DIRECT_BITS = 20


@dataclass(frozen=True)
class Request:
    """Columns are indices into the schema's list for their role, and they rise."""

    features: FeatureConfig
    schema: Schema
    bins: dict[int, int | tuple[float, ...]]
    splines: dict[int, int]
    logs: list[int]
    reference_values: dict[int, float]
    """Of binned columns."""

    @property
    def plain(self) -> Ints:
        """The numeric columns that no other term takes the place of."""
        return _all_but([*self.bins, *self.splines, *self.logs], self.schema)

    @property
    def drop_first(self) -> bool:
        return self.features.drop_first is True

    @property
    def key_bits(self) -> int:
        """For hashed levels, which get a place only where they occur."""
        return ALL_BITS if self.features.hash_bits == "auto" else self.features.hash_bits

    @property
    def direct_bits(self) -> int:
        """For words and grids, which have an address for everything that might occur."""
        return _AUTO_DIRECT_BITS if self.features.hash_bits == "auto" else self.features.hash_bits

    @property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.features.ngrams, *self.features.char_ngrams or (0, 0))


def resolve(features: FeatureConfig, schema: Schema) -> Request:
    _check_degree(schema, features.degree)
    _check_columns("reference", features.reference, schema)
    _check_columns("interactions", chain(*features.interactions), schema)
    logs = list(_by_column("log", dict.fromkeys(features.log), schema))
    splines = _by_column("splines", features.splines, schema)
    bins = _by_column("bins", features.bins, schema) if isinstance(features.bins, dict) else {}
    if isinstance(features.bins, int):
        bins = dict.fromkeys(_all_but([*logs, *splines], schema).tolist(), features.bins)
    values = {}
    for name, level in features.reference.items():
        if name not in schema.categorical:
            column = schema.numeric.index(name)
            values[column] = _value_in_a_bin(name, level, is_binned=column in bins)
    return Request(features, schema, bins, splines, logs, values)


def _all_but(columns: list[int], schema: Schema) -> Ints:
    return np.delete(np.arange(len(schema.numeric)), np.array(columns, np.int64))


def _by_column(key: str, by_name: Mapping[str, T], schema: Schema) -> dict[int, T]:
    _check_columns(key, by_name, schema)
    for name in by_name:
        if name in schema.categorical:
            raise ProxflowError(
                f"features.{key}: column {name!r} is categorical.\n"
                "If it holds numbers, list it in data.numeric."
            )
    return {j: by_name[name] for j, name in sorted((schema.numeric.index(n), n) for n in by_name)}


def _check_columns(key: str, names: Iterable[str], schema: Schema) -> None:
    for name in names:
        if name in schema.numeric or name in schema.categorical:
            continue
        if name in schema.columns or name in schema.text:
            raise ProxflowError(
                f"features.{key}: column {name!r} is not a numeric or categorical feature.\n"
                "List it in data.numeric or data.categorical, or take it out of this key."
            )
        hint = did_you_mean(name, (*schema.numeric, *schema.categorical))
        raise ProxflowError(f"features.{key}: there is no column {name!r}.{hint}")


def _value_in_a_bin(name: str, text: str, is_binned: bool) -> float:
    if not is_binned:
        raise ProxflowError(
            f"features.reference: column {name!r} is a number, which has no levels.\n"
            "List it in data.categorical or features.bins."
        )
    try:
        if isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise ProxflowError(
        f"features.reference: column {name!r} is binned, so give a number in the bin to leave "
        f"out, not {text!r}."
    )


def _check_degree(schema: Schema, degree: int) -> None:
    count = term_count(len(schema.numeric), 1, degree)
    if degree > 1 and count > MAX_TERMS:
        raise ProxflowError(
            f"features.degree: {len(schema.numeric):,} numeric columns have {count:,} terms up to "
            f"degree {degree}, and the limit is {MAX_TERMS:,}.\n"
            "Lower the degree, or list some columns in data.ignore."
        )

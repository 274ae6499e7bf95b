"""Read the arrays of a model in format 1, which had one fixed layout in place of terms.

Its addresses ran through: the missing-number flags; each numeric column's bins; each categorical
column's levels and then its missing flag; 2^bits for hashed levels, if any column was hashed;
2^bits for each text column; the LIBSVM indices.
"""

from dataclasses import dataclass, replace

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.chunks import Arrays
from proxflow.data.records import unpack
from proxflow.data.table import Schema, Strings
from proxflow.features.featurizer import AnyTerm, Featurizer
from proxflow.features.keys import KeySet
from proxflow.features.terms.bins import Bins
from proxflow.features.terms.category import Category
from proxflow.features.terms.hashed import Hashed, HashedColumn
from proxflow.features.terms.libsvm import DenseLibsvm, SparseLibsvm
from proxflow.features.terms.numbers import MissingFlags, Numbers
from proxflow.features.terms.polynomial import Polynomial
from proxflow.features.terms.words import Words
from proxflow.features.tokenizer import Tokenizer
from proxflow.model.linear import Linear, RowNorm, Weights


@dataclass(frozen=True)
class _Numbers:
    fill: Floats
    flagged: Ints
    edges: Floats | None
    """(columns, bins - 1), padded with infinity. Bins took the place of the linear terms."""
    degree: int


@dataclass(frozen=True)
class _Categories:
    levels: Strings | None
    """None where the column was hashed."""
    salt: int


@dataclass(frozen=True)
class _Featurizer:
    """A dropped first level has no weight, so `drop_first` is not needed."""

    numbers: _Numbers
    categories: tuple[_Categories, ...]
    hash_bits: int
    texts: int
    ngrams: int
    binary: bool
    libsvm_width: int
    promoted: Ints


@dataclass(frozen=True)
class _Linear:
    featurizer: _Featurizer
    intercept: Floats
    dense: Weights
    sparse: Weights
    row_norm: RowNorm | None


def migrate(arrays: Arrays, schema: Schema) -> Linear:
    """Raises ValueError if the arrays do not agree with each other or with the schema."""
    old = unpack(_Linear, arrays)
    layout = old.featurizer
    if layout.texts != len(schema.text) or layout.hash_bits > 26 or layout.numbers.degree > 10:
        raise ValueError("A setting is out of range.")
    featurizer, addresses, text_shift = _translate(layout, old.sparse.places)
    row_norm = old.row_norm
    if row_norm:
        row_norm = replace(row_norm, addresses=row_norm.addresses + text_shift)
    sparse = Weights(addresses, old.sparse.values)
    if not Linear(featurizer, old.intercept, old.dense, sparse, row_norm, ()).is_sound(schema):
        raise ValueError("An index is out of range.")
    features = np.append(old.dense.places, featurizer.dense + addresses)
    weights = np.vstack([old.dense.values, sparse.values])
    return Linear.of(featurizer, old.intercept, features, weights, row_norm)


def _translate(old: _Featurizer, addresses: Ints) -> tuple[Featurizer, Ints, int]:
    """The same features as terms, the new `addresses`, and how far the text blocks have moved."""
    terms = _numeric_terms(old.numbers)
    hashed, is_hashed_flag = [], [False] * Featurizer.of(terms).address_space
    for j, column in enumerate(old.categories):
        if column.levels is None:
            hashed.append(HashedColumn(j, column.salt))
            is_hashed_flag.append(True)
        else:
            terms.append(Category(j, column.levels))
            is_hashed_flag += [False] * len(column.levels.offsets)
    listed = len(is_hashed_flag)
    first_word = listed + (bool(hashed) << old.hash_bits)

    is_key = (listed <= addresses) & (addresses < first_word)
    keys = np.sort(addresses[is_key] - listed).astype(np.int32)
    if hashed:
        terms.append(Hashed(tuple(hashed), KeySet(old.hash_bits, keys), np.zeros_like(keys)))
    tokenizer = Tokenizer(old.ngrams, any_script=False)
    terms += [Words(j, tokenizer, old.hash_bits, old.binary) for j in range(old.texts)]
    terms += [DenseLibsvm(old.promoted), SparseLibsvm(old.libsvm_width, old.promoted)]

    moved = addresses.astype(np.int64)
    # The hashed columns' missing flags now follow all the listed levels.
    is_listed = (addresses >= 0) & (addresses < listed)
    moved[is_listed] = np.argsort(np.argsort(is_hashed_flag, kind="stable"))[addresses[is_listed]]
    moved[is_key] = listed + keys.searchsorted(addresses[is_key] - listed)
    text_shift = listed + len(keys) - first_word
    moved[addresses >= first_word] += text_shift
    return Featurizer.of(terms), moved, text_shift


def _numeric_terms(old: _Numbers) -> list[AnyTerm]:
    numbers = Numbers(np.arange(len(old.fill)), old.fill)
    linear: AnyTerm = numbers
    if old.edges is not None:
        linear = Bins.of(numbers.columns, [edges[np.isfinite(edges)] for edges in old.edges])
    return [MissingFlags(old.flagged), linear, Polynomial(numbers, old.degree)]

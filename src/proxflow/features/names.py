"""The names of features, as result files show them."""

from itertools import pairwise

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.design import Design
from proxflow.data.executor import Executor
from proxflow.data.table import Schema, Table
from proxflow.features.featurizer import Featurizer
from proxflow.features.polynomial import term_name, terms
from proxflow.features.unhash import hashed_names


def feature_names(
    featurizer: Featurizer, design: Design, table: Table, wanted: Ints, executor: Executor
) -> list[str]:
    """`age`, `age^2`, `age (missing)`, `age=[30, 40)`, `city=Paris`, `body:awesome`, or an index.

    A hashed column that several words or levels share is named after the most frequent.
    """
    wanted = np.asarray(wanted, np.int64)
    is_dense = wanted < design.dense
    addresses = design.addresses[wanted[~is_dense] - design.dense]
    dense = _dense_names(featurizer, table.schema, wanted[is_dense])
    sparse = _sparse_names(featurizer, table, np.sort(addresses), executor)
    in_order = map(sparse.__getitem__, addresses.tolist())
    return [dense[j] if j < design.dense else next(in_order) for j in wanted.tolist()]


def _dense_names(featurizer: Featurizer, schema: Schema, wanted: Ints) -> dict[int, str]:
    numbers = featurizer.numbers
    factors = list(terms(len(schema.numeric), numbers.lowest_degree, numbers.degree))
    return {
        j: term_name(factors[j], schema.numeric)
        if j < len(factors)
        else str(featurizer.promoted[j - len(factors)])
        for j in wanted.tolist()
    }


def _sparse_names(
    featurizer: Featurizer, table: Table, addresses: Ints, executor: Executor
) -> dict[int, str]:
    layout = featurizer.layout
    names = dict(enumerate(_listed_names(featurizer, table.schema)))
    hashed = addresses >= layout.hashed_start
    for block in layout.of_kind("libsvm"):
        names |= {a: str(a - block.start) for a in addresses[block.holds(addresses)].tolist()}
        hashed &= ~block.holds(addresses)
    if hashed.any():
        names |= hashed_names(featurizer, table, addresses[hashed], executor)
    return names


def _listed_names(featurizer: Featurizer, schema: Schema) -> list[str]:
    """Of every address before the hashed ones."""
    numbers = featurizer.numbers
    names = [f"{schema.numeric[j]} (missing)" for j in numbers.flagged]
    if numbers.edges is not None:
        for column, edges in zip(schema.numeric, numbers.edges, strict=True):
            ends = ["-inf", *_tell_apart(edges[np.isfinite(edges)]), "inf"]
            names += [f"{column}=[{low}, {high})" for low, high in pairwise(ends)]
    for column, known in zip(schema.categorical, featurizer.categories, strict=True):
        levels = [] if known.levels is None else known.levels.to_list()
        names += [*(f"{column}={level}" for level in levels), f"{column} (missing)"]
    return names


def _tell_apart(edges: Floats) -> list[str]:
    """Rounded for reading where that keeps them distinct."""
    short = [f"{edge:.8g}" for edge in edges]
    return short if len(set(short)) == len(short) else list(map(repr, edges.tolist()))

"""Which input column, and which default group, each feature belongs to."""

from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Ints, Mask
from proxflow.data.table import Schema
from proxflow.features.featurizer import Featurizer
from proxflow.features.polynomial import terms


@dataclass(frozen=True)
class Origins:
    """As in `Design`."""

    inputs: tuple[str, ...]
    source: Ints
    group: Ints
    is_missing_flag: Mask


def origins(featurizer: Featurizer, schema: Schema, addresses: Ints, hashed_from: Ints) -> Origins:
    """`hashed_from` is the first categorical column to reach each address by hashing."""
    numbers, layout = featurizer.numbers, featurizer.layout
    named = schema.numeric + schema.categorical + schema.text
    first_level, first_text = len(schema.numeric), len(named) - len(schema.text)

    listed = np.concatenate(
        [
            numbers.flagged,
            np.repeat(np.arange(first_level), numbers.bins),
            np.repeat(np.arange(first_level, first_text), np.diff(layout.dummy_starts)),
        ]
    )
    sparse = first_level + hashed_from
    is_listed = addresses < len(listed)
    sparse[is_listed] = listed[addresses[is_listed]]
    for k, block in enumerate(layout.of_kind("text")):
        sparse[block.holds(addresses)] = first_text + k
    indices = featurizer.promoted
    for block in layout.of_kind("libsvm"):
        inside = block.holds(addresses)
        indices = np.sort(np.append(indices, addresses[inside] - block.start))
        sparse[inside] = len(named) + indices.searchsorted(addresses[inside] - block.start)

    products = terms(first_level, numbers.lowest_degree, numbers.degree)
    source = np.concatenate(
        [
            np.array([term[0] if term[0] == term[-1] else -1 for term in products], np.int64),
            len(named) + indices.searchsorted(featurizer.promoted),
            sparse,
        ]
    )
    flags = np.append(np.zeros(featurizer.dense, np.bool_), addresses < len(numbers.flagged))
    inputs = named + tuple(map(str, indices.tolist()))
    return Origins(inputs, source.astype(np.int32), _groups(source, first_text), flags)


def _groups(source: Ints, grouped_inputs: int) -> Ints:
    """One group for each of the first inputs, and one apiece for the features of the others."""
    alone = (source < 0) | (source >= grouped_inputs)
    occurring, shared = np.unique(source[~alone], return_inverse=True)
    group = np.empty(len(source), np.int32)
    group[~alone] = shared
    group[alone] = len(occurring) + np.arange(np.count_nonzero(alone))
    return group

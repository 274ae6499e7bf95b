"""Which input column, default group and chain of bins each feature belongs to."""

from dataclasses import dataclass, replace

import numpy as np

from proxflow.arrays import Ints, Mask
from proxflow.data.table import Schema
from proxflow.features.featurizer import Featurizer


@dataclass(frozen=True)
class Traced:
    """As in `Design`."""

    inputs: tuple[str, ...]
    source: Ints
    group: Ints
    is_missing_flag: Mask
    chain: Ints
    position: Ints


def trace(featurizer: Featurizer, schema: Schema, addresses: Ints) -> Traced:
    """Of the dense features and then `addresses`."""
    features = featurizer.numbers_of(addresses)
    named = schema.numeric + schema.categorical + schema.text
    source, position, label = (np.full(len(features), -1, np.int32) for _ in range(3))
    is_missing_flag = np.zeros(len(features), np.bool_)
    for t, share in enumerate(featurizer.shares(features)):
        origins = share.term.origins(share.places, schema)
        source[share.where] = origins.source
        if origins.grouped_by != "feature":
            by_source = origins.grouped_by == "source"
            label[share.where] = origins.source if by_source else len(named) + t
        if origins.is_missing_flag:
            is_missing_flag[share.where] = True
        if origins.position is not None:
            position[share.where] = origins.position

    # Of the matrix's columns, only those that occur are inputs.
    is_index = source >= len(named)
    indices, ranks = np.unique(source[is_index] - len(named), return_inverse=True)
    source[is_index] = len(named) + ranks
    return Traced(
        inputs=named + tuple(schema.matrix_names(indices)),
        source=source,
        group=_groups(label),
        is_missing_flag=is_missing_flag,
        chain=np.where(position >= 0, source, -1),
        position=position,
    )


def narrowed_schema(schema: Schema, featurizer: Featurizer, features: Ints) -> Schema:
    """With a panel of only the variants or genes that these features are."""
    if schema.panel is None:
        return schema
    sources = [np.empty(0, np.int64)]
    for share in featurizer.shares(features):
        sources.append(np.ravel(share.term.origins(share.places, schema).source))
    named = len(schema.numeric) + len(schema.categorical) + len(schema.text)
    numbers = np.unique(np.concatenate(sources)) - named
    return replace(schema, panel=schema.panel.only(numbers[numbers >= 0]))


def _groups(label: Ints) -> Ints:
    """One group for each label, and one apiece for the features that have none."""
    is_used = np.zeros(label.max(initial=-1) + 2, np.bool_)
    is_used[label] = True
    is_used[-1] = False
    group = (np.cumsum(is_used, dtype=np.int32) - 1).take(label)
    alone = np.flatnonzero(label < 0)
    group[alone] = np.count_nonzero(is_used) + np.arange(len(alone))
    return group

"""Which input column, default group and chain of bins each feature belongs to."""

from dataclasses import dataclass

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
    source, position, label = np.full((3, len(features)), -1)
    is_missing_flag = np.zeros(len(features), np.bool_)
    for t, share in enumerate(featurizer.shares(features)):
        origins = share.term.origins(share.places, schema)
        source[share.where], position[share.where] = origins.source, origins.position
        is_missing_flag[share.where] = origins.is_missing_flag
        labels = {"source": origins.source, "term": len(named) + t, "feature": -1}
        label[share.where] = labels[origins.grouped_by]

    # Of the LIBSVM indices, only those that occur are inputs.
    is_index = source >= len(named)
    indices, ranks = np.unique(source[is_index] - len(named), return_inverse=True)
    source[is_index] = len(named) + ranks
    return Traced(
        inputs=named + tuple(map(str, indices.tolist())),
        source=source.astype(np.int32),
        group=_groups(label),
        is_missing_flag=is_missing_flag,
        chain=np.where(position >= 0, source, -1).astype(np.int32),
        position=position.astype(np.int32),
    )


def _groups(label: Ints) -> Ints:
    """One group for each label, and one apiece for the features that have none."""
    alone = label < 0
    is_used = np.bincount(label[~alone]) > 0
    group = np.empty(len(label), np.int32)
    group[~alone] = np.cumsum(is_used)[label[~alone]] - 1
    group[alone] = np.count_nonzero(is_used) + np.arange(np.count_nonzero(alone))
    return group

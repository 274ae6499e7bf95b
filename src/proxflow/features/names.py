"""The names of features, as result files show them."""

from collections.abc import Callable

import numpy as np

from proxflow.arrays import Ints
from proxflow.data.design import Design
from proxflow.data.executor import Executor
from proxflow.data.table import Table
from proxflow.features.featurizer import Featurizer
from proxflow.features.unhash import Naming


def feature_names(
    featurizer: Featurizer, design: Design, table: Table, wanted: Ints, executor: Executor
) -> list[str]:
    """Of the design's `wanted` features: `age^2`, `age=[30, 40)`, `geo=FR*ad=shoes`, `body:good`.

    A hashed feature that several words or levels share is named after the most frequent.
    """
    distinct, inverse = np.unique(np.asarray(wanted, np.int64), return_inverse=True)
    names, naming = np.empty(len(distinct), object), Naming(table, executor)
    for share in featurizer.shares(featurizer.numbers_of(design.addresses)[distinct]):
        names[share.where] = share.term.names(share.places, naming)
    return list(names[inverse])


def remembering(find: Callable[[Ints], list[str]]) -> Callable[[Ints], list[str]]:
    """`find`, which is asked for no feature twice, since naming hashed ones takes a pass."""
    known: dict[int, str] = {}

    def names(wanted: Ints) -> list[str]:
        if new := [feature for feature in wanted.tolist() if feature not in known]:
            known.update(zip(new, find(np.array(new)), strict=True))
        return [known[feature] for feature in wanted.tolist()]

    return names

"""The names of features, as result files show them."""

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

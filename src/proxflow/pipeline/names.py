"""The names of features. Finding the words behind hashed columns reads all the text again."""

import json
from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Array, Ints
from proxflow.data.design import Design
from proxflow.data.store import load_record, save_record
from proxflow.data.table import Table
from proxflow.errors import DamagedStoreError
from proxflow.features import Featurizer, feature_names
from proxflow.pipeline.work import Work

_MOST_STORED = 1 << 18


@dataclass(frozen=True)
class AllNames:
    json: Array
    """The bytes of a list, by feature."""


def names_of(
    work: Work, featurizer: Featurizer, design: Design, table: Table, wanted: Ints
) -> list[str]:
    """Experiments that share their features name all of them once, if they are not too many."""
    job = work.job.inputs["featurize"]
    shared = len(work.plan.served_by(job)) > 1
    if not (table.schema.text and shared and design.features <= _MOST_STORED):
        return feature_names(featurizer, design, table, wanted, work.executor)
    folder = work.use(f"names/{job.key}")
    try:
        names = json.loads(load_record(folder, "names", AllNames).json.tobytes())
    except DamagedStoreError:
        names = feature_names(featurizer, design, table, np.arange(design.features), work.executor)
        save_record(folder, "names", AllNames(np.frombuffer(json.dumps(names).encode(), np.uint8)))
    return [names[feature] for feature in wanted.tolist()]

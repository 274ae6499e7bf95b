"""Classes as the config names them, and the weight that each has in each fit."""

from collections.abc import Sequence

import numpy as np

from proxflow.arrays import Floats
from proxflow.config import ModelConfig
from proxflow.data.design import Design, PartTotals
from proxflow.data.table import Labels
from proxflow.errors import ConfigError, ProxflowError

_MOST_LISTED = 12


def class_weights(design: Design, by_part: PartTotals, model: ModelConfig) -> Floats | None:
    """(classes, fits), or None where all weigh the same."""
    labels, folds = design.labels, design.folds
    assert labels is not None and by_part.class_weight is not None
    totals = by_part.class_weight.T @ folds.trains
    for absent, fit in np.argwhere(totals <= 0)[:1]:
        where = "" if fit == folds.full else f" in {folds.name_of(fit)}"
        raise ProxflowError(
            f"The class {labels.names[absent]!r} has no training rows{where}. Add rows of it, "
            "merge it with another class or drop it, or choose other folds."
        )
    if model.class_weight == "none":
        return None
    if model.class_weight == "balanced":
        return np.asarray(totals.mean(axis=0) / totals)
    weights = np.ones_like(totals)
    for name, weight in model.class_weight.items():
        weights[class_index(labels, name, "model.class_weight")] = weight
    return weights


def class_index(labels: Labels, name: str, key: str) -> int:
    """Numbers match by value, so `1` finds `+1`; letter case counts only where it must."""
    if name in labels.names:
        return labels.names.index(name)
    try:
        return (labels.values or ()).index(float(name))
    except ValueError:
        alike = [at for at, known in enumerate(labels.names) if known.lower() == name.lower()]
    if len(alike) != 1:
        raise ConfigError(key, f"{name!r} is not one of the classes: {listed(labels.names)}.")
    return alike[0]


def listed(names: Sequence[str]) -> str:
    more = ", ..." if len(names) > _MOST_LISTED else ""
    return ", ".join(map(repr, names[:_MOST_LISTED])) + more

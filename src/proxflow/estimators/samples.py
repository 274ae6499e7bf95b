"""What `fit` is given: checked, and brought to the form that ingest reads."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import unique_labels

from proxflow.arrays import Array, Floats
from proxflow.config import DataConfig
from proxflow.data.table import Labels, Table
from proxflow.errors import ProxflowError
from proxflow.estimators.workspace import Workspace
from proxflow.ingest import Partition, ingest_frame, ingest_partitions
from proxflow.ingest.anndata.memory import is_anndata
from proxflow.ingest.frames import as_table
from proxflow.ingest.limits import MAX_CLASSES
from proxflow.suggestions import did_you_mean

ROLES = {"sample_weight": "weight", "groups": "group", "offset": "offset", "exposure": "exposure"}
"""The key under `data` for each argument of `fit`."""


@dataclass(frozen=True)
class Samples:
    X: Any
    y: Any
    beside: Mapping[str, Any]
    """By the names in `ROLES`: a value for each row, or the name of a column of `X`."""
    classes: Array | None
    """Sorted; None for a regression."""
    prunes: bool = False
    """Whether a frame's numbers may be taken for ids or codes, as those of a file may."""

    @property
    def named_columns(self) -> dict[str, str]:
        return {f"data.{ROLES[k]}": v for k, v in self.beside.items() if isinstance(v, str)}

    @property
    def vectors(self) -> dict[str, Any]:
        return {name: values for name, values in self.beside.items() if not isinstance(values, str)}


def is_lazy(data: Any) -> bool:
    """Whether it is a Dask array or frame. Asking Dask would mean importing it."""
    return hasattr(data, "to_delayed")


def check_features(X: Any) -> Any:
    """Frames keep their columns' types; anything else becomes a NumPy or CSR matrix."""
    X = as_table(X)
    if is_lazy(X) or hasattr(X, "columns"):
        return X
    # Rows of mixed values would otherwise all turn into text.
    mixed = isinstance(X, list | tuple) and np.asarray(X[:1]).dtype.kind in "OU"
    return check_array(
        X, accept_sparse="csr", dtype=object if mixed else None, ensure_all_finite=False
    )


def check_samples(X: Any, y: Any, classifying: bool, **beside: Any) -> Samples:
    if y is None:
        raise ProxflowError("Fitting requires y to be passed, but the target y is None.")
    if is_anndata(X) and isinstance(y, str):
        if y not in X.obs:
            raise ProxflowError(f"y: obs has no column {y!r}.{did_you_mean(y, list(X.obs))}")
        y = X.obs[y]
    given = {name: values for name, values in beside.items() if values is not None}
    if not (is_lazy(X) and is_lazy(y)):
        y = y if getattr(y, "ndim", None) == 1 else column_or_1d(as_table(y), warn=True)
    elif y.ndim != 1:
        raise ProxflowError(f"y must have one dimension, and has {y.ndim}.")
    weight = given.get("sample_weight", "")
    if not (isinstance(weight, str) or is_lazy(weight) or np.any(np.asarray(weight))):
        raise ProxflowError("sample_weight is zero in every row.")
    return Samples(X, y, given, _classes(y) if classifying else None)


def ingest_samples(samples: Samples, data: DataConfig, workspace: Workspace) -> Table:
    build, sink, executor = partial(_partition, samples.classes), workspace.sink, workspace.executor
    if is_lazy(samples.X):
        from proxflow.cluster.collections import partition_loaders

        vectors = {"y": samples.y, **samples.vectors}
        loaders = partition_loaders(samples.X, vectors, build, workspace.client)
        table = ingest_partitions(loaders, data, sink, executor, prunes=samples.prunes)
    else:
        part = build(samples.X, samples.y, **samples.vectors)
        beside = {"sample_weight": part.sample_weight, "groups": part.groups, "offset": part.offset}
        table = ingest_frame(part.X, part.y, data, sink, executor, prunes=samples.prunes, **beside)
    if table.rows_dropped:
        raise ProxflowError("data.missing holds a value of y. Replace it in X with NaN instead.")
    if samples.classes is None:
        return table
    codes = tuple(map(float, range(len(samples.classes))))
    return replace(table, labels=Labels(class_names(samples.classes), codes))


def class_names(classes: Array) -> tuple[str, ...]:
    """As a file would spell them."""
    whole = classes.dtype.kind == "f" and np.abs(classes).max() < 2**63
    return tuple(map(str, classes.astype(np.int64) if whole else classes))


def total_offset(offset: Any, exposure: Any) -> Any:
    """offset + log(exposure), or None."""
    if exposure is None:
        return offset
    exposure = _numbers(exposure, "exposure")
    if not (exposure > 0).all():
        raise ProxflowError(f"exposure must be above 0, and holds {exposure.min():g}.")
    return np.log(exposure) + (0.0 if offset is None else _numbers(offset, "offset"))


def _partition(
    classes: Array | None,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
    exposure: Any = None,
) -> Partition:
    """Classes go in as their indices, so that no label is mistaken for a missing value."""
    target = _numbers(y, "y") if classes is None else classes.searchsorted(np.asarray(y))
    return Partition(X, target, sample_weight, groups, total_offset(offset, exposure))


def _numbers(values: Any, name: str) -> Floats:
    checks = {"ensure_2d": False, "ensure_min_samples": 0, "input_name": name}
    return np.asarray(check_array(values, dtype=np.float64, **checks))


def _classes(y: Any) -> Array:
    if is_lazy(y):
        from proxflow.cluster.collections import distinct_values

        y = distinct_values(y)
    try:
        classes = np.unique(np.asarray(y))
        with warnings.catch_warnings(action="ignore"):  # that so many classes suggest numbers
            unique_labels(classes)  # Refuses a continuous target, in scikit-learn's words.
    except TypeError:
        raise ProxflowError("y has missing labels, or labels of mixed types.") from None
    if len(classes) > MAX_CLASSES:
        raise ProxflowError(f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}.")
    return classes

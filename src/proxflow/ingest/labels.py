"""The target column, and the list of its distinct values."""

import numpy as np
import pyarrow as pa

from proxflow.arrays import Floats, Ints, Mask
from proxflow.data.table import Coded, Labels
from proxflow.errors import ProxflowError
from proxflow.ingest.columns import Columns
from proxflow.ingest.levels import Levels, is_number, is_one_of, spell
from proxflow.ingest.limits import MAX_CLASSES
from proxflow.ingest.numbers import NO_LABEL
from proxflow.ingest.profile import Profile, number_profile

SeenLabels = dict[float | str, str]
"""Value -> first spelling. It stops growing once it holds more than there can be classes."""


def read_target(
    columns: Columns, name: str, numeric: bool
) -> tuple[Floats | Coded, SeenLabels, Mask]:
    """The target of the rows that have one, its distinct values, and which rows those are."""
    if numeric:
        return _numeric_target(columns, name)
    levels = columns.levels(name)
    if name in columns.unsettled:
        columns.profiles[name] = number_profile(levels, columns.cells.decimal)
    levels = levels.without(is_one_of(levels.names, NO_LABEL))
    labelled = levels.codes >= 0
    names = levels.names[: MAX_CLASSES + 1].to_pylist()
    return Levels(levels.codes[labelled], levels.names).coded(), {n: n for n in names}, labelled


def merge_labels(seen: SeenLabels, more: SeenLabels) -> SeenLabels:
    return seen if len(seen) > MAX_CLASSES else more | seen


def sorted_labels(seen: SeenLabels, name: str, numeric: bool) -> Labels | None:
    if len(seen) > MAX_CLASSES:
        if numeric:
            return None
        raise ProxflowError(
            f"The target {name!r} is not numeric and has more than {MAX_CLASSES:,} distinct "
            "values, which is the limit on classes. Check data.target, or merge the rare classes."
        )
    keys = sorted(seen)
    return Labels(tuple(seen[key] for key in keys), tuple(map(float, keys)) if numeric else None)


def _numeric_target(columns: Columns, name: str) -> tuple[Floats, SeenLabels, Mask]:
    column = columns.cells.table.column(name)
    levels = None if is_number(column.type) else columns.levels(name)
    values = columns.spelled_numbers(name, levels) if levels else columns.numbers(name)
    labelled = ~np.isnan(values) & ~np.isin(values, columns.sentinels)
    columns.require(name, ~(np.isinf(values) & labelled), "the target is infinite. Mend the row.")
    if not levels and name in columns.unsettled:
        columns.profiles[name] = Profile(present=int(labelled.sum()), numbers=int(labelled.sum()))
    target = values[labelled]
    distinct, firsts = _first_of_each(target)
    distinct, firsts = distinct[: MAX_CLASSES + 1], firsts[: MAX_CLASSES + 1]
    rows = np.flatnonzero(labelled)[firsts]
    spelled = levels.names.take(levels.codes[rows]) if levels else spell(pa.array(distinct))
    return target, dict(zip(distinct.tolist(), spelled.to_pylist(), strict=True)), labelled


def _first_of_each(values: Floats) -> tuple[Floats, Ints]:
    """A continuous target shows itself in its first rows, which saves sorting the rest."""
    head = np.unique(values[: 4 * MAX_CLASSES], return_index=True)
    if len(head[0]) > MAX_CLASSES or np.isin(values, head[0]).all():
        return head
    return np.unique(values, return_index=True)

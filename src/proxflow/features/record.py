"""What the records of a saved model have in common."""

from dataclasses import fields
from typing import Any

import numpy as np

from proxflow.arrays import Array
from proxflow.data.table import Strings


class Record:
    """For dataclasses that cache lookup tables, which are quicker to rebuild than to send."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def are_indices(array: Array, stop: int) -> bool:
    is_list = array.ndim == 1 and array.dtype in (np.int32, np.int64)
    return is_list and bool(((array >= 0) & (array < stop)).all())


def are_rising_indices(array: Array, stop: int) -> bool:
    return are_indices(array, stop) and bool((np.diff(array) > 0).all())


def are_offsets(array: Array, end: int) -> bool:
    """Whether they cut 0 to `end` into spans."""
    in_order = array.dtype == np.int64 and are_indices(array, end + 1) and all(np.diff(array) >= 0)
    return in_order and array[:1].tolist() == [0] and array[-1].item() == end


def are_strings(strings: Strings) -> bool:
    data = strings.data
    return data.dtype == np.uint8 and data.ndim == 1 and are_offsets(strings.offsets, len(data))


def are_finite(array: Array, *shape: int) -> bool:
    return array.shape == shape and array.dtype == np.float64 and bool(np.isfinite(array).all())

"""How named arrays become the typed arrays of one Zarr v3 group.

Arrays whose names differ only in a position, such as `categorical.0.codes` and
`categorical.1.codes`, are the members of one Zarr array, `categorical.codes`. So the number of
files does not grow with the columns. Members with an entry for each row are stacked along a new
first axis. Others follow each other in one dimension, and the attribute `offsets` says where.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from proxflow.arrays import Array
from proxflow.data.chunks import Arrays

ROW = "row"
"""The dimension that the arrays of a chunk share."""


@dataclass(frozen=True)
class ZarrArray:
    """One uncompressed chunk, little-endian and in C order, followed by its CRC32C."""

    name: str
    dtype: str
    members: Mapping[str, tuple[int, ...]]
    """The shape of each, in the order of their bytes."""
    stacked: bool

    @property
    def shape(self) -> tuple[int, ...]:
        first, *others = self.members.values()
        if self.stacked:
            return (len(self.members), *first)
        return (self._offsets()[-1],) if others else tuple(first)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.stored_dtype.itemsize

    @property
    def stored_dtype(self) -> np.dtype[Any]:
        return np.dtype(self.dtype).newbyteorder("<")

    @property
    def chunk_key(self) -> str:
        return f"{self.name}/c{'.0' * len(self.shape)}"

    def views(self, body: Array) -> dict[str, Array]:
        """The members, within the chunk's bytes."""
        values, views, start = body.view(self.stored_dtype), {}, 0
        for name, shape in self.members.items():
            stop = start + math.prod(shape)
            views[name], start = values[start:stop].reshape(shape), stop
        return views

    def metadata(self, rows: int | None) -> dict[str, Any]:
        shape, ragged = self.shape, not self.stacked and len(self.members) > 1
        dimensions = [f"{self.name}_{axis}" for axis in range(len(shape))]
        own = range(1 if self.stacked or ragged else 0, len(shape))
        if along_rows := [axis for axis in own if shape[axis] == rows]:
            dimensions[along_rows[-1]] = ROW
        grid = {"chunk_shape": [max(length, 1) for length in shape]}
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": shape,
            "data_type": self.dtype,
            "dimension_names": dimensions,
            "chunk_grid": {"name": "regular", "configuration": grid},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "codecs": [
                {"name": "bytes", "configuration": {"endian": "little"}},
                {"name": "crc32c"},
            ],
            "fill_value": np.zeros((), self.dtype).item(),
            "attributes": {"offsets": self._offsets()} if ragged else {},
        }

    def _offsets(self) -> list[int]:
        return [0, *accumulate(map(math.prod, self.members.values()))]


def lay_out(arrays: Arrays, rows: int | None) -> list[ZarrArray]:
    """`rows` is None for a group that is no chunk of rows."""
    families: dict[str, dict[object, dict[str, tuple[int, ...]]]] = {}
    for name, array in arrays.items():
        family = ".".join(part for part in name.split(".") if not part.isdigit()) or "values"
        families.setdefault(family, {}).setdefault(array.dtype, {})[name] = array.shape
    laid_out = []
    for family, kinds in families.items():
        for number, members in enumerate(kinds.values()):
            name = f"{family}-{number}" if number else family
            first, shape = next(iter(members.items()))
            alike = len(set(members.values())) == 1 and (not shape or rows in shape)
            stacked = alike and list(members) != [family]
            laid_out.append(ZarrArray(name, arrays[first].dtype.name, members, stacked))
    return laid_out

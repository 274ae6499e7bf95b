"""Sets of strings, worked on by Arrow without a copy and without the GIL."""

import pyarrow as pa
import pyarrow.compute as pc

from proxflow.arrays import Ints
from proxflow.data.table import Strings
from proxflow.ingest.levels import from_strings, to_strings


def take(strings: Strings, indices: Ints) -> Strings:
    return to_strings(from_strings(strings).take(indices))


def index_in(strings: Strings, known: Strings) -> Ints:
    """The index of each string in `known`, or -1."""
    found = pc.index_in(from_strings(strings), value_set=from_strings(known))
    indices: Ints = found.fill_null(-1).to_numpy()
    return indices


def union(first: Strings, second: Strings) -> Strings:
    return to_strings(pa.concat_arrays([from_strings(first), from_strings(second)]).unique())

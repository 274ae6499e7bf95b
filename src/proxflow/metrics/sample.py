"""A bounded random sample of a stream of rows."""

import numpy as np

from proxflow.arrays import Floats, Ints


class Sample:
    """Rows drawn without replacement, in proportion to their weight.

    Each row gets an exponential key whose rate is its weight, and the smallest keys stay
    (Efraimidis and Spirakis), so samples of separate rows join into a sample of them all.
    """

    def __init__(self, size: int, columns: int) -> None:
        self.size = size
        self._keys: list[Floats] = [np.empty(0)]
        self._values: list[Floats] = [np.empty((0, columns))]
        self._cutoff = np.inf

    def add(self, values: Floats, rows: Ints, keys: Floats) -> None:
        """Offer `values[rows]`. `keys` come from `draw_keys`, one for each row of `values`."""
        rows = rows[keys[rows] < self._cutoff]
        self._keys.append(keys[rows])
        self._values.append(values[rows])
        if sum(map(len, self._keys)) > 2 * self.size:
            self._trim()

    def joined(self, other: "Sample") -> "Sample":
        both = Sample(self.size, self._values[0].shape[1])
        both._keys, both._values = self._keys + other._keys, self._values + other._values
        both._trim()
        return both

    def values(self) -> Floats:
        """(at most `size`, columns)"""
        self._trim()
        return np.concatenate(self._values)

    def _trim(self) -> None:
        keys = np.concatenate(self._keys)
        if len(keys) > self.size:
            self._cutoff = np.partition(keys, self.size)[self.size]
            kept = [part < self._cutoff for part in self._keys]
            self._values = [np.concatenate([v[k] for v, k in zip(self._values, kept, strict=True)])]
            self._keys = [keys[keys < self._cutoff]]


def draw_keys(weight: Floats, random: np.random.Generator) -> Floats:
    """A row of weight 0 gets an infinite key, and so is never drawn."""
    with np.errstate(divide="ignore"):
        return random.standard_exponential(len(weight)) / weight

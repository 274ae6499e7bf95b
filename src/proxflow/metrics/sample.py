"""A bounded random sample of a stream of rows."""

from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Lots:
    """Each row's weight, and an exponential key whose rate is that weight."""

    weights: Floats
    keys: Floats

    @classmethod
    def drawn(cls, weights: Floats, random: np.random.Generator) -> "Lots":
        """A row of weight 0 gets an infinite key, and so is never in a sample."""
        with np.errstate(divide="ignore"):
            return cls(weights, random.standard_exponential(len(weights)) / weights)

    def __getitem__(self, rows: Ints | Mask) -> "Lots":
        return Lots(self.weights[rows], self.keys[rows])


class Sample:
    """Rows drawn without replacement, in proportion to their weight.

    The smallest keys stay (Efraimidis and Spirakis), so samples of separate rows join into a
    sample of them all.
    """

    def __init__(self, size: int, columns: int) -> None:
        self.size = size
        self._lots = [Lots(np.empty(0), np.empty(0))]
        self._values: list[Floats] = [np.empty((0, columns))]
        self._cutoff = np.inf

    def add(self, values: Floats, rows: Ints, lots: Lots) -> None:
        """Offer `values[rows]`. There is a lot for each row of `values`."""
        rows = rows[lots.keys[rows] < self._cutoff]
        self._lots.append(lots[rows])
        self._values.append(values[rows])
        if sum(map(len, self._values)) > 2 * self.size:
            self._trim()

    def joined(self, other: "Sample") -> "Sample":
        both = Sample(self.size, self._values[0].shape[1])
        both._lots, both._values = self._lots + other._lots, self._values + other._values
        both._trim()
        return both

    def values(self) -> Floats:
        """(at most `size`, columns)"""
        self._trim()
        return np.concatenate(self._values)

    def weights(self) -> Floats:
        self._trim()
        return np.concatenate([lots.weights for lots in self._lots])

    def _trim(self) -> None:
        keys = np.concatenate([lots.keys for lots in self._lots])
        if len(keys) > self.size:
            self._cutoff = np.partition(keys, self.size)[self.size]
            kept = [lots.keys < self._cutoff for lots in self._lots]
            weights = np.concatenate([lots.weights for lots in self._lots])
            self._values = [np.concatenate([v[k] for v, k in zip(self._values, kept, strict=True)])]
            self._lots = [Lots(weights, keys)[keys < self._cutoff]]

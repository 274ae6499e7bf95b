"""Metrics of the predicted class."""

from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats
from proxflow.metrics.scores import Scored
from proxflow.metrics.sums import Sums, ratio


@dataclass(frozen=True)
class ClassCounts:
    """The diagonal and the two margins of confusion matrices, each (..., classes)."""

    right: Floats
    actual: Floats
    predicted: Floats

    @property
    def precision(self) -> Floats:
        return ratio(self.right, self.predicted)

    @property
    def recall(self) -> Floats:
        return ratio(self.right, self.actual)

    @property
    def f1(self) -> Floats:
        return ratio(2 * self.right, self.actual + self.predicted)

    def macro(self, values: Floats) -> Floats:
        """The mean over classes that occur or are predicted; an undefined value counts as 0."""
        present = np.count_nonzero(self.actual + self.predicted, axis=-1)
        return ratio(np.nansum(values, axis=-1), present)


class DecisionSums(Sums):
    names = ("right", "actual", "predicted")

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.task.classes),)

    def terms(self, block: Scored, weight: Floats) -> dict[str, Floats]:
        if self.task.binary:
            return self._two_class_terms(block, weight)
        models, classes = block.margins.shape[1], len(self.task.classes)
        y = block.y.astype(np.intp)
        predicted = self.task.decide(block.margins)
        cells = (predicted + classes * np.arange(models)).ravel()

        def by_prediction(weights: Floats) -> Floats:
            sums = np.bincount(cells, weights.ravel(), models * classes)
            return np.asarray(sums, np.float64).reshape(models, classes)

        return {
            "right": by_prediction(weight[:, None] * (predicted == y[:, None])),
            "actual": np.bincount(y, weight, classes).astype(np.float64),
            "predicted": by_prediction(weight.repeat(models)),
        }

    def _two_class_terms(self, block: Scored, weight: Floats) -> dict[str, Floats]:
        by_class = weight * (block.y == np.arange(2)[:, None])
        positive = self.task.score(block.margins) > self.task.cut
        second = positive if self.task.positive else ~positive
        actual = by_class.sum(axis=1)
        as_second = by_class @ second.astype(np.float64)
        # Where every row is called the second class, rounding must leave nothing for the first.
        as_first = np.where(second.all(axis=0), 0.0, actual[:, None] - as_second).clip(min=0)
        return {
            "right": np.stack([as_first[0], as_second[1]], axis=1),
            "actual": actual,
            "predicted": np.stack([as_first.sum(axis=0), as_second.sum(axis=0)], axis=1),
        }

    def metrics(self) -> dict[str, Floats]:
        counts = ClassCounts(**self.sums)
        precision, recall, f1 = (
            (values[..., self.task.positive] if self.task.binary else counts.macro(values)).T
            for values in (counts.precision, counts.recall, counts.f1)
        )
        return {
            "accuracy": ratio(counts.right.sum(axis=-1), counts.actual.sum(axis=-1)).T,
            "precision": precision,
            "recall": recall,
            "f1": f1,
            "fdr": 1 - precision,
        }

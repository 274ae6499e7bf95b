"""How stored targets and weights become what a family takes."""

from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.design import FeatureRows
from proxflow.families.base import Family, Targets


@dataclass(frozen=True)
class Response:
    """A loss of the residual gets y - offset - centre, taken in float64, so that a huge mean
    costs no digits."""

    family: Family
    centre: float = 0.0
    positive: int = 1
    weighted_classes: int = 1
    """Strata in each part: one for each class where classes have weights."""
    mean_weight: float = 1.0

    def targets(self, rows: FeatureRows, run: slice) -> Targets:
        edges = np.minimum(np.maximum(rows.part_starts, run.start), run.stop)
        stratum = (np.arange(len(edges) - 1) * self.weighted_classes).repeat(edges[1:] - edges[:-1])
        if self.weighted_classes > 1 and rows.label is not None:
            stratum += rows.label[run]
        if rows.weight is None:
            return Targets(self._y(rows, run), np.full(len(stratum), 1 / self.mean_weight), stratum)
        weight = np.divide(rows.weight[run], self.mean_weight, dtype=float)
        return Targets(self._y(rows, run), weight, stratum)

    def offset(self, rows: FeatureRows, run: slice) -> Floats | None:
        """What is added to the margins."""
        return None if rows.offset is None or self.family.of_residual else rows.offset[run]

    def removed(self, rows: FeatureRows, run: slice) -> Floats | float:
        """What was taken from the target instead, and so is missing from the margins."""
        if rows.offset is None or not self.family.of_residual:
            return self.centre
        return self.centre + rows.offset[run].astype(np.float64)

    def observed(self, rows: FeatureRows) -> Floats | Ints:
        """The stored column that holds the target."""
        column = rows.y if self.family.kind == "regression" else rows.label
        assert column is not None
        return column

    def _y(self, rows: FeatureRows, run: slice) -> Floats:
        y = self.family.coded(self.observed(rows)[run], self.positive)
        return y - self.removed(rows, run) if self.family.of_residual else y

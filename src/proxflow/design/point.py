"""What one pass tells about the loss of a batch of models."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.batch import take_models


@dataclass(frozen=True)
class Point:
    """Vectors have an entry for each model, and matrices `outputs` columns for each."""

    theta: Floats
    loss: Floats
    gradient: Floats
    duals: Floats
    """The sums of `kernels.pointwise`, as weighted means. They describe the dual point."""
    noise: Floats
    """How far rounding may have moved `loss`."""
    rounding: Floats
    """How far it may have moved the gradient of a column whose root mean square is 1."""

    @property
    def outputs(self) -> int:
        return int(self.theta.shape[1]) // len(self.loss)

    def take(self, models: Ints) -> Self:
        outputs = self.outputs
        return type(self)(
            *(a[models] if a.ndim == 1 else take_models(a, models, outputs) for a in self._parts())
        )

    def unless(self, keep: Mask, other: Self) -> Self:
        """This point, but `other` for the models in `keep`."""
        if not keep.any():
            return self
        masks = {1: keep, 2: np.repeat(keep, self.outputs)}
        pairs = zip(other._parts(), self._parts(), strict=True)
        return type(self)(*(np.where(masks[ours.ndim], theirs, ours) for theirs, ours in pairs))

    def _parts(self) -> list[Floats]:
        return [getattr(self, field.name) for field in fields(self)]

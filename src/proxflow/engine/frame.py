"""A set of coefficient rows, and each fit's map between scaled and stored units on them.

Row 0 is the intercept and row 1 + j is feature j. A fit's margin is

    theta_0 + sum_j theta_j multiplier_j (x_j - mean_j)

so features are centred without touching them, and sparse ones stay sparse.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.engine.blocks import Selection
from proxflow.engine.shelf import Shelf
from proxflow.engine.training import Training
from proxflow.kernels.hessians import centre_halves
from proxflow.kernels.lanes import lane_array
from proxflow.kernels.steps import to_scaled_units, to_stored_units


@dataclass(frozen=True)
class Frame:
    """Matrices are (rows, fits)."""

    rows: Ints
    selection: Selection
    multiplier: Floats
    """0 where a fit can learn nothing: a constant column, or an intercept that is switched off."""
    mean: Floats
    """Less the rough centre that dense columns lose on reading."""
    variance: Floats
    """The mean square of x - mean."""
    counts: Ints
    """(rows,) stored values in each."""

    @property
    def has_sparse(self) -> bool:
        return len(self.selection.addresses) > 0

    def for_many_passes(self, bytes_per_thread: int) -> Self:
        return replace(self, selection=replace(self.selection, shelf=Shelf(bytes_per_thread)))

    def weights(self, theta: Floats, fit_of_lane: Ints, dtype: Any = None) -> Floats:
        """What multiplies the blocks of `selection`, padded for the kernels."""
        out = lane_array(len(theta), theta.shape[1], dtype or theta.dtype)
        shift = to_stored_units(theta, self.multiplier, self.mean, out, fit_of_lane)
        out[0, : len(shift)] -= shift
        return out

    def gradient(self, sums: Floats, fit_of_lane: Ints, total: Floats) -> Floats:
        """From X' R to the gradient of the mean loss. `total` is each fit's weight."""
        out = np.empty((len(sums), len(fit_of_lane)), sums.dtype)
        share = 1 / total[fit_of_lane]
        to_scaled_units(sums, self.multiplier, self.mean, out, fit_of_lane, sums[0], share)
        return out

    def centred(self, halves: Floats, fits: Ints, scale: Floats) -> Floats:
        """In place, halves over stored rows become matrices over these fits' centred rows."""
        size = halves.shape[-1]
        mean, scale = (np.array(matrix[:size].T[fits], float) for matrix in (self.mean, scale))
        centre_halves(halves, mean, scale)
        return halves


def make_frame(training: Training, rows: Ints) -> Frame:
    """`rows` ascend from 0."""
    design, scaling = training.design, training.scaling
    features = rows[1:] - 1
    dense, sparse = features[features < design.dense], features[features >= design.dense]
    sparse = sparse - design.dense
    mean, variance = scaling.mean[features], scaling.variance[features]
    centres = mean[: len(dense), -1].copy()
    if not training.intercept:
        mean, variance, centres = np.zeros_like(mean), variance + mean**2, np.zeros_like(centres)
    mean[: len(dense)] -= centres[:, None]
    ones = np.ones((1, design.folds.fits))
    return Frame(
        rows=rows,
        selection=Selection(dense, centres, design.addresses[sparse], design.address_space),
        multiplier=np.vstack(
            [ones * training.intercept, scaling.multiplier[features] * (variance > 0)]
        ),
        mean=np.vstack([0 * ones, mean]),
        variance=np.vstack([ones, variance]),
        counts=np.concatenate(
            [np.full(1 + len(dense), training.sweep.rows), design.counts[sparse]]
        ),
    )

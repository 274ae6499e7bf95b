"""The standardized view: some coordinates, and each fit's map from scaled to stored units on them.

A fit's margin is

    theta_0 + sum_j theta_j multiplier_j (x_j - origin_j - mean_j)

Only `origin` is ever subtracted from the data, as dense columns are read. The rest acts on the
coefficients, so folds cost no storage and sparse columns stay sparse.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.design.blocks import Features
from proxflow.design.cache import BlockCache
from proxflow.design.training import Training
from proxflow.kernels.hessians import centre_halves
from proxflow.kernels.lanes import lane_array
from proxflow.kernels.steps import mean_margins, to_scaled_units, to_stored_units


@dataclass(frozen=True)
class View:
    """Matrices are (coordinates, fits)."""

    coordinates: Ints
    features: Features
    multiplier: Floats
    """0 where a fit can learn nothing: a constant or aliased column, or an absent intercept."""
    mean: Floats
    variance: Floats
    """The mean square of x - origin - mean."""
    counts: Ints
    """(coordinates,) stored values in each."""

    @property
    def size(self) -> int:
        return len(self.coordinates)

    @property
    def has_sparse(self) -> bool:
        return len(self.features.addresses) > 0

    @cached_property
    def deviation(self) -> Floats:
        """(coordinates,) the root mean square of the scaled column, centred or not, in any fit."""
        return np.asarray(np.sqrt(self.multiplier**2 * (self.variance + self.mean**2)).max(axis=1))

    def cached(self, bytes_per_thread: int) -> Self:
        """For many passes: workers keep its rows narrowed."""
        return replace(self, features=replace(self.features, cache=BlockCache(bytes_per_thread)))

    def uncentred(self) -> Self:
        """Centring speeds up first-order steps, but one extreme cell makes it lose all digits."""
        return replace(self, mean=np.zeros_like(self.mean), variance=self.variance + self.mean**2)

    def mean_margins(self, theta: Floats, fit_of_column: Ints) -> Floats:
        """(columns,) theta_0 less the margin at the origin."""
        return mean_margins(theta, self.multiplier * self.mean, fit_of_column)

    def weights(self, theta: Floats, fit_of_column: Ints) -> Floats:
        """What multiplies the blocks of `features`, padded for the kernels."""
        out = lane_array(len(theta), theta.shape[1], theta.dtype)
        shift = to_stored_units(theta, self.multiplier, self.mean, out, fit_of_column)
        out[0, : len(shift)] -= shift
        return out

    def gradient(self, sums: Floats, fit_of_column: Ints, total: Floats) -> Floats:
        """From X' R to the gradient of the mean loss. `total` is each fit's weight."""
        out = np.empty((len(sums), len(fit_of_column)), sums.dtype)
        share = 1 / total[fit_of_column]
        to_scaled_units(sums, self.multiplier, self.mean, out, fit_of_column, sums[0], share)
        return out

    def centred(self, halves: Floats, fits: Ints, scale: Floats) -> Floats:
        """In place, halves over stored columns become matrices over these fits' centred ones."""
        size = halves.shape[-1]
        mean, scale = (np.array(matrix[:size].T[fits], float) for matrix in (self.mean, scale))
        centre_halves(halves, mean, scale)
        return halves


def make_view(training: Training, coordinates: Ints) -> View:
    """`coordinates` ascend from 0."""
    design, scaling = training.design, training.scaling
    features = coordinates[1:] - 1
    dense, sparse = features[features < design.dense], features[features >= design.dense]
    sparse, origin = sparse - design.dense, training.origin[dense]
    mean, variance = scaling.mean[features], scaling.variance[features]
    if not training.intercept:
        mean, variance = np.zeros_like(mean), variance + mean**2
    mean[: len(dense)] -= origin[:, None]
    alive = variance > 0
    if len(training.aliased):
        alive[np.isin(features, training.aliased)] = False
    fill = design.fill[dense[dense >= design.first_variant] - design.first_variant]
    ones = np.ones((1, design.folds.fits))
    return View(
        coordinates=coordinates,
        features=Features(dense, origin, fill, design.addresses[sparse], design.address_space),
        multiplier=np.vstack([ones * training.intercept, scaling.multiplier[features] * alive]),
        mean=np.vstack([0 * ones, mean]),
        variance=np.vstack([ones, variance]),
        counts=np.concatenate(
            [np.full(1 + len(dense), training.sweep.rows), design.counts[sparse]]
        ),
    )

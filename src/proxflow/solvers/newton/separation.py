"""Fits with no optimum. Their gap still goes to 0, so that takes a proof of its own.

The proof is a ray: a direction in which some row's loss falls for ever, and no row's ever rises.
"""

from functools import partial

import numpy as np

from proxflow.arrays import Floats, Mask
from proxflow.design.exact import ray_extremes
from proxflow.design.objective import RowObjective
from proxflow.penalties import Box
from proxflow.solvers.newton.proof import DualPoint

_NEGLIGIBLE = 1e-7
"""A share of the ray, or of a row's own terms, that counts as rounding."""


def one_sided_features(objective: RowObjective, dual: DualPoint) -> Floats:
    """A ray along the features whose rows all pull the same way, as a level of one class does."""
    gradient, deviation = dual.point.gradient, objective.view.deviation[:, None]
    one_sided = np.abs(gradient) > (1 - 1e-12) * dual.magnitude
    return np.where(one_sided, -np.sign(gradient) / np.where(deviation > 0, deviation, 1), 0)


def follows_ray(objective: RowObjective, theta: Floats, change: Floats, box: Box | None) -> Mask:
    """Whether a Newton step is a ray: whole, or without its least terms, which still converge."""
    cube = change.reshape(len(change), len(objective.fits), -1)
    if objective.outputs > 1:
        # A shift of all outputs changes no loss, and can turn a ray away from a bound.
        shift = np.median(cube, axis=2, keepdims=True)
        if box:
            low, high = (
                np.isfinite(edge).reshape(cube.shape)[..., :1] for edge in (box.low, box.high)
            )
            shift = np.where(
                low,
                cube.min(axis=2, keepdims=True),
                np.where(high, cube.max(axis=2, keepdims=True), shift),
            )
        cube = cube - shift
    sizes = np.abs(cube) * objective.view.deviation[:, None, None]
    leads = sizes > _NEGLIGIBLE * sizes.max(axis=(0, 2), keepdims=True)
    rays = (ray.reshape(change.shape) for ray in (cube, np.where(leads, cube, 0)))
    return np.asarray(np.any([is_ray(objective, theta, ray, box) for ray in rays], axis=0))


def is_ray(objective: RowObjective, theta: Floats, ray: Floats, box: Box | None) -> Mask:
    """One pass, unless there is nothing to try."""
    if box:
        ray = np.where(np.isinf(np.where(ray > 0, box.high, box.low)), ray, 0)
    if not ray.any():
        return np.zeros(len(objective.fits), np.bool_)
    weights = objective.view.weights(ray, objective.fit_of_column)
    work = partial(ray_extremes, objective.models(theta), weights)
    fall, rise, share = objective.training.sweep.run("ray", work, 4 * objective.nanoseconds).values
    return np.asarray((fall > 0) & (rise <= _NEGLIGIBLE * fall) & (share <= _NEGLIGIBLE))

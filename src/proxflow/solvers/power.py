"""The largest eigenvalue of X'WX, by power iteration over the chunks."""

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.design.objective import RowObjective
from proxflow.design.training import Training
from proxflow.design.view import View

_MOST_STEPS = 200
_LIPSCHITZ_ACCURACY, _LIPSCHITZ_MARGIN = 1e-5, 1.01
"""Power iteration comes up from below."""


def spectral_norms(training: Training, view: View, folds: Ints, accuracy: float) -> Floats:
    """Of X'WX / sum(W) on the view, for each fold. Ends when no estimate grows by `accuracy`."""
    objective = RowObjective(training, view, folds, np.ones(len(folds)))
    shape = view.size, len(folds), training.outputs
    vectors = np.zeros(shape)
    vectors[..., 0] = np.random.default_rng(0).normal(size=shape[:2])
    vectors /= np.linalg.norm(vectors, axis=(0, 2), keepdims=True)
    estimates = np.zeros(len(folds))
    for _ in range(_MOST_STEPS):
        images = objective.gram_product(vectors.reshape(view.size, -1)).reshape(shape)
        earlier, estimates = estimates, np.linalg.norm(images, axis=(0, 2))
        if (estimates - earlier <= accuracy * estimates).all():
            break
        vectors = images / np.where(estimates > 0, estimates, 1)[:, None]
    return estimates


def lipschitz_constants(objective: RowObjective) -> Floats:
    """(models,) of the loss's gradient."""
    training, (folds, copies) = objective.training, np.unique(objective.fits, return_inverse=True)
    norms = spectral_norms(training, objective.view, folds, _LIPSCHITZ_ACCURACY)[copies]
    return _LIPSCHITZ_MARGIN * training.family.curvature_bound * norms

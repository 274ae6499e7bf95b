"""Power iteration, for several symmetric operators at once."""

from collections.abc import Callable

import numpy as np

from proxflow.arrays import Floats

_MOST_STEPS = 200


def largest_eigenvalues(
    multiply: Callable[[Floats], Floats], shape: tuple[int, ...], accuracy: float
) -> Floats:
    """`multiply` applies operator m to column m. Ends when no estimate grows by `accuracy`."""
    vectors = np.random.default_rng(0).normal(size=shape)
    vectors /= np.linalg.norm(vectors, axis=0)
    estimates = np.zeros(shape[1])
    for _ in range(_MOST_STEPS):
        images = multiply(vectors)
        earlier, estimates = estimates, np.linalg.norm(images, axis=0)
        if (estimates - earlier <= accuracy * estimates).all():
            break
        vectors = images / np.where(estimates > 0, estimates, 1)
    return estimates

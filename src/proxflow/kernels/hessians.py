"""Second moments of blocks of rows. They are summed as halves: a Gram matrix is half + half'."""

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.kernels.jit import kernel


@kernel
def add_cross_products(
    starts: Ints,
    slots: Ints,
    values: Floats,
    other_starts: Ints,
    other_slots: Ints,
    other_values: Floats,
    weight: Floats,
    same: bool,
    half: Floats,
) -> None:
    """Add X' diag(weight) Other, or half of it where the two are the `same` block."""
    for i in range(len(weight)):
        if weight[i] == 0:
            continue
        first, last = np.uint64(other_starts[i]), np.uint64(other_starts[i + 1])
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            row, scale = half[slots[at]], weight[i] * values[at]
            if same:
                row[slots[at]] += 0.5 * scale * values[at]
                first = at + np.uint64(1)
            for other in range(first, last):
                row[other_slots[other]] += scale * other_values[other]


@kernel
def centre_diagonal(
    first: Floats,
    second: Floats,
    total: Floats,
    mean: Floats,
    least: Floats,
    fit_of_lane: Ints,
    out: Floats,
) -> None:
    """sum h (x - mean)^2, at least `least` * sum h, from the sums of h x, h x^2 and h."""
    for j in range(len(out)):
        for lane in range(len(fit_of_lane)):
            fit = np.uint32(fit_of_lane[lane])
            m = mean[j, fit]
            centred = second[j, lane] - m * (2 * first[j, lane] - m * total[lane])
            out[j, lane] = max(centred, least[j, fit] * total[lane])


@kernel
def centre_halves(halves: Floats, mean: Floats, scale: Floats) -> None:
    """In place, from halves over stored rows x to whole matrices over scale * (x - mean).

    `halves` is (matrices, size, size), with x_0 = 1; `mean` and `scale` are (matrices, size).
    """
    size = halves.shape[1]
    pull = np.empty(size)
    for at in range(len(halves)):
        gram, m, s = halves[at], mean[at], scale[at]
        for j in range(size):
            pull[j] = gram[0, j] + gram[j, 0] - gram[0, 0] * m[j]
        for tile in range(0, size, 16):
            for k in range(tile, size):
                for j in range(tile, min(tile + 16, k + 1)):
                    centred = gram[j, k] + gram[k, j] - pull[j] * m[k] - pull[k] * m[j]
                    gram[j, k] = gram[k, j] = centred * s[j] * s[k]

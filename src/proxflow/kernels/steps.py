"""The solver's arithmetic on (coefficients, lanes) matrices, fused to read each of them once.

Results go into arrays that NumPy made: it asks for huge pages, which numba's allocator does not.
"""

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.kernels.jit import kernel


@kernel
def gradient_step(
    theta: Floats,
    gradient: Floats,
    diagonal: Floats,
    lipschitz: Floats,
    factors: Floats,
    extra: Floats,
    curvature: Floats,
    target: Floats,
) -> None:
    """curvature = diagonal * lipschitz + factors * extra; target = theta - gradient / curvature."""
    for j in range(len(theta)):
        factor = factors[j]
        for lane in range(len(lipschitz)):
            bend = diagonal[j, lane] * lipschitz[lane] + factor * extra[lane]
            curvature[j, lane] = bend
            target[j, lane] = theta[j, lane] - gradient[j, lane] / bend


@kernel
def step_products(
    theta: Floats, stepped: Floats, last_stepped: Floats, residual: Floats
) -> tuple[Floats, Floats]:
    """By lane, the descent along the step, and along the line from the step before."""
    along_step, along_momentum = np.zeros(theta.shape[1]), np.zeros(theta.shape[1])
    for j in range(len(theta)):
        for lane in range(theta.shape[1]):
            along_step[lane] += residual[j, lane] * (theta[j, lane] - stepped[j, lane])
            along_momentum[lane] += residual[j, lane] * (last_stepped[j, lane] - stepped[j, lane])
    return along_step, along_momentum


@kernel
def extrapolate(stepped: Floats, last_stepped: Floats, momentum: Floats, ahead: Floats) -> None:
    """FISTA's next point, except that zeros stay zeros, so that any point can be the answer."""
    for j in range(len(stepped)):
        for lane in range(len(momentum)):
            x = stepped[j, lane]
            ahead[j, lane] = x + momentum[lane] * (x - last_stepped[j, lane]) if x != 0 else x


@kernel
def secant_products(
    theta: Floats,
    gradient: Floats,
    new_theta: Floats,
    new_gradient: Floats,
    diagonal: Floats,
    factors: Floats,
    l2: Floats,
) -> tuple[Floats, Floats]:
    """By lane, s.y and y.y / diagonal over the coefficients that moved.

    s and y are the changes in theta and the gradient. The ridge, factors * l2, counts in both.
    """
    sy, yy = np.zeros(theta.shape[1]), np.zeros(theta.shape[1])
    for j in range(len(theta)):
        factor = factors[j]
        for lane in range(theta.shape[1]):
            s, ridge = new_theta[j, lane] - theta[j, lane], factor * l2[lane]
            y = new_gradient[j, lane] - gradient[j, lane] + ridge * s
            sy[lane] += s * y
            yy[lane] += (s != 0) * (y / (diagonal[j, lane] + ridge) * y)
    return sy, yy


@kernel
def to_stored_units(
    theta: Floats, multiplier: Floats, mean: Floats, fit_of_lane: Ints, out: Floats
) -> None:
    """Weights on stored values; the intercept, in row 0, takes up the centring."""
    shift = np.zeros(len(fit_of_lane))
    for j in range(len(theta)):
        for lane in range(len(fit_of_lane)):
            fit = np.uint32(fit_of_lane[lane])
            weight = theta[j, lane] * multiplier[j, fit]
            out[j, lane] = weight
            shift[lane] += weight * mean[j, fit]
    for lane in range(len(fit_of_lane)):
        out[0, lane] -= shift[lane]


@kernel
def to_scaled_units(
    sums: Floats, multiplier: Floats, mean: Floats, fit_of_lane: Ints, out: Floats
) -> None:
    """The transpose of `to_stored_units`, for gradients."""
    for j in range(len(out)):
        for lane in range(len(fit_of_lane)):
            fit = np.uint32(fit_of_lane[lane])
            out[j, lane] = multiplier[j, fit] * (sums[j, lane] - mean[j, fit] * sums[0, lane])

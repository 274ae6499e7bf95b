"""The solver's arithmetic on (coefficients, lanes) matrices, fused to read each of them once.

Results go into arrays that NumPy made: it asks for huge pages, which numba's allocator does not.
"""

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.kernels.jit import kernel
from proxflow.kernels.slabs import by_slabs


@by_slabs(6)
@kernel
def gradient_step(
    theta: Floats,
    gradient: Floats,
    diagonal: Floats,
    factors: Floats,
    curvature: Floats,
    target: Floats,
    lipschitz: Floats,
    extra: Floats,
) -> None:
    """curvature = diagonal * lipschitz + factors * extra; target = theta - gradient / curvature."""
    for j in range(len(theta)):
        factor = factors[j]
        for lane in range(len(lipschitz)):
            curve = diagonal[j, lane] * lipschitz[lane] + factor * extra[lane]
            curvature[j, lane] = curve
            target[j, lane] = theta[j, lane] - gradient[j, lane] / curve


@by_slabs(6)
@kernel
def step_products(
    theta: Floats, last: Floats, older: Floats, stepped: Floats, residual: Floats, before: Floats
) -> Floats:
    """(4, lanes): the descent along the step; the slopes along theta - last and last - older; and
    the curvature along the first of these, from the residual `before`."""
    descent, newer_slope, older_slope, curve = sums = np.zeros((4, theta.shape[1]))
    for j in range(len(theta)):
        for lane in range(theta.shape[1]):
            r, secant = residual[j, lane], theta[j, lane] - last[j, lane]
            descent[lane] += r * (theta[j, lane] - stepped[j, lane])
            newer_slope[lane] += r * secant
            older_slope[lane] += r * (last[j, lane] - older[j, lane])
            curve[lane] += (r - before[j, lane]) * secant
    return sums


@by_slabs(8)
@kernel
def mix_steps(
    out: Floats,
    theta: Floats,
    stepped: Floats,
    last: Floats,
    last_stepped: Floats,
    older: Floats,
    older_stepped: Floats,
    corners: Mask,
    shares: Floats,
) -> None:
    """`stepped`, plus `shares` of the two secants and the three steps.

    Zeros stay zeros, so that any point can be the answer, and rows with `corners` stop at zero.
    """
    for j in range(len(out)):
        corner = corners[j]
        for lane in range(out.shape[1]):
            x, x1, x2, to = theta[j, lane], last[j, lane], older[j, lane], stepped[j, lane]
            push = shares[0, lane] * (x - x1) + shares[1, lane] * (x1 - x2)
            push += shares[2, lane] * (to - x) + shares[3, lane] * (last_stepped[j, lane] - x1)
            push += shares[4, lane] * (older_stepped[j, lane] - x2)
            stops = (to == 0) | (corner & ((to + push > 0) != (to > 0)))
            out[j, lane] = out.dtype.type(0) if stops else to + push


@by_slabs(6)
@kernel
def secant_products(
    theta: Floats,
    gradient: Floats,
    new_theta: Floats,
    new_gradient: Floats,
    diagonal: Floats,
    factors: Floats,
    l2: Floats,
) -> Floats:
    """(2, lanes): s.y, and y.y / diagonal over the coefficients that moved.

    s and y are the changes in theta and the gradient. The ridge, factors * l2, counts in both.
    """
    sy, yy = sums = np.zeros((2, theta.shape[1]))
    for j in range(len(theta)):
        factor = factors[j]
        for lane in range(theta.shape[1]):
            s, ridge = new_theta[j, lane] - theta[j, lane], factor * l2[lane]
            y = new_gradient[j, lane] - gradient[j, lane] + ridge * s
            sy[lane] += s * y
            yy[lane] += (s != 0) * (y / (diagonal[j, lane] + ridge) * y)
    return sums


@by_slabs(2)
@kernel
def mean_margins(theta: Floats, mean: Floats, fit_of_lane: Ints) -> Floats:
    """By lane, the sum of theta * mean in float64."""
    shift = np.zeros(len(fit_of_lane))
    for j in range(len(theta)):
        for lane in range(len(fit_of_lane)):
            shift[lane] += theta[j, lane] * mean[j, np.uint32(fit_of_lane[lane])]
    return shift


@by_slabs(4)
@kernel
def to_stored_units(
    theta: Floats, multiplier: Floats, mean: Floats, out: Floats, fit_of_lane: Ints
) -> Floats:
    """Weights on stored values. Returns the margins of the mean row, by lane."""
    shift = np.zeros(len(fit_of_lane))
    for j in range(len(theta)):
        for lane in range(len(fit_of_lane)):
            fit = np.uint32(fit_of_lane[lane])
            weight = theta[j, lane] * multiplier[j, fit]
            out[j, lane] = weight
            shift[lane] += weight * mean[j, fit]
    return shift


@by_slabs(4)
@kernel
def to_scaled_units(
    sums: Floats,
    multiplier: Floats,
    mean: Floats,
    out: Floats,
    fit_of_lane: Ints,
    slopes: Floats,
    share: Floats,
) -> None:
    """The transpose of that, times `share`. `slopes` are the sums of the intercept."""
    for j in range(len(out)):
        for lane in range(len(fit_of_lane)):
            fit = np.uint32(fit_of_lane[lane])
            centred = sums[j, lane] - mean[j, fit] * slopes[lane]
            out[j, lane] = multiplier[j, fit] * share[lane] * centred

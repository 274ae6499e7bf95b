"""Proximal steps of the built-in penalties, with a curvature for each coefficient."""

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.kernels.jit import inlined, kernel
from proxflow.kernels.slabs import by_slabs

_RADIUS_STEPS = 60
_RADIUS_ACCURACY = 1e-13


@inlined
def soft_threshold(value: float, threshold: float) -> float:
    return value - min(max(value, -threshold), threshold)


@by_slabs(4)
@kernel
def elastic_prox(
    target: Floats, curvature: Floats, out: Floats, factors: Floats, l1: Floats, l2: Floats
) -> None:
    for j in range(len(target)):
        factor = factors[j]
        for lane in range(len(l1)):
            give = factor / curvature[j, lane]
            shrunk = soft_threshold(target[j, lane], give * l1[lane])
            out[j, lane] = shrunk / (out.dtype.type(1) + give * l2[lane])


@by_slabs(2)
@kernel
def elastic_value(theta: Floats, factors: Floats, l1: Floats, l2: Floats) -> Floats:
    """By lane."""
    total = np.zeros(len(l1))
    for j in range(len(theta)):
        factor = factors[j]
        for lane in range(len(l1)):
            size = abs(theta[j, lane])
            total[lane] += factor * size * (l1[lane] + 0.5 * l2[lane] * size)
    return total


@by_slabs(4)
@kernel
def elastic_residual(
    theta: Floats, gradient: Floats, out: Floats, factors: Floats, l1: Floats, l2: Floats
) -> None:
    for j in range(len(theta)):
        factor = factors[j]
        for lane in range(len(l1)):
            x, threshold = theta[j, lane], factor * l1[lane]
            smooth = gradient[j, lane] + factor * l2[lane] * x
            at_zero = soft_threshold(smooth, threshold)
            out[j, lane] = smooth + np.copysign(threshold, x) if x != 0 else at_zero


@by_slabs(3)
@kernel
def ridge_gap(residual: Floats, diagonal: Floats, factors: Floats, l2: Floats) -> Floats:
    """By lane, residual^2 / (2 ridge), with the ridge at least a sliver of the loss's curvature."""
    total = np.zeros(len(l2))
    for j in range(len(residual)):
        factor = factors[j]
        sliver = residual.dtype.type(1e-4 if factor > 0 else 1.0)
        for lane in range(len(l2)):
            r = residual[j, lane]
            total[lane] += r / (factor * l2[lane] + sliver * diagonal[j, lane]) * r
    return total / 2


@kernel
def shrink_group(x: Floats, curvature: Floats, weight: float, low: Floats, high: Floats) -> None:
    """In place, the minimizer of sum curvature (u - x)^2 / 2 + weight |u| over a box around 0.

    It is u(t) = clip(x ct / (ct + weight)) at the radius t = |u(t)|. Newton's method finds t,
    since t / |u(t)| is nearly straight, and a bracket guards the kinks that bounds put in it.
    """
    pull, above = 0.0, 0.0
    for i in range(len(x)):
        if (x[i] < 0 and low[i] == 0) or (x[i] > 0 and high[i] == 0):
            x[i] = 0
        pull += (curvature[i] * x[i]) ** 2
        above += x[i] ** 2
    if pull <= weight**2:
        x[:] = 0
        return
    below, above = 0.0, np.sqrt(above)
    radius = above
    for _ in range(_RADIUS_STEPS):
        square, slope = 0.0, 0.0
        for i in range(len(x)):
            rate = curvature[i] / (curvature[i] * radius + weight)
            free = x[i] * rate * radius
            u = min(max(free, low[i]), high[i])
            square += u * u
            slope += u * u * (rate if u == free else 1 / radius)
        ratio = radius / np.sqrt(square)
        if abs(ratio - 1) < _RADIUS_ACCURACY:
            break
        below, above = (below, radius) if ratio > 1 else (radius, above)
        radius -= (ratio - 1) * square / (ratio * slope)
        if not below < radius < above:
            radius = max((below + above) / 2 if below else 0.0, above * 1e-3)
    for i in range(len(x)):
        free = x[i] * curvature[i] * radius / (curvature[i] * radius + weight)
        x[i] = min(max(free, low[i]), high[i])


@kernel
def group_prox(
    x: Floats, curvature: Floats, starts: Ints, weights: Floats, low: Floats, high: Floats
) -> None:
    """`shrink_group` on each model (a row) and group (a run of it); `weights` has one for each."""
    for model in range(len(x)):
        for group in range(len(starts) - 1):
            run = slice(starts[group], starts[group + 1])
            weight = weights[model, group]
            shrink_group(
                x[model, run], curvature[model, run], weight, low[model, run], high[model, run]
            )

"""The arithmetic of the built-in penalties. Steps have a curvature for each coefficient."""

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


@kernel
def largest_pull(gradient: Floats, factors: Floats, deviation: Floats, drift: Floats) -> Floats:
    """By lane, the most of (|gradient| + deviation * drift) / factor where there is a factor."""
    largest = np.zeros(len(drift))
    for j in range(len(gradient)):
        if factors[j] > 0:
            inverse, spread = 1 / np.float64(factors[j]), deviation[j]
            for lane in range(len(drift)):
                pull = (abs(gradient[j, lane]) + spread * drift[lane]) * inverse
                largest[lane] = pull if pull > largest[lane] else largest[lane]
    return largest


@by_slabs(4)
@kernel
def elastic_gap(
    theta: Floats,
    gradient: Floats,
    factors: Floats,
    deviation: Floats,
    drift: Floats,
    shrink: Floats,
    l1: Floats,
    l2: Floats,
) -> Floats:
    """By lane, the Fenchel-Young gap at the worse end of shrink * (gradient +- deviation * drift).

    With t = soft_threshold(v, l1), it is l1 |x| + (v - t) x + (t + l2 x)^2 / (2 l2). No term is
    negative, so none cancels another. Without a ridge, t must be 0.
    """
    total, half_inverse = np.zeros(len(l1)), np.zeros(len(l1))
    for lane in range(len(l1)):
        half_inverse[lane] = 0.5 / np.float64(l2[lane]) if l2[lane] else 0.0
    for j in range(len(theta)):
        factor, spread = np.float64(factors[j]), deviation[j]
        if factor > 0:
            inverse = 1 / factor
            for lane in range(len(l1)):
                x, threshold = np.float64(theta[j, lane]), factor * l1[lane]
                pull, weight = factor * l2[lane] * x, inverse * half_inverse[lane]
                up = shrink[lane] * (gradient[j, lane] + spread * drift[lane])
                down = shrink[lane] * (gradient[j, lane] - spread * drift[lane])
                over, under = soft_threshold(up, threshold), soft_threshold(down, threshold)
                above = (up - over) * x + (over + pull) ** 2 * weight
                below = (down - under) * x + (under + pull) ** 2 * weight
                total[lane] += threshold * abs(x) + max(above, below)
    return total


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

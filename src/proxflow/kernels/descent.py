"""The proximal step in a dense metric: a small penalized quadratic, solved in memory.

For one model it minimizes, over low <= x <= high,

    g.(x - x0) + (x - x0)' S C S (x - x0) / 2 + sum_groups weight |x_group| + sum ridge x^2 / 2

with S = diag(scale). C is block-diagonal with a unit diagonal, and only its blocks are stored.
Coordinate descent finds the support, and Newton steps on the support finish what it crawls at.
"""

from typing import NamedTuple

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.kernels.jit import inlined, kernel
from proxflow.kernels.shrinkage import shrink_group, soft_threshold

_MAX_SWEEPS = 2000
_FREE_SOLVE = 3e4
"""A Newton step of at most this many operations is always worth taking."""
_DAMPING = 1e-13


class Quadratic(NamedTuple):
    correlation: Floats
    scale: Floats
    members: Ints
    """Coordinates, in order of group."""
    starts: Ints
    weight: Floats
    ridge: Floats
    low: Floats
    high: Floats


@inlined
def _correlation(q: Quadratic, i: int, k: int) -> float:
    width = q.correlation.shape[1]
    return q.correlation[i, k % width] if i // width == k // width else 0.0


@kernel
def _move(q: Quadratic, i: int, to: float, x: Floats, slope: Floats) -> None:
    """Set x[i], and keep `slope`, the quadratic's gradient over `scale`, in step."""
    change, width = (to - x[i]) * q.scale[i], q.correlation.shape[1]
    x[i] = to
    row, affected = q.correlation[i], slope[i - i % width :]
    for k in range(width):
        affected[k] += change * row[k]


@kernel
def _group_bounds(q: Quadratic) -> Floats:
    """For each group, a number above the largest eigenvalue of its part of C."""
    squares = np.zeros(len(q.weight))
    for group in range(len(q.weight)):
        members = q.members[q.starts[group] : q.starts[group + 1]]
        for i in members:
            for k in members:
                squares[group] += _correlation(q, i, k) ** 2 if i != k else 0.0
    return 1 + np.sqrt(squares)


@kernel
def _sweep(q: Quadratic, bounds: Floats, x: Floats, slope: Floats, room: Floats) -> float:
    """Minimize over each group in turn. Returns the squared length of the moves."""
    gain = 0.0
    for group in range(len(q.weight)):
        first = q.starts[group]
        size = q.starts[group + 1] - first
        for at in range(size):
            i = q.members[first + at]
            bend = bounds[group] * q.scale[i] ** 2
            room[0, at] = (bend * x[i] - slope[i] * q.scale[i]) / (bend + q.ridge[i])
            room[1, at], room[2, at], room[3, at] = bend + q.ridge[i], q.low[i], q.high[i]
        if size == 1:
            shrunk = soft_threshold(room[0, 0], q.weight[group] / room[1, 0])
            room[0, 0] = min(max(shrunk, room[2, 0]), room[3, 0])
        else:
            shrink_group(room[0, :size], room[1], q.weight[group], room[2], room[3])
        for at in range(size):
            i = q.members[first + at]
            if room[0, at] != x[i]:
                gain += room[1, at] * (room[0, at] - x[i]) ** 2
                _move(q, i, room[0, at], x, slope)
    return gain


@kernel
def _norms(q: Quadratic, x: Floats) -> Floats:
    squares = np.zeros(len(q.weight))
    for group in range(len(q.weight)):
        for at in range(q.starts[group], q.starts[group + 1]):
            squares[group] += x[q.members[at]] ** 2
    return np.sqrt(squares)


@kernel
def _support(q: Quadratic, x: Floats) -> tuple[Ints, Ints]:
    """The coordinates in which the objective is smooth at x, and their groups."""
    free, groups, count = np.empty(len(x), np.int64), np.empty(len(x), np.int64), 0
    for group in range(len(q.weight)):
        for at in range(q.starts[group], q.starts[group + 1]):
            i = q.members[at]
            if (x[i] != 0 or q.weight[group] == 0) and q.low[i] < x[i] < q.high[i]:
                free[count], groups[count] = i, group
                count += 1
    return free[:count], groups[:count]


@kernel
def _solve_in_place(matrix: Floats, vector: Floats) -> None:
    """By LDL' on the upper triangle. A direction with no curvature gets a very long step."""
    size = len(vector)
    floor = np.empty(size)
    for i in range(size):
        floor[i] = _DAMPING * matrix[i, i]
    for i in range(size):
        row = matrix[i, i:]
        for k in range(i):
            ratio, earlier = matrix[k, i] / matrix[k, k], matrix[k, i:]
            vector[i] -= ratio * vector[k]
            for column in range(size - i):
                row[column] -= ratio * earlier[column]
        row[0] = max(row[0], 0.0) + floor[i]
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            vector[i] -= matrix[i, k] * vector[k]
        vector[i] /= matrix[i, i]


@kernel
def _newton_direction(q: Quadratic, free: Ints, groups: Ints, x: Floats, slope: Floats) -> Floats:
    norms = _norms(q, x)
    hessian, direction = np.empty((len(free), len(free))), np.empty(len(free))
    for a, i in enumerate(free):
        group = groups[a]
        bend = q.weight[group] / norms[group] if q.weight[group] else 0.0
        direction[a] = -(slope[i] * q.scale[i] + (q.ridge[i] + bend) * x[i])
        for b in range(a, len(free)):
            k = free[b]
            hessian[a, b] = q.scale[i] * q.scale[k] * _correlation(q, i, k)
            if bend and groups[b] == group:
                hessian[a, b] += bend * ((a == b) - x[i] * x[k] / norms[group] ** 2)
        hessian[a, a] += q.ridge[i]
    _solve_in_place(hessian, direction)
    return direction


@kernel
def _rise(q: Quadratic, x: Floats, slope: Floats, trial: Floats, trial_slope: Floats) -> float:
    rise, before, after = 0.0, _norms(q, x), _norms(q, trial)
    for group in range(len(q.weight)):
        rise += q.weight[group] * (after[group] - before[group])
    for i in range(len(x)):
        mean_slope = (slope[i] + trial_slope[i]) * q.scale[i] + q.ridge[i] * (x[i] + trial[i])
        rise += 0.5 * mean_slope * (trial[i] - x[i])
    return rise


@kernel
def _newton_step(q: Quadratic, free: Ints, groups: Ints, x: Floats, slope: Floats) -> None:
    """Try the whole step, then as far as the first zero or bound, then less."""
    direction = _newton_direction(q, free, groups, x, slope)
    limits, reach = np.empty(len(free)), 0.5
    for a, i in enumerate(free):
        limits[a] = q.high[i] if direction[a] > 0 else q.low[i]
        alone = q.starts[groups[a] + 1] - q.starts[groups[a]] == 1
        if alone and q.weight[groups[a]] and x[i] * direction[a] < 0 and x[i] * limits[a] < 0:
            limits[a] = 0.0
        if direction[a]:
            reach = min(reach, (limits[a] - x[i]) / direction[a] * (1 + 1e-12))
    for length in (1.0, reach, reach / 4, reach / 16):
        trial, trial_slope = x.copy(), slope.copy()
        for a, i in enumerate(free):
            to = x[i] + length * direction[a]
            to = min(to, limits[a]) if direction[a] > 0 else max(to, limits[a])
            _move(q, i, to, trial, trial_slope)
        if _rise(q, x, slope, trial, trial_slope) < 0:
            for i in range(len(x)):
                x[i], slope[i] = trial[i], trial_slope[i]
            return


@kernel
def _minimize(q: Quadratic, x: Floats, slope: Floats, accuracy: float) -> None:
    bounds, room = _group_bounds(q), np.empty((4, len(x)))
    total, spent, finished = 0.0, 0.0, False
    for _ in range(_MAX_SWEEPS):
        gain = _sweep(q, bounds, x, slope, room)
        total += gain
        settled = gain <= accuracy * total
        if settled and (finished or gain == 0):
            return
        free, groups = _support(q, x)
        spent += len(free) * q.correlation.shape[1] + 20 * len(x)
        # Never spend more on Newton steps than on sweeps, so that the worse choice costs 2x.
        cost = len(free) ** 3 / 6 + 10 * len(free) ** 2
        finished = cost <= max(spent, _FREE_SOLVE if settled else 0.0)
        if finished:
            _newton_step(q, free, groups, x, slope)
            spent = 0.0
        elif settled:
            return


@kernel
def minimize_quadratics(
    models: Ints,
    correlations: Floats,
    owner: Ints,
    scale: Floats,
    members: Ints,
    starts: Ints,
    weight: Floats,
    ridge: Floats,
    low: Floats,
    high: Floats,
    gradient: Floats,
    accuracy: float,
    x: Floats,
) -> None:
    """Move row m of `x` from x0 until a sweep adds under `accuracy` of all the gain so far."""
    for m in models:
        matrix = correlations[owner[m]]
        q = Quadratic(matrix, scale[m], members, starts, weight[m], ridge[m], low[m], high[m])
        _minimize(q, x[m], gradient[m] / scale[m], accuracy)

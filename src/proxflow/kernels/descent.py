"""The proximal step in a dense Hessian: a small penalized quadratic, solved in memory.

For one model it minimizes, over low <= x <= high,

    g.(x - x0) + (x - x0)' S C S (x - x0) / 2 + sum_groups weight |x_group| + sum ridge x^2 / 2

with S = diag(scale). C is block-diagonal with a unit diagonal, and only its blocks are stored.
Coordinate descent finds the support, and Newton steps on the support finish what it crawls at.
"""

from typing import NamedTuple

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.kernels.jit import inlined, kernel, reordered
from proxflow.kernels.shrinkage import shrink_group, soft_threshold

_MAX_SWEEPS = 2000
_FREE_SOLVE = 3e4
"""A Newton step of at most this many operations is always worth taking."""
_ROUNDING = 1e-28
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
def _entry(correlation: Floats, i: int, k: int) -> float:
    width = correlation.shape[1]
    first = 0 if i < width else i - i % width
    return correlation[i, k - first] if first <= k < first + width else 0.0


@inlined
def _move(correlation: Floats, i: int, change: float, slope: Floats) -> None:
    """Keep `slope`, the quadratic's gradient over `scale`, in step with a scaled change in x[i]."""
    width = correlation.shape[1]
    first = np.uint64(0 if i < width else i - i % width)
    for k in range(np.uint64(width)):
        slope[first + k] += change * correlation[i, k]


@kernel
def _group_bounds(q: Quadratic) -> Floats:
    """For each group, a number above the largest eigenvalue of its part of C."""
    correlation, members, starts = q.correlation, q.members, q.starts
    squares = np.zeros(len(starts) - 1)
    for group in range(len(squares)):
        for a in range(starts[group], starts[group + 1]):
            for b in range(starts[group], a):
                squares[group] += 2 * _entry(correlation, members[a], members[b]) ** 2
    return 1 + np.sqrt(squares)


@kernel
def _sweep_singles(q: Quadratic, x: Floats, slope: Floats) -> float:
    """Minimize over each coordinate that is a group of one. Returns the moves' squared length."""
    correlation, scale, members, starts, weight, ridge, low, high = q
    gain = 0.0
    for group in range(len(weight)):
        if starts[group + 1] - starts[group] == 1:
            i = members[starts[group]]
            curve = scale[i] ** 2 + ridge[i]
            shrunk = soft_threshold((scale[i] * x[i] - slope[i]) * scale[i], weight[group])
            if shrunk != 0 or x[i] != 0:
                to = min(max(shrunk / curve, low[i]), high[i])
                gain += curve * (to - x[i]) ** 2
                _move(correlation, i, (to - x[i]) * scale[i], slope)
                x[i] = to
    return gain


@kernel
def _sweep_groups(q: Quadratic, bounds: Floats, x: Floats, slope: Floats, room: Floats) -> float:
    """The same for larger groups, each by one proximal step."""
    correlation, scale, members, starts, weight, ridge, low, high = q
    gain = 0.0
    for group in range(len(weight)):
        first, size = starts[group], starts[group + 1] - starts[group]
        if size > 1:
            for at in range(size):
                i = members[first + at]
                curve = bounds[group] * scale[i] ** 2
                room[0, at] = (curve * x[i] - slope[i] * scale[i]) / (curve + ridge[i])
                room[1, at], room[2, at], room[3, at] = curve + ridge[i], low[i], high[i]
            shrink_group(room[0, :size], room[1], weight[group], room[2], room[3])
            for at in range(size):
                i = members[first + at]
                if room[0, at] != x[i]:
                    gain += room[1, at] * (room[0, at] - x[i]) ** 2
                    _move(correlation, i, (room[0, at] - x[i]) * scale[i], slope)
                    x[i] = room[0, at]
    return gain


@kernel
def sweep(q: Quadratic, x: Floats, slope: Floats) -> None:
    """One round of coordinate descent. `slope` is the quadratic's gradient over `scale`."""
    _sweep_singles(q, x, slope)
    _sweep_groups(q, _group_bounds(q), x, slope, np.empty((4, len(x))))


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


@reordered
def solve_in_place(matrix: Floats, vector: Floats) -> None:
    """By Cholesky on the lower triangle. A direction with no curvature gets a very long step."""
    size = np.uint64(len(vector))
    for i in range(size):
        for k in range(i):
            total = matrix[i, k]
            for column in range(k):
                total -= matrix[i, column] * matrix[k, column]
            matrix[i, k] = total / matrix[k, k]
        pivot = matrix[i, i]
        for k in range(i):
            pivot -= matrix[i, k] ** 2
            vector[i] -= matrix[i, k] * vector[k]
        matrix[i, i] = np.sqrt(max(pivot, 0.0) + _DAMPING * matrix[i, i])
        vector[i] /= matrix[i, i]
    for i in range(len(vector) - 1, -1, -1):
        solved = vector[i] = vector[i] / matrix[i, i]
        for k in range(np.uint64(i)):
            vector[k] -= matrix[i, k] * solved


@kernel
def _newton_direction(q: Quadratic, free: Ints, groups: Ints, x: Floats, slope: Floats) -> Floats:
    correlation, scale, weight, ridge, norms = (
        q.correlation,
        q.scale,
        q.weight,
        q.ridge,
        _norms(q, x),
    )
    hessian, direction = np.empty((len(free), len(free))), np.empty(len(free))
    for a in range(len(free)):
        i, group = free[a], groups[a]
        curve = weight[group] / norms[group] if weight[group] else 0.0
        direction[a] = -(slope[i] * scale[i] + (ridge[i] + curve) * x[i])
        for b in range(a + 1):
            k = free[b]
            hessian[a, b] = scale[i] * scale[k] * _entry(correlation, i, k)
            if groups[b] == group and curve:
                hessian[a, b] += curve * ((a == b) - x[i] * x[k] / norms[group] ** 2)
        hessian[a, a] += ridge[i]
    solve_in_place(hessian, direction)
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
    correlation, scale = q.correlation, q.scale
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
            _move(correlation, i, (to - x[i]) * scale[i], trial_slope)
            trial[i] = to
        if _rise(q, x, slope, trial, trial_slope) < 0:
            for i in range(len(x)):
                x[i], slope[i] = trial[i], trial_slope[i]
            return


@kernel
def _minimize(q: Quadratic, x: Floats, slope: Floats, accuracy: float, negligible: float) -> None:
    bounds, room = _group_bounds(q), np.empty((4, len(x)))
    noise = _ROUNDING * np.sum((q.scale * x) ** 2)
    total, spent, finished = 0.0, 0.0, False
    for _ in range(_MAX_SWEEPS):
        gain = _sweep_singles(q, x, slope) + _sweep_groups(q, bounds, x, slope, room)
        total += gain
        settled = gain <= accuracy * total + noise + 0.01 * negligible
        if settled and (finished or total <= noise):
            return
        free, groups = _support(q, x)
        spent += len(free) * q.correlation.shape[1] + 50 * len(x)
        # Never spend more on Newton steps than on sweeps, so that the worse choice costs 2x.
        cost = len(free) ** 3 / 6 + 5 * len(free) ** 2
        finished = cost <= max(spent, _FREE_SOLVE if settled else 0.0)
        if finished:
            _newton_step(q, free, groups, x, slope)
            spent = 0.0
        elif settled:
            return


@kernel
def _leaders(models: Ints, owner: Ints, by_model: tuple[Floats, ...]) -> Ints:
    """For each of `models`, the place of the last before it with the same quadratic, or -1."""
    leaders, last = np.full(len(models), -1), np.full(owner.max() + 1, -1)
    for at, m in enumerate(models):
        before, last[owner[m]] = last[owner[m]], at
        same = before >= 0
        for matrix in by_model:
            for i in range(matrix.shape[1] if same else 0):
                same &= matrix[m, i] == matrix[models[before], i]
        leaders[at] = before if same else -1
    return leaders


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
    negligible: Floats,
    x: Floats,
) -> None:
    """Move row m of `x` from x0 until a sweep adds under `accuracy` of all the gain so far.

    A model that differs from an earlier one in its penalty alone sets out from that one's answer.
    """
    follows = _leaders(models, owner, (x, gradient, scale, low, high))
    slopes = np.empty((len(models), x.shape[1]))
    for at, m in enumerate(models):
        matrix, leader = correlations[owner[m]], follows[at]
        for i in range(x.shape[1]):
            slopes[at, i] = gradient[m, i] / scale[m, i] if leader < 0 else slopes[leader, i]
            x[m, i] = x[m if leader < 0 else models[leader], i]
        q = Quadratic(matrix, scale[m], members, starts, weight[m], ridge[m], low[m], high[m])
        _minimize(q, x[m], slopes[at], accuracy, negligible[m])

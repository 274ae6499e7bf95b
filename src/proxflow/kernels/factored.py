"""The proximal step under a Hessian that is held as its rows, A diag(h) A', for wide data.

For one model it minimizes, over low <= x <= high and with d = x - x0,

    g.d + sum_i h_i (A'd)_i^2 / 2 + sum weight |x| + sum ridge x^2 / 2

by coordinate descent on the non-zeros, with Anderson extrapolation every few sweeps.
"""

from typing import NamedTuple

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.kernels.descent import solve_in_place
from proxflow.kernels.jit import kernel, reordered
from proxflow.kernels.shrinkage import soft_threshold

_MEMORY = 6
_ROUNDS_PER_LOOK = 4
"""Of extrapolation, between looks at the coordinates that are zero."""
_MOST_LOOKS = 5
"""They cost about as much as Newton steps would."""
_ACCURACY = 1e-5
_SHARE = 0.01
"""Of what is negligible, for one round: many more may follow at much the same gain."""


class Factored(NamedTuple):
    columns: Floats
    """A, (coordinates, rows)"""
    hessian_weights: Floats
    diagonal: Floats
    start: Floats
    gradient: Floats
    weight: Floats
    ridge: Floats
    low: Floats
    high: Floats


@reordered
def _sweep(q: Factored, some: Ints, x: Floats, moved: Floats) -> float:
    """Minimize over each of `some`, keeping `moved` = A'd. Returns the moves' squared length."""
    columns, h, diagonal, _, gradient, weight, ridge, low, high = q
    gain = 0.0
    for j in some:
        slope = moved.dtype.type(0)
        for i in range(len(moved)):
            slope += columns[j, i] * h[i] * moved[i]
        shrunk = soft_threshold(diagonal[j] * x[j] - gradient[j] - slope, weight[j])
        to = min(max(shrunk / (diagonal[j] + ridge[j]), low[j]), high[j])
        if to != x[j]:
            gain += (diagonal[j] + ridge[j]) * (to - x[j]) ** 2
            change, x[j] = moved.dtype.type(to - x[j]), to
            for i in range(len(moved)):
                moved[i] += change * columns[j, i]
    return gain


@kernel
def _go_if_lower(q: Factored, some: Ints, targets: Floats, x: Floats, moved: Floats) -> float:
    """Set x[some] to `targets` if that lowers the objective. Returns twice the fall."""
    columns, h, _, _, gradient, weight, ridge, _, _ = q
    trial, rise = moved.copy(), 0.0
    for at, j in enumerate(some):
        to = targets[at]
        rise += (gradient[j] + ridge[j] * (to + x[j]) / 2) * (to - x[j])
        rise += weight[j] * (abs(to) - abs(x[j]))
        change = moved.dtype.type(to - x[j])
        for i in range(len(moved) if change else 0):
            trial[i] += change * columns[j, i]
    for i in range(len(moved)):
        rise += 0.5 * h[i] * (trial[i] - moved[i]) * (trial[i] + moved[i])
    if not rise < 0:
        return 0.0
    for at, j in enumerate(some):
        x[j] = targets[at]
    for i in range(len(moved)):
        moved[i] = trial[i]
    return -2 * rise


@reordered
def _extrapolated(q: Factored, some: Ints, past: Floats) -> Floats:
    """The mix of the iterates `past` whose steps cancel best, on the last one's side of zero."""
    products, mix, low, high = np.zeros((_MEMORY, _MEMORY)), np.ones(_MEMORY), q.low, q.high
    for a in range(_MEMORY):
        for b in range(a + 1):
            total = 0.0
            for at in range(len(some)):
                total += (past[a + 1, at] - past[a, at]) * (past[b + 1, at] - past[b, at])
            products[a, b] = total
    solve_in_place(products, mix)
    targets, whole = np.zeros(len(some)), mix.sum()
    for at, j in enumerate(some):
        for a in range(_MEMORY):
            targets[at] += mix[a] / whole * past[a + 1, at]
        targets[at] = min(max(targets[at], low[j]), high[j]) * (targets[at] * past[_MEMORY, at] > 0)
    return targets


@kernel
def _round(q: Factored, some: Ints, x: Floats, moved: Floats) -> float:
    past, gain = np.empty((_MEMORY + 1, len(some))), 0.0
    for sweep in range(_MEMORY + 1):
        if sweep:
            gain += _sweep(q, some, x, moved)
        for at, j in enumerate(some):
            past[sweep, at] = x[j]
    return gain + _go_if_lower(q, some, _extrapolated(q, some, past), x, moved)


@kernel
def minimize_factored(q: Factored, hint: Floats, negligible: float, x: Floats) -> bool:
    """Fill `x`, from x0 or from `hint` if that is lower. Returns whether it has settled."""
    everything, moved = np.arange(len(x)), np.zeros_like(q.hessian_weights)
    for j in everything:
        x[j] = q.start[j]
    total, settled = _go_if_lower(q, everything, hint, x, moved), False
    for _ in range(_MOST_LOOKS):
        gain = _sweep(q, everything, x, moved)
        if settled and gain <= _SHARE * negligible + _ACCURACY * total:
            return True
        total += gain
        some = np.flatnonzero(x)
        for _ in range(_ROUNDS_PER_LOOK):
            gain = _round(q, some, x, moved)
            total += gain
            settled = gain <= _SHARE * negligible + _ACCURACY * total
            if settled:
                break
    return False

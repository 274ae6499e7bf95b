"""Each proximal operator beside its function g, written for cvxpy on (features, classes)."""

import cvxpy as cp
import numpy as np

from proxflow import prox

FEATURES = 5

_ROOT = np.random.default_rng(1).normal(size=(3, FEATURES)) / 2
_B = np.array([0.05, -0.02, 0.0, 0.03, -0.04])
_LOW, _HIGH = np.array([-0.3, 0.2, -np.inf, 0.0, -1.0]), 0.4
_EACH = np.array([0.0, 0.3, 0.05, 0.2, 0.1])


def _groups(u, weights):
    blocks = [u[[1, 4]], u[[0, 2]], u[[3]]]
    return sum(
        weight * cp.norm(block, "fro") for weight, block in zip(weights, blocks, strict=True)
    )


# A twin gives an expression, or a list of constraints.
TWINS = {
    "zero": (prox.Zero(2.0), lambda u: 2.0),
    "box": (
        prox.Box(_LOW, _HIGH),
        lambda u: [u <= _HIGH, *(u[j] >= low for j, low in enumerate(_LOW) if low > -np.inf)],
    ),
    "non-negative": (prox.NonNegative(), lambda u: [u >= 0]),
    "ball": (prox.Ball(0.6), lambda u: [cp.norm(u, "fro") <= 0.6]),
    "linear": (prox.Linear(_B, 1.5), lambda u: cp.sum(_B @ u) + 1.5),
    "quadratic": (
        prox.Quadratic(_ROOT.T @ _ROOT, _B, 1.0),
        lambda u: cp.sum_squares(_ROOT @ u) / 2 + cp.sum(_B @ u) + 1,
    ),
    "shrinkage": (prox.Shrinkage(0.3), lambda u: 0.15 * cp.sum_squares(u)),
    "uneven shrinkage": (prox.Shrinkage(_EACH), lambda u: cp.sum(_EACH @ u**2) / 2),
    "log barrier": (prox.LogBarrier(0.05), lambda u: -0.05 * cp.sum(cp.log(u))),
    "block": (prox.BlockSoftThreshold(0.15), lambda u: 0.15 * cp.norm(u, "fro")),
    "soft": (prox.SoftThreshold(0.08), lambda u: 0.08 * cp.sum(cp.abs(u))),
    "uneven soft": (prox.SoftThreshold(_EACH), lambda u: cp.sum(_EACH @ cp.abs(u))),
    "elastic net": (
        prox.ElasticNet(0.06, gamma=3),
        lambda u: 0.06 * (cp.sum(cp.abs(u)) + 1.5 * cp.sum_squares(u)),
    ),
    "group": (prox.Group(list("babca"), 0.1), lambda u: 0.1 * _groups(u, [1, 1, 1])),
    "weighted group": (
        prox.Group(list("babca"), 0.1, weights=[2, 0.5, 0]),
        lambda u: 0.1 * _groups(u, [2, 0.5, 0]),
    ),
}


def solve_twin(smooth, twin, shape):
    """The minimizer of smooth(u) + g(u), and the least value."""
    u = cp.Variable(shape)
    g = twin(u)
    goal, limits = (smooth(u), g) if isinstance(g, list) else (smooth(u) + g, [])
    least = cp.Problem(cp.Minimize(goal), limits).solve(cp.CLARABEL)
    return u.value, least

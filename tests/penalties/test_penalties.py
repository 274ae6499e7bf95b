"""Proximal steps, under a diagonal and a dense block, against an interior-point solver."""

from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np
import pytest

from proxflow.design.point import Point
from proxflow.penalties import Box, ElasticNet, GroupLasso, Groups, Uncertainty
from proxflow.solvers.certificate import penalty_gap
from proxflow.solvers.preconditioners import Pace, Preconditioner
from proxflow.solvers.preconditioners.dense import DenseBlock

GROUP = np.array([0, 2, 1, 2, 3, 1, 2, 4, 4])
FACTORS = np.array([0, 1, 0.5, 2, 1])
LAMBDAS = np.array([0.05, 0.8, 4])
ROWS, MODELS = len(GROUP), len(LAMBDAS)


@dataclass(frozen=True)
class Case:
    kind: str
    outputs: int
    bounded: bool

    @property
    def shape(self):
        return ROWS, MODELS * self.outputs

    @property
    def l1_share(self):
        return {"lasso": 1, "elastic_net": 0.4, "ridge": 0}[self.kind]

    @cached_property
    def box(self):
        low, high = np.random.default_rng(1).choice([0, 0.3, 1, 100], (2, *self.shape))
        return Box(-low, high) if self.bounded else None

    def penalty(self, dtype=np.float64):
        box = self.box and Box(self.box.low.astype(dtype), self.box.high.astype(dtype))
        if self.kind == "group_lasso":
            return GroupLasso(Groups(GROUP), np.outer(FACTORS, LAMBDAS), self.outputs, box)
        by_lane = LAMBDAS.repeat(self.outputs).astype(dtype)
        l1, l2 = by_lane * self.l1_share, by_lane * (1 - self.l1_share)
        return ElasticNet(FACTORS[GROUP].astype(dtype), l1, l2, self.outputs, box)

    def lanes(self, model):
        return np.s_[:, model * self.outputs : (model + 1) * self.outputs]

    def formula(self, x, model):
        if self.kind == "group_lasso":
            norms = cp.hstack([cp.norm(x[group == GROUP], "fro") for group in range(len(FACTORS))])
            return LAMBDAS[model] * FACTORS @ norms
        each = self.l1_share * cp.abs(x) + (1 - self.l1_share) * cp.square(x) / 2
        return LAMBDAS[model] * FACTORS[GROUP] @ cp.sum(each, axis=1)

    def assert_minimizes(self, found, smooth, tolerance):
        """`smooth(x, lanes)` is the rest of one model's objective."""
        x, values = cp.Variable(self.shape), self.penalty().value(found.astype(np.float64))
        penalties = [self.formula(x[self.lanes(m)], m) for m in range(MODELS)]
        total = sum(penalties) + sum(smooth(x[self.lanes(m)], self.lanes(m)) for m in range(MODELS))
        limits = [self.box.low <= x, x <= self.box.high] if self.box else []
        least = cp.Problem(cp.Minimize(total), limits).solve(cp.CLARABEL)
        x.value = found
        assert total.value == pytest.approx(least, rel=tolerance, abs=tolerance)
        assert values == pytest.approx([penalty.value for penalty in penalties])
        if self.box:
            np.testing.assert_array_equal(found, self.box.clip(found))


CASES = [
    Case(kind, outputs, bounded)
    for kind in ("lasso", "elastic_net", "ridge", "group_lasso")
    for outputs, bounded in [(1, False), (1, True), (3, False), (3, True)]
]
pytestmark = pytest.mark.parametrize(
    "case", CASES, ids=lambda c: f"{c.kind}-{c.outputs}-{c.bounded}"
)


def draw(case, dtype=np.float64):
    """A target, and curvatures that differ ten-thousandfold."""
    rng = np.random.default_rng(0)
    target, curvature = 2 * rng.normal(size=case.shape), 10 ** rng.uniform(-2, 2, case.shape)
    return target.astype(dtype), curvature.astype(dtype)


def test_prox(case):
    target, curvature = draw(case)
    found = case.penalty().prox(target, curvature)
    case.assert_minimizes(
        found, lambda x, own: cp.sum(cp.multiply(curvature[own], (x - target[own]) ** 2)) / 2, 1e-7
    )
    single = case.penalty(np.float32).prox(*draw(case, np.float32))
    assert single.dtype == np.float32
    np.testing.assert_allclose(single, found, atol=1e-5)


def test_the_residual_vanishes_at_the_minimum_and_only_there(case):
    (target, curvature), penalty = draw(case), case.penalty()
    best = penalty.prox(target, curvature)
    assert np.abs(penalty.residual(best, curvature * (best - target))).max() < 1e-9
    for other in (0.9 * best, np.zeros_like(best)):
        assert np.abs(penalty.residual(other, curvature * (other - target))).max() > 1e-2


def test_the_kkt_ratio_tells_which_zeros_stay(case):
    gradient, penalty = draw(case)[0], case.penalty()
    moving = penalty.box.block(gradient, 0 * gradient) if penalty.box else gradient
    moved = penalty.prox(-gradient, np.ones(case.shape)) != 0
    np.testing.assert_array_equal(moved, (penalty.kkt_ratio(moving) > 1) & (moving != 0))


def test_the_fenchel_gap_bounds_what_any_point_can_gain(case):
    """For every gradient that the uncertainty allows, once it has been shrunk."""
    (target, curvature), penalty, rng = draw(case), case.penalty(), np.random.default_rng(3)
    theta, penalized = penalty.prox(target, curvature), FACTORS[GROUP, None] > 0
    gradient = curvature * (theta - target) + 0.01 * rng.normal(size=case.shape)
    uncertainty = Uncertainty(np.ones(ROWS), np.full(case.shape[1], 0.01))
    shrink, gap = penalty_gap(penalty, theta, gradient, uncertainty, np.ones(MODELS))
    dual = (gradient + 0.01 * rng.choice([-1, 1], case.shape)) * penalized
    for model in range(MODELS):
        x, own = cp.Variable((ROWS, case.outputs)), case.lanes(model)
        total = case.formula(x, model) + shrink[model] * cp.sum(cp.multiply(dual[own], x))
        limits = [case.box.low[own] <= x, x <= case.box.high[own]] if case.box else []
        least = cp.Problem(cp.Minimize(total), limits).solve(cp.CLARABEL)
        x.value = theta[own]
        assert total.value - least - 1e-6 <= gap[model]


def test_models_taken_from_a_batch_keep_their_penalty(case):
    (target, curvature), own = draw(case), case.lanes(2)
    alone = case.penalty().take(np.array([2])).prox(target[own].copy(), curvature[own].copy())
    np.testing.assert_array_equal(alone, case.penalty().prox(target, curvature)[own])


@pytest.mark.parametrize("coupled", [False, True])
def test_a_step_under_a_dense_block(case, coupled):
    """`coupled` has one matrix over all outputs, in place of one for each."""
    rng, (gradient, diagonal) = np.random.default_rng(2), draw(case)
    blocks = 1 if coupled else case.outputs
    roots = rng.normal(size=(blocks, 40, ROWS * case.outputs // blocks)).cumsum(axis=2)
    roots /= np.linalg.norm(roots, axis=1, keepdims=True)
    block = DenseBlock(ROWS, (roots.mT @ roots)[None], np.zeros(MODELS, np.int64), 1e-12)
    start = rng.normal(size=case.shape) * (rng.random(case.shape) < 0.5)
    start = case.box.clip(start) if case.box else start
    point = Point(start, np.zeros(MODELS), gradient, gradient, np.zeros(MODELS), np.zeros(MODELS))
    found = Preconditioner(diagonal, block).step(
        point, Pace(np.ones(MODELS), np.zeros(MODELS)), case.penalty()
    )

    def quadratic(x, own):
        change = x - start[own]
        scaled = cp.reshape(cp.multiply(np.sqrt(diagonal[own]), change), (-1, blocks), order="F")
        length = sum(cp.sum_squares(root @ scaled[:, at]) for at, root in enumerate(roots))
        return cp.sum(cp.multiply(gradient[own], change)) + length / 2

    case.assert_minimizes(found, quadratic, 1e-6)

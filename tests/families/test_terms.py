"""Each loss's compiled values and derivatives against its formula and finite differences."""

import numpy as np
import pytest
from fitting import SHAPES
from paths import losses
from scipy.optimize import minimize

from proxflow.config.effects import LOSSES
from proxflow.families import family_named
from proxflow.families.base import NO_SMOOTHING, Columns, Rows, Targets
from proxflow.kernels.lanes import lane_array
from proxflow.kernels.pointwise import LOSS, PEARSON, SIDES, SQUARES

ROWS, STRATA, STEP = 40, 3, 1e-4


class Block:
    """Margins (rows, models, outputs), with rows in strata that each model weighs differently."""

    def __init__(self, name, models, dtype, spread=2):
        rng = np.random.default_rng(0)
        self.name, self.dtype = name, dtype
        self.loss = family_named(name, SHAPES.get(family_named(name).parameter))
        self.outputs = 3 if name == "multinomial" else 1
        self.y = rng.integers(0, 2 if self.loss.kind == "binary" else 3, ROWS) + (name == "gamma")
        coded = 2.0 * self.y - 1 if self.loss.kind == "binary" else 1.0 * self.y
        self.rows = Targets(coded, rng.uniform(0.5, 2, ROWS), rng.integers(0, STRATA, ROWS))
        self.z = (spread * rng.normal(size=(ROWS, models, self.outputs))).astype(np.float32)
        self.z = self.z.astype(np.float64)
        self.table = rng.integers(0, 3, (STRATA, models))
        self.shares = (self.rows.weight[:, None] * self.table[self.rows.stratum])[:, :, None]

    def values(self, shift=0):
        by_model = (self.z + shift).swapaxes(0, 1)
        return np.column_stack([losses(self.name, self.y, margins) for margins in by_model])

    def differences(self):
        """The first and second, in each output."""
        steps = STEP * np.eye(self.outputs)
        up, down = (np.dstack([self.values(sign * step) for step in steps]) for sign in (1, -1))
        return (up - down) / (2 * STEP), (up + down - 2 * self.values()[:, :, None]) / STEP**2

    def derive(self, second=False, smoothing=NO_SMOOTHING):
        """Derivatives shaped like the margins, and each model's sum of the loss."""
        lanes = self.z[0].size
        margins, table = lane_array(ROWS, lanes, self.dtype), lane_array(STRATA, lanes, self.dtype)
        margins[:, :lanes] = self.z.reshape(ROWS, lanes)
        table[:, :lanes] = self.table.repeat(self.outputs, axis=1)
        parameters = np.array([[self.loss.shape], [smoothing]], self.dtype).repeat(
            table.shape[1], 1
        )
        columns = Columns(table, parameters, self.outputs)
        self.duals = columns.no_sums()
        self.loss.derive(margins, self.rows, columns, second, self.duals)
        assert not margins[:, lanes:].any()
        return margins[:, :lanes].reshape(self.z.shape), self.duals[LOSS, : lanes : self.outputs]

    def sums(self, values):
        return (self.shares[..., 0] * values).sum(axis=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("models", [1, 24, 61])
@pytest.mark.parametrize("name", LOSSES)
def test_values_and_derivatives(name, models, dtype):
    block = Block(name, models, dtype)
    derivatives, sums = block.derive()
    np.testing.assert_allclose(sums, block.sums(block.values()), rtol=50 * np.finfo(dtype).eps)
    smooth = np.abs(block.z - np.round(block.z)) > STEP
    expected = block.shares * block.differences()[0]
    np.testing.assert_allclose(derivatives[smooth], expected[smooth], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "name",
    ["squared", "logistic", "multinomial", "poisson", "gamma", "tweedie", "negative_binomial"],
)
def test_curvatures(name, dtype):
    block = Block(name, 33, dtype)
    expected = block.shares * block.differences()[1]
    np.testing.assert_allclose(block.derive(second=True)[0], expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", LOSSES)
def test_stated_bounds_hold(name):
    block = Block(name, 33, np.float64)
    first, second = block.differences()
    assert np.abs(first).max() <= block.loss.derivative_bound + 1e-6
    assert second.max() <= block.loss.curvature_bound + 1e-5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["logistic", "multinomial"])
def test_huge_margins_do_not_overflow(name, dtype):
    block = Block(name, 9, dtype, spread=1e4)
    derivatives, sums = block.derive()
    np.testing.assert_allclose(sums, block.sums(block.values()), rtol=1e-6)
    np.testing.assert_allclose(derivatives, block.shares * block.differences()[0], atol=1e-5)


def test_the_rounded_hinge():
    block, width = Block("hinge", 9, np.float64), 0.7
    signs = block.rows.y[:, None]
    short = 1 - signs * block.z[:, :, 0]
    pull = np.clip(short / width, 0, 1)
    derivatives, sums = block.derive(smoothing=width)
    np.testing.assert_allclose(sums, block.sums(pull * short - width * pull**2 / 2))
    np.testing.assert_allclose(derivatives, block.shares * (-signs * pull)[:, :, None])


@pytest.mark.parametrize("name", LOSSES)
def test_the_sums_that_describe_the_dual_point(name):
    block = Block(name, 5, np.float64)
    weighted = block.derive(smoothing=0.7)[0]
    duals = block.duals[:, : block.z[0].size].reshape(-1, *block.z.shape[1:])
    squares = np.divide(weighted**2, block.shares, where=block.shares > 0, out=0 * weighted)
    np.testing.assert_allclose(duals[SQUARES], squares.sum(axis=0))
    np.testing.assert_allclose(duals[SIDES:].sum(axis=0), weighted.sum(axis=0), atol=1e-12)
    if block.outputs == 1:
        np.testing.assert_allclose(duals[SIDES], weighted.clip(min=0).sum(axis=0))


def fenchel_gap(block, row, dual):
    """loss(z) + loss*(dual) - dual.z, with the conjugate by numerical maximization."""

    def tilted(z):
        return losses(block.name, block.y[[row]], z[None])[0] - dual @ z

    z = block.z[row, 0]
    return tilted(z) - minimize(tilted, z, method="Powell", tol=1e-12).fun


@pytest.mark.parametrize("name", [name for name in LOSSES if family_named(name).is_smooth])
def test_the_bounds_that_proofs_rest_on(name):
    block, rng = Block(name, 1, np.float64, spread=1), np.random.default_rng(1)
    family = block.loss
    rows = Rows(block.rows.y[:, None, None], block.z, np.array(family.shape), np.array(1.0))
    dual, gaps = family.dual_step(rows, rng.normal(size=block.z.shape))
    derivative = family.dual_step(rows, 0 * block.z)[0]
    for row in range(8):
        assert fenchel_gap(block, row, dual[row, 0]) <= gaps[row, 0] + 1e-9
        block.table[:], block.rows.weight[:] = 1, np.arange(ROWS) == row
        block.derive()
        if np.isfinite(family.pearson_bound):
            pearson = family.pearson_bound * block.duals[PEARSON, 0]
            for shrink in (0.1, 0.9):
                found = fenchel_gap(block, row, shrink * derivative[row, 0])
                assert found <= (1 - shrink) ** 2 * (1 - shrink / 2) * pearson + 1e-9
        least = losses(name, block.y[[row]], block.z[row])[0] - fenchel_gap(
            block, row, 0 * dual[row, 0]
        )
        assert family.saturated(block.rows.y)[row] == pytest.approx(least, abs=1e-6)

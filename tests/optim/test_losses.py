"""Each loss's compiled values and derivatives against its formula and finite differences."""

import numpy as np
import pytest
from paths import losses

from proxflow.kernels.lanes import lane_array
from proxflow.optim.losses import NO_SMOOTHING, HingeTangent, LaneSettings, Targets, loss_named

LOSSES = ["squared", "logistic", "multinomial", "hinge", "squared_hinge", "poisson"]
ROWS, STRATA, STEP = 40, 3, 1e-4


class Block:
    """Margins (rows, models, outputs), with rows in strata that each model weighs differently."""

    def __init__(self, name, models, dtype, spread=2):
        rng = np.random.default_rng(0)
        self.name, self.loss, self.dtype = name, loss_named(name), dtype
        self.outputs = 3 if name == "multinomial" else 1
        self.y = rng.integers(0, 2 if self.loss.kind == "binary" else 3, ROWS)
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

    def derive(self, second=False, smoothing=NO_SMOOTHING, loss=None):
        """Derivatives shaped like the margins, and (strata, models) sums of the loss."""
        lanes = self.z[0].size
        margins, table = lane_array(ROWS, lanes, self.dtype), lane_array(STRATA, lanes, self.dtype)
        margins[:, :lanes] = self.z.reshape(ROWS, lanes)
        table[:, :lanes] = self.table.repeat(self.outputs, axis=1)
        settings = LaneSettings(table, np.full_like(table[:1], smoothing), self.outputs)
        sums = np.zeros(table.shape)
        (loss or self.loss).derive(margins, self.rows, settings, second, sums)
        assert not margins[:, lanes:].any()
        return margins[:, :lanes].reshape(self.z.shape), sums[:, : lanes : self.outputs]

    def sums(self, values):
        return np.eye(STRATA)[self.rows.stratum].T * self.rows.weight @ values


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("models", [1, 24, 61])
@pytest.mark.parametrize("name", LOSSES)
def test_values_and_slopes(name, models, dtype):
    block = Block(name, models, dtype)
    slopes, sums = block.derive()
    np.testing.assert_allclose(sums, block.sums(block.values()), rtol=50 * np.finfo(dtype).eps)
    smooth = np.abs(np.abs(block.z) - 1) > STEP
    expected = block.shares * block.differences()[0]
    np.testing.assert_allclose(slopes[smooth], expected[smooth], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["squared", "logistic", "multinomial", "poisson"])
def test_curvatures(name, dtype):
    block = Block(name, 33, dtype)
    expected = block.shares * block.differences()[1]
    np.testing.assert_allclose(block.derive(second=True)[0], expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", LOSSES)
def test_stated_bounds_hold(name):
    block = Block(name, 33, np.float64)
    first, second = block.differences()
    assert np.abs(first).max() <= block.loss.slope_bound + 1e-6
    assert second.max() <= block.loss.curvature_bound + 1e-5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["logistic", "multinomial"])
def test_huge_margins_do_not_overflow(name, dtype):
    block = Block(name, 9, dtype, spread=1e4)
    slopes, sums = block.derive()
    np.testing.assert_allclose(sums, block.sums(block.values()), rtol=1e-6)
    np.testing.assert_allclose(slopes, block.shares * block.differences()[0], atol=1e-5)


def test_the_rounded_hinge_and_its_tangent():
    block, width = Block("hinge", 9, np.float64), 0.7
    signs = block.rows.y[:, None]
    short = 1 - signs * block.z[:, :, 0]
    pull = np.clip(short / width, 0, 1)
    slopes, sums = block.derive(smoothing=width)
    np.testing.assert_allclose(sums, block.sums(pull * short - width * pull**2 / 2))
    np.testing.assert_allclose(slopes, block.shares * (-signs * pull)[:, :, None])
    tangent_slopes, tangent_sums = block.derive(smoothing=width, loss=HingeTangent())
    np.testing.assert_allclose(tangent_slopes, slopes)
    np.testing.assert_allclose(tangent_sums, block.sums(pull * short))

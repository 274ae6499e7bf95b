"""SIMD vectors, and the elementary functions on them, against NumPy."""

import numba
import numpy as np
import pytest

from proxflow.kernels.elementary import exp, if_positive, log1p_unit, maximum, minimum
from proxflow.kernels.lanes import LANES, lane_array, load, spread, store, widen

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@numba.njit
def transcendental(x, exps, logs):
    for row in range(len(x)):
        store(exps, row, 0, exp(load(x, row, 0, LANES)))
        store(logs, row, 0, log1p_unit(load(x, row, 0, LANES)))


@numba.njit
def arithmetic(x, out):
    a, b = load(x, 0, 1, 24), load(x, 1, 1, 24)
    store(out, 0, 0, widen((2 - a) * b + -a / b))
    store(out, 1, 0, widen(maximum(a, b) - minimum(a, 0.5)))
    store(out, 2, 0, widen(if_positive(a, b) + spread(3, a)))


def exp_and_log(values, dtype):
    x = np.asarray(values, dtype).reshape(-1, LANES)
    exps, logs = np.empty_like(x), np.empty_like(x)
    transcendental(x, exps, logs)
    return x.astype(np.float64), exps, logs


def test_exp_is_right_to_the_last_bits(dtype):
    reach = 40 if dtype == np.float32 else 300
    x, found, _ = exp_and_log(np.linspace(-reach, reach, 8000), dtype)
    np.testing.assert_allclose(found, np.exp(x), rtol=3 * np.finfo(dtype).eps)


def test_exp_saturates(dtype):
    _, found, _ = exp_and_log([-np.inf, -1e30, -1e3, -39, 39, 1e3, 1e30, np.inf], dtype)
    assert np.isfinite(found * found).all()
    assert (found * found >= np.finfo(dtype).tiny).all()
    assert (np.diff(found) >= 0).all()


def test_log1p_is_right_to_the_last_bits(dtype):
    x, _, found = exp_and_log([*np.geomspace(1e-18, 1, 4000), *np.linspace(0, 1, 4000)], dtype)
    np.testing.assert_allclose(found, np.log1p(x), rtol=3 * np.finfo(dtype).eps)


def test_arithmetic_works_lane_by_lane_at_any_alignment(dtype):
    x, out = np.random.default_rng(0).normal(size=(2, 25)).astype(dtype), np.zeros((3, 24))
    x[0, 5] = 0
    arithmetic(x, out)
    a, b = x[:, 1:]
    expected = [(2 - a) * b - a / b, np.maximum(a, b) - np.minimum(a, 0.5), (a > 0) * b + 3]
    np.testing.assert_allclose(out, expected, atol=50 * np.finfo(dtype).eps)


def test_lane_arrays_are_padded_zeros_on_a_cache_line(dtype):
    for lanes, width in [(1, 8), (8, 8), (9, 16), (50, 56)]:
        array = lane_array(3, lanes, dtype)
        assert (array.shape, array.dtype, array.ctypes.data % 64) == ((3, width), dtype, 0)
        assert not array.any()

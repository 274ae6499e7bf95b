"""Sparse products and second moments against SciPy."""

import numpy as np
import pytest
from scipy.sparse import csr_array, random_array

from proxflow.kernels import products
from proxflow.kernels.hessians import add_cross_products, centre_halves

ROWS = 50
PRECISIONS = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def sparse(columns, dtype=np.float64, seed=0):
    """About three entries in a row, and none in some."""
    shape = ROWS, columns
    return random_array(shape, density=3 / columns, format="csr", dtype=dtype, rng=seed)


def parts(matrix):
    slots = np.zeros(matrix.nnz + products.LOOKAHEAD, np.uint32)
    slots[: matrix.nnz] = matrix.indices
    return matrix.indptr.astype(np.int64), slots[: matrix.nnz], matrix.data


@PRECISIONS
@pytest.mark.parametrize("factor_rows", [1, ROWS])
@pytest.mark.parametrize(
    ("lanes", "columns"),
    # Tiles are up to 48 lanes wide. The last case has coefficients enough to be prefetched.
    [(8, 30), (16, 30), (24, 30), (48, 30), (136, 30), (80, 4000)],
)
def test_products_with_many_models(lanes, columns, factor_rows, dtype):
    rng, x = np.random.default_rng(0), sparse(columns, dtype)
    w, z, factors = (
        rng.normal(size=(n, lanes)).astype(dtype) for n in (columns, ROWS, factor_rows)
    )
    margins, gradient, base = np.empty_like(z), w.copy(), z[:factor_rows]
    products.add_product(*parts(x), factors, w, base, margins)
    products.add_transposed_product(*parts(x), factors, z, gradient)
    rounding = 100 * np.finfo(dtype).eps
    np.testing.assert_allclose(margins, base + factors * (x @ w), atol=rounding)
    np.testing.assert_allclose(gradient, w + x.T @ (factors * z), atol=rounding)


@PRECISIONS
def test_dense_columns_are_centred_before_they_are_rounded(dtype):
    small = np.random.default_rng(0).integers(0, 9, (4, 10))
    out = np.empty((3, 5), dtype)
    products.select_dense(1e9 + small, np.array([3, 1]), np.array([1e9, 1e9 + 1]), 2, out)
    np.testing.assert_array_equal(out, [np.ones(5), small[3, 2:7], small[1, 2:7] - 1])


@PRECISIONS
@pytest.mark.parametrize("has_values", [True, False])
def test_narrowing_keeps_the_chosen_columns(has_values, dtype):
    x, chosen = sparse(30), [29, 4, 0, 17]
    slot_of = np.zeros(30, np.uint16)
    slot_of[chosen] = [1, 2, 3, 4]
    starts, slots = np.empty(ROWS - 9, np.int64), np.empty(x.nnz + 1, np.uint32)
    values, given = np.ones(x.nnz + 1, dtype), x.data if has_values else None
    products.select_sparse(
        x.indptr[10:].astype(np.int64), x.indices, given, slot_of, starts, slots, values
    )
    found = csr_array((values[: starts[-1]], slots[: starts[-1]], starts), shape=(ROWS - 10, 5))
    expected = x.toarray()[10:, chosen]
    np.testing.assert_allclose(
        found.toarray()[:, 1:], expected if has_values else expected > 0, 1e-7
    )
    assert slots[: starts[-1]].all()


@PRECISIONS
@pytest.mark.parametrize("stride", [1, 7, 10, 99])
def test_the_head_is_a_sample_of_rows_on_the_first_columns(stride, dtype):
    x = sparse(30, dtype)
    starts, slots, values = products.select_head(*parts(x), 12, stride)
    found = csr_array((values, slots, starts), shape=(len(starts) - 1, 12))
    np.testing.assert_array_equal(found.toarray(), x.toarray()[::stride, :12])


def test_halves_add_up_to_the_weighted_gram_matrix():
    left, right, half = sparse(20), sparse(20, seed=1), np.zeros((20, 20))
    weight = np.random.default_rng(0).integers(0, 4, ROWS).astype(float)
    for a, b in [(left, left), (left, right), (right, right)]:
        add_cross_products(*parts(a), *parts(b), weight, a is b, half)
    x = (left + right).toarray()
    np.testing.assert_allclose(half + half.T, x.T * weight @ x, atol=1e-12)


@pytest.mark.parametrize("size", [1, 16, 37])
def test_centring_halves_equals_centring_rows(size):
    rng = np.random.default_rng(0)
    x, mean, scale = rng.normal(size=(2, ROWS, size)), *rng.normal(size=(2, 2, size))
    x[:, :, 0], mean[:, 0] = 1, 0
    skew = rng.normal(size=(size, size))
    halves = x.mT @ x / 2 + skew - skew.T
    centre_halves(halves, mean, scale)
    centred = (x - mean[:, None]) * scale[:, None]
    np.testing.assert_allclose(halves, centred.mT @ centred, atol=1e-10)

import numpy as np
import pytest

from proxflow import ProxRegressor
from proxflow.data.compact import as_floats, compacted


@pytest.mark.parametrize(
    ("values", "itemsize"),
    [
        ((0, 255), 1),
        ((-128, 127), 1),
        ((0, 256), 8),
        ((-1, 128), 8),
        ((0, 0.5), 8),
        ((0, np.nan), 8),
        ((0, 2.0**40), 8),
    ],
)
def test_a_matrix_becomes_bytes_only_where_that_loses_nothing(values, itemsize):
    matrix = np.zeros((4, 1 << 14))
    matrix[2, -2:] = values
    stored = compacted(matrix)
    assert stored.itemsize == itemsize
    np.testing.assert_array_equal(as_floats(stored), matrix)


@pytest.mark.parametrize("settings", [{}, {"features.degree": 2}, {"features.bins": 4}])
def test_bytes_give_the_fit_of_floats(monkeypatch, settings):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 256, (1 << 14, 4)).astype(float)
    y = x[:, 0] * x[:, 1] / 1000 + rng.normal(size=len(x))
    compact = ProxRegressor(alpha=0.01, settings=settings).fit(x, y)
    monkeypatch.setattr("proxflow.data.compact._WORTH_IT", np.inf)
    plain = ProxRegressor(alpha=0.01, settings=settings).fit(x, y)
    np.testing.assert_allclose(compact.coef_, plain.coef_, rtol=1e-6, atol=1e-9)

"""Slabs on threads give what one call gives."""

import threading

import numpy as np
import pytest

from proxflow.kernels.slabs import by_slabs, driver_threads


@pytest.mark.parametrize(("rows", "threads", "calls"), [(10, 3, 1), (70_001, 1, 1), (70_001, 3, 3)])
def test_every_row_is_written_and_summed_once(rows, threads, calls):
    callers = []

    @by_slabs(2)
    def scale(matrix, out, factors):
        callers.append(threading.get_ident())
        out += matrix * factors
        return matrix.sum(axis=0)

    matrix, factors = np.random.default_rng(0).integers(0, 9, (rows, 4)), np.arange(4)
    out = np.zeros_like(matrix)
    with driver_threads(threads):
        assert (scale(matrix, out, factors) == matrix.sum(axis=0)).all()
    assert (out == matrix * factors).all()
    assert len(callers) == calls
    assert (threading.get_ident() in callers) == (calls == 1)

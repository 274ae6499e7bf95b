import numpy as np
import pytest

from proxflow.data.records import pack, unpack
from proxflow.data.table import Coded, Csr, Rows, Strings


def coded(*codes):
    return Coded(np.array(codes, np.int32), Strings(np.frombuffer(b"ab", np.uint8), np.arange(3)))


def test_round_trip_shares_memory():
    columns = tuple(coded(index, 0) for index in range(12))
    rows = Rows(2, np.ones((1, 2)), columns, sparse=Csr(np.arange(3), np.arange(2), None))
    again = unpack(Rows, pack(rows))
    assert type(again.count) is int
    assert again.count == 2
    assert again.numeric is rows.numeric
    assert [column.codes[0] for column in again.categorical] == list(range(12))
    assert again.sparse.columns is rows.sparse.columns
    assert (again.text, again.sparse.values, again.weight, again.group) == ((), None, None, None)


@pytest.mark.parametrize("target", [np.ones(2), coded(0, 1), None])
def test_a_union_keeps_its_kind(target):
    again = unpack(Rows, pack(Rows(2, np.ones((0, 2)), target=target)))
    assert type(again.target) is type(target)


def test_arrays_of_another_record_are_refused():
    with pytest.raises(KeyError, match="Rows"):
        unpack(Rows, pack(coded(0)))

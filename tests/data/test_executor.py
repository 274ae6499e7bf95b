from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from proxflow.data.chunks import MemoryChunk
from proxflow.data.executor import divide, read_ahead
from proxflow.data.threads import serial_blas


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 1000), min_size=1, max_size=40), st.integers(1, 9))
def test_runs_keep_the_order_and_share_the_rows(sizes, slots):
    runs = [[p.rows for p in run] for run in divide([MemoryChunk(n, {}) for n in sizes], slots)]
    assert [size for run in runs for size in run] == sizes
    assert len(runs) <= slots
    assert all(runs)
    assert max(map(sum, runs)) <= sum(sizes) / slots + max(sizes)


def test_blas_gets_its_threads_back_whoever_leaves_last():
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    before, first, second = blas_threads(), ExitStack(), ExitStack()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.enter_context, serial_blas()).result()
        other.submit(second.enter_context, serial_blas()).result()
        one.submit(first.close).result()
        assert blas_threads() == {1}
        other.submit(second.close).result()
        assert blas_threads() == before
        with threadpool_limits(1):
            assert blas_threads() == {1}


def test_the_next_piece_is_fetched_while_this_one_is_used():
    events = []

    class Piece(int):
        def prefetch(self):
            events.append(f"fetch {self}")

    for piece in read_ahead([Piece(0), Piece(1), Piece(2)]):
        events.append(f"use {piece}")
    assert events == ["fetch 1", "use 0", "fetch 2", "use 1", "use 2"]

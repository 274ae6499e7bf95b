from hypothesis import given, settings
from hypothesis import strategies as st

from proxflow.data.chunks import MemoryChunk
from proxflow.data.executor import divide, read_ahead


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 1000), min_size=1, max_size=40), st.integers(1, 9))
def test_runs_keep_the_order_and_share_the_rows(sizes, slots):
    runs = [[p.rows for p in run] for run in divide([MemoryChunk(n, {}) for n in sizes], slots)]
    assert [size for run in runs for size in run] == sizes
    assert len(runs) <= slots
    assert all(runs)
    assert max(map(sum, runs)) <= sum(sizes) / slots + max(sizes)


def test_the_next_piece_is_fetched_while_this_one_is_used():
    events = []

    class Piece(int):
        def prefetch(self):
            events.append(f"fetch {self}")

    for piece in read_ahead([Piece(0), Piece(1), Piece(2)]):
        events.append(f"use {piece}")
    assert events == ["fetch 1", "use 0", "fetch 2", "use 1", "use 2"]

import numpy as np
import pytest

from proxflow.kernels.calls import decode_calls, no_calls, pack_calls, take_calls


@pytest.mark.parametrize("people", [1, 15, 16, 17, 100])
def test_calls_come_back_as_they_were_packed(people):
    rng = np.random.default_rng(people)
    counts = rng.choice(np.array([0, 1, 2, -9], np.int8), (3, people))
    words, places = no_calls(4, people), np.array([3, 0, 1])
    pack_calls(counts, np.array([False, True, False]), places, words)
    expected = np.full((4, people), np.nan)
    expected[places] = np.where(counts < 0, np.nan, [counts[0], 2 - counts[1], counts[2]])

    kept = np.flatnonzero(np.arange(people) % 3 != 1)
    take_calls(words, kept, fewer := no_calls(4, len(kept)))
    order = rng.permutation(len(kept)).astype(np.uint32)
    fill, centres, out = rng.random(4), rng.random(4), np.empty((4, len(kept)))
    decode_calls(fewer, np.arange(4), order, fill, centres, out)
    expected = np.where(np.isnan(expected), fill[:, None], expected) - centres[:, None]
    np.testing.assert_array_equal(out, expected[:, kept[order]])

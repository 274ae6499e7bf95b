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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("people", [range(0), range(70, 71), range(40, 200, 3), range(199, 0, -1)])
def test_any_variants_of_any_people_are_decoded(people, dtype):
    rng = np.random.default_rng(0)
    counts, everything = rng.integers(-1, 3, (50, 200), np.int8), np.arange(50)
    pack_calls(counts, everything < 0, everything, words := no_calls(50, 200))
    variants, people = rng.choice(50, 37, replace=False), np.array(people, np.uint32)
    fill, centres, out = rng.random(37), rng.random(37), np.empty((37, len(people)), dtype)
    decode_calls(words, variants, people, fill, centres, out)
    picked = counts[variants][:, people]
    expected = np.where(picked < 0, fill[:, None], picked) - centres[:, None]
    np.testing.assert_array_equal(out, expected.astype(dtype))

"""What a cache keeps, and where."""

import pickle

import numpy as np

from proxflow.design.cache import BlockCache


class Item:
    def __init__(self, nbytes):
        self.nbytes = nbytes


def travelled(cache):
    return pickle.loads(pickle.dumps(cache))


def test_items_are_made_once_while_there_is_room():
    cache = BlockCache(100)
    first = cache.get("a", 90, lambda: Item(60))
    assert cache.get("b", 50, lambda: Item(1)) is None
    assert cache.get("c", 40, lambda: Item(40)).nbytes == 40
    assert cache.get("a", 90, lambda: Item(60)) is first


def test_a_cache_travels_empty_and_a_worker_keeps_only_the_latest():
    one, other = BlockCache(10**7), BlockCache(10**7)
    one.get("big", 10**6, lambda: np.zeros(10**6, np.uint8))
    assert len(pickle.dumps(one)) < 200
    item = travelled(one).get("a", 1, lambda: Item(1))
    assert travelled(one).get("a", 1, lambda: Item(1)) is item
    assert travelled(other).get("a", 1, lambda: Item(1)) is not item
    assert travelled(one).get("a", 1, lambda: Item(1)) is not item

"""What a shelf keeps, and where."""

import pickle

import numpy as np

from proxflow.engine.shelf import Shelf


class Item:
    def __init__(self, nbytes):
        self.nbytes = nbytes


def travelled(shelf):
    return pickle.loads(pickle.dumps(shelf))


def test_items_are_made_once_while_there_is_room():
    shelf = Shelf(100)
    first = shelf.get("a", 90, lambda: Item(60))
    assert shelf.get("b", 50, lambda: Item(1)) is None
    assert shelf.get("c", 40, lambda: Item(40)).nbytes == 40
    assert shelf.get("a", 90, lambda: Item(60)) is first


def test_a_shelf_travels_empty_and_a_worker_keeps_only_the_latest():
    one, other = Shelf(10**7), Shelf(10**7)
    one.get("big", 10**6, lambda: np.zeros(10**6, np.uint8))
    assert len(pickle.dumps(one)) < 200
    item = travelled(one).get("a", 1, lambda: Item(1))
    assert travelled(one).get("a", 1, lambda: Item(1)) is item
    assert travelled(other).get("a", 1, lambda: Item(1)) is not item
    assert travelled(one).get("a", 1, lambda: Item(1)) is not item

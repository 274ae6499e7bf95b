"""A small run is mostly imports. This keeps the garbage collector from adding a third to them."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

from proxflow.data.machine import share_heap


@contextmanager
def loading() -> Iterator[None]:
    """Modules live until the end, so no collection needs to look at them, not even the last."""
    share_heap()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.unregister(gc.freeze)
        atexit.register(gc.freeze)

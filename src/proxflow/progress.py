"""Progress bars for long stages. They are silent unless a command has turned them on."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from threading import Event

Advance = Callable[[int], object]

BAR_DELAY_SECONDS = 1.0
LOG_INTERVAL_SECONDS = 30.0

_shown = Event()


def show_progress() -> None:
    """Draw bars on standard error from now on."""
    _shown.set()


@contextmanager
def progress(name: str, total: int | None = None, unit: str = "") -> Iterator[Advance]:
    """Yield a function that moves the bar on. A stage that ends quickly never draws it."""
    if not _shown.is_set():
        yield lambda steps: None
    elif not sys.stderr.isatty():
        yield _Lines(name, total, unit)
    else:
        from tqdm import tqdm

        with tqdm(
            desc=name,
            total=total,
            unit=f" {unit}",
            unit_scale=unit in ("rows", "bytes"),
            leave=False,
            delay=BAR_DELAY_SECONDS,
            dynamic_ncols=True,
        ) as bar:
            yield bar.update


def above_bars() -> AbstractContextManager[None]:
    """Clears the bars for a message on standard error, and draws them again below it."""
    if "tqdm" not in sys.modules or not sys.stderr.isatty():
        return nullcontext()
    from tqdm import tqdm

    return tqdm.external_write_mode(file=sys.stderr)


class _Lines:
    """A log file would keep every redraw of a bar, so it gets a line now and then."""

    def __init__(self, name: str, total: int | None, unit: str) -> None:
        self.name = name
        self.of = f" of {total:,} {unit}" if total else f" {unit}"
        self.done = 0
        self.last = time.monotonic()

    def __call__(self, steps: int) -> None:
        self.done += steps
        if time.monotonic() - self.last >= LOG_INTERVAL_SECONDS:
            self.last = time.monotonic()
            logging.getLogger("proxflow").info("%s: %s%s", self.name, f"{self.done:,}", self.of)

"""Progress bars for long stages. They are silent unless a command has turned them on."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from threading import Event

Advance = Callable[[int], object]

_TERMINAL_DELAY = 1.0
_LOG_INTERVAL = 30.0
_shown = Event()


def show_progress() -> None:
    """Draw bars on standard error from now on."""
    _shown.set()


def above_bars() -> AbstractContextManager[None]:
    """Clears the bars for a message on standard error, and draws them again below it."""
    if "tqdm" not in sys.modules or not sys.stderr.isatty():
        return nullcontext()
    from tqdm import tqdm

    return tqdm.external_write_mode(file=sys.stderr)


@contextmanager
def progress(name: str, total: int | None = None, unit: str = "") -> Iterator[Advance]:
    """Yield a function that moves the bar on. A stage that ends quickly never draws it."""
    if not _shown.is_set():
        yield lambda steps: None
        return
    from tqdm import tqdm

    # A log file keeps every redraw, so it gets few.
    live = sys.stderr.isatty()
    with tqdm(
        desc=name,
        total=total,
        unit=f" {unit}" if unit else "",
        unit_scale=total is None or total >= 10_000,
        file=sys.stderr,
        leave=False,
        delay=_TERMINAL_DELAY if live else _LOG_INTERVAL,
        mininterval=0.1 if live else _LOG_INTERVAL,
        dynamic_ncols=live,
    ) as bar:
        yield bar.update

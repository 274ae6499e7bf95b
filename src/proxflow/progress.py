"""Progress of long stages, as bars or as lines. Silent unless a command has turned it on."""

import logging
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from threading import Event

Advance = Callable[[int], object]

BAR_DELAY_SECONDS = 1.0
LOG_INTERVAL_SECONDS = 30.0
PATH_LOG_INTERVAL_SECONDS = 2.0


@dataclass(frozen=True)
class Batch:
    """Lambdas that have just been fitted."""

    lambdas: Sequence[float]
    validation_loss: Sequence[float]
    """For each, the mean over the folds. NaN without folds."""
    passes: float
    """Over the data, since the path began."""
    gap: float
    """The largest proven relative distance from the optimum, among the batch's fits."""


@dataclass(frozen=True)
class PathState:
    """A path of lambdas, as far as it has got."""

    lambdas: tuple[float, ...]
    validation_loss: tuple[float, ...]
    lambdas_done: int
    lambdas_total: int
    may_end_early: bool
    """Then the total and the time left are upper bounds."""
    passes: int
    gap: float
    seconds_left: float
    """At the pace of the last batch, since smaller lambdas cost more."""

    def __str__(self) -> str:
        bound = "at most " if self.may_end_early else ""
        facts = [f"{self.lambdas_done} of {bound}{self.lambdas_total} lambdas"]
        if losses := [loss for loss in self.validation_loss if math.isfinite(loss)]:
            facts.append(f"validation loss {losses[-1]:.5g} (best {min(losses):.5g})")
        facts += [f"{self.passes:,} passes", f"gap {self.gap:.0e}"]
        return ", ".join([*facts, f"{bound}{duration(self.seconds_left)} left"])


_shown = Event()
_listener: ContextVar[Callable[[PathState], None] | None] = ContextVar("listener", default=None)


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


@contextmanager
def path_progress(total: int, *, may_end_early: bool = False) -> Iterator[Callable[[Batch], None]]:
    """Yield the function to call after each batch of a path with `total` lambdas."""
    lambdas: list[float] = []
    losses: list[float] = []
    reported = logged = time.monotonic()
    in_lines = _shown.is_set() and not sys.stderr.isatty()

    def report(batch: Batch) -> None:
        nonlocal reported, logged
        before, reported = reported, time.monotonic()
        lambdas.extend(map(float, batch.lambdas))
        losses.extend(map(float, batch.validation_loss))
        left = (reported - before) / max(len(batch.lambdas), 1) * (total - len(lambdas))
        state = PathState(
            lambdas=tuple(lambdas),
            validation_loss=tuple(losses),
            lambdas_done=len(lambdas),
            lambdas_total=total,
            may_end_early=may_end_early,
            passes=round(batch.passes),
            gap=max(float(batch.gap), 0.0),
            seconds_left=round(left, 1),
        )
        announce(state)
        if not in_lines:
            advance(len(batch.lambdas))
        elif reported - logged >= PATH_LOG_INTERVAL_SECONDS:
            logged = reported
            logging.getLogger("proxflow").info("fit: %s", state)

    with progress("fit", None if may_end_early else total, "lambdas") as advance:
        yield report


@contextmanager
def listening(listener: Callable[[PathState], None]) -> Iterator[None]:
    """Paths that this thread fits in the meantime tell the listener after each batch."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def announce(state: PathState) -> None:
    if listener := _listener.get():
        listener(state)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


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

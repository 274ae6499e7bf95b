"""How work reaches chunks. Every loop over data goes through an `Executor`."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from typing import Protocol, TypeVar


class Piece(Protocol):
    """A chunk, or any handle on some rows."""

    @property
    def rows(self) -> int: ...

    def prefetch(self) -> None: ...


P = TypeVar("P", bound=Piece)
T = TypeVar("T")
R = TypeVar("R")

ITEMS_PER_SLOT = 2
"""How many items of a `map`, or their results, are held at once for each slot."""


@dataclass(frozen=True)
class Budget:
    """What a stage may use, after the interpreter and the libraries have had their share."""

    slots: int
    """Tasks that run at once."""
    task_bytes: int
    """Anonymous memory for each of those tasks."""
    driver_bytes: int
    """Anonymous memory for the process that steers them."""


class Executor(Protocol):
    """`name` labels the tasks on the dashboard. Work is picklable, and may run more than once."""

    @property
    def budget(self) -> Budget: ...

    def reduce(
        self,
        name: str,
        pieces: Sequence[P],
        work: Callable[[Iterable[P]], R],
        merge: Callable[[R, R], R],
    ) -> R:
        """One pass: `work` folds each run of neighbouring pieces, and `merge` joins them in order.

        Runs have about equal rows, one run a slot. Neither function may change its arguments.
        """

    def map(self, name: str, items: Iterable[T], work: Callable[[T], R]) -> Iterator[R]:
        """`work` on each item, in order. Items are drawn lazily, a few per slot at a time."""


def divide(pieces: Sequence[P], slots: int) -> list[Sequence[P]]:
    """At most `slots` runs of neighbours. A piece joins the share that holds its middle row."""
    sizes = [max(piece.rows, 1) for piece in pieces]
    total = sum(sizes)
    shares = [
        (2 * end - size) * slots // (2 * total)
        for size, end in zip(sizes, accumulate(sizes), strict=True)
    ]
    ends = list(accumulate(len(list(members)) for _, members in groupby(shares)))
    return [pieces[start:end] for start, end in pairwise([0, *ends])] or [pieces]


def read_ahead(run: Sequence[P]) -> Iterator[P]:
    """Each piece in turn, with the next one on its way from disk."""
    for index, piece in enumerate(run):
        if index + 1 < len(run):
            run[index + 1].prefetch()
        yield piece


def in_order(
    items: Iterable[T], start: Callable[[T], AbstractContextManager[Callable[[], R]]], slots: int
) -> Generator[R]:
    """The sliding window of a `map`. `start` begins a task and gives the wait for its result;
    leaving its context abandons the task."""
    window: deque[tuple[ExitStack, Callable[[], R]]] = deque()

    def oldest() -> R:
        task, result = window.popleft()
        with task:
            return result()

    try:
        for item in items:
            task = ExitStack()
            window.append((task, task.enter_context(start(item))))
            if len(window) >= ITEMS_PER_SLOT * slots:
                yield oldest()
        while window:
            yield oldest()
    finally:
        for task, _ in window:
            task.close()

"""How work reaches chunks. Every loop over data goes through an `Executor`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar


class Piece(Protocol):
    """A chunk, or any handle on some rows."""

    @property
    def rows(self) -> int: ...

    def prefetch(self) -> None: ...


P = TypeVar("P", bound=Piece)
T = TypeVar("T")
R = TypeVar("R")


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

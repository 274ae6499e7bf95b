"""One pass over scored rows, into summaries whose size does not grow with the rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from proxflow.data.executor import Executor, Piece
from proxflow.metrics.scores import Scored, ScoreSource


class Tally(Protocol):
    def add(self, block: Scored, random: np.random.Generator) -> None: ...

    def joined(self, other: Self) -> Self:
        """The tally of both sets of rows. Neither side changes."""


T = TypeVar("T", bound=Tally)


@dataclass(frozen=True)
class _Numbered:
    """The number seeds a piece's random draws, so the number of workers has no effect on them."""

    number: int
    piece: Piece

    @property
    def rows(self) -> int:
        return self.piece.rows

    def prefetch(self) -> None:
        self.piece.prefetch()


def tally_all(
    name: str, source: ScoreSource, executor: Executor, starts: Sequence[Callable[[], T]]
) -> list[T]:
    """Fill several tallies in one pass. Each of `starts` makes an empty one."""
    pieces = [_Numbered(number, piece) for number, piece in enumerate(source.pieces)]
    work = partial(_fill, source.read, starts)
    return executor.reduce(name, pieces, work, _join) if pieces else work(())


def tally(name: str, source: ScoreSource, executor: Executor, start: Callable[[], T]) -> T:
    return tally_all(name, source, executor, [start])[0]


def _fill(
    read: Callable[[Any], Iterable[Scored]],
    starts: Sequence[Callable[[], T]],
    pieces: Iterable[_Numbered],
) -> list[T]:
    tallies = [start() for start in starts]
    for numbered in pieces:
        random = np.random.default_rng(numbered.number)
        for block in read(numbered.piece):
            if len(block.y):
                for each in tallies:
                    each.add(block, random)
    return tallies


def _join(left: list[T], right: list[T]) -> list[T]:
    return [a.joined(b) for a, b in zip(left, right, strict=True)]

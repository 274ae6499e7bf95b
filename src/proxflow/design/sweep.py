"""The one loop over a design's rows. It counts passes, the unit of cost."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import TypeVar

import numpy as np

from proxflow.data.design import Design, Scaling
from proxflow.data.executor import Executor
from proxflow.data.machine import this_machine
from proxflow.design.blocks import Span

R = TypeVar("R")

_SPANS_PER_SLOT = 8
_LEAST_SPAN = 256
_SAMPLE_RUNS = 128
_NOT_WORTH_SENDING = 8e6
"""Nanoseconds of work that take longer to hand out than to do."""


class Sweep:
    def __init__(self, design: Design, scaling: Scaling, executor: Executor) -> None:
        self.executor = executor
        self.driver_threads = min(executor.budget.slots, this_machine().cores)
        self.passes = 0.0
        factors = scaling.row_factors or (None,) * len(design.chunks)
        self.chunks = [
            Span(position, chunk, factors[position], 0, chunk.rows)
            for position, chunk in enumerate(design.chunks)
            if chunk.rows
        ]
        self.rows = sum(span.rows for span in self.chunks)
        self.most_rows = max(span.rows for span in self.chunks)
        self.spans = self._even_spans(executor.budget.slots)

    def run(
        self,
        name: str,
        work: Callable[[Iterable[Span]], R],
        nanoseconds: float,
        spans: Sequence[Span] | None = None,
        merge: Callable[[R, R], R] = operator.add,
    ) -> R:
        """`nanoseconds` estimates the work over all rows. A sample counts as part of a pass."""
        spans = spans or self.spans
        share = sum(span.rows for span in spans) / self.rows
        self.passes += share
        if nanoseconds * share < _NOT_WORTH_SENDING and len(self.chunks) <= _SPANS_PER_SLOT:
            return work(self.chunks if share == 1 else spans)
        return self.executor.reduce(name, spans, work, merge)

    def sample(self, rows: float) -> Sequence[Span]:
        """About this many rows, in evenly spaced runs, since a file may be sorted."""
        if rows >= 0.7 * self.rows:
            return self.spans
        length = max(int(rows / _SAMPLE_RUNS), _LEAST_SPAN)
        firsts = np.linspace(0, self.rows - length, max(int(rows / length), 2)).astype(int)
        return self._cut(firsts.tolist(), (firsts + length).tolist())

    def _even_spans(self, slots: int) -> Sequence[Span]:
        """Few chunks would leave slots idle, so they are cut where the slots' shares meet."""
        if len(self.chunks) >= _SPANS_PER_SLOT * slots * 2:
            return self.chunks
        edges = np.linspace(0, self.rows, max(min(slots, self.rows // _LEAST_SPAN), 1) + 1)
        return self._cut(edges[:-1].astype(int).tolist(), edges[1:].astype(int).tolist())

    def _cut(self, firsts: list[int], lasts: list[int]) -> list[Span]:
        starts = [0, *accumulate(span.rows for span in self.chunks)]
        spans = []
        for first, last in zip(firsts, lasts, strict=True):
            index = int(np.searchsorted(starts, first, side="right")) - 1
            while starts[index] < last:
                chunk, start = self.chunks[index], starts[index]
                spans.append(
                    replace(chunk, first=max(first - start, 0), last=min(last - start, chunk.rows))
                )
                index += 1
        return spans

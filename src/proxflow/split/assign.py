"""The split: one sweep counts the rows, and a second writes each row's part."""

from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Ints
from proxflow.config.settings import CvConfig, DataConfig
from proxflow.data.chunks import Chunk, Sink
from proxflow.data.design import Resampling
from proxflow.data.executor import Executor
from proxflow.data.records import unpack
from proxflow.data.table import Rows, Table
from proxflow.errors import ProxflowError
from proxflow.split.census import Census, RowTraits
from proxflow.split.levels import level_indices
from proxflow.split.ranks import Deck
from proxflow.split.rule import HOLDOUT, Layout, Rule
from proxflow.split.units import Units

UNUSED = -2
"""The part of a row that has weight 0, or that no fit trains or validates on."""


@dataclass(frozen=True)
class SplitChunk:
    """A table chunk with the parts of its rows."""

    index: int
    chunk: Chunk
    parts: Chunk
    earlier: int
    """Cross-validation rows in the chunks before this one."""

    @property
    def rows(self) -> int:
        return self.chunk.rows

    def prefetch(self) -> None:
        self.chunk.prefetch()

    def load(self) -> tuple[Rows, Ints]:
        return unpack(Rows, self.chunk.load()), self.parts.load()["part"]


@dataclass(frozen=True)
class Split:
    folds: Resampling
    parts: tuple[Chunk, ...]
    """Beside each table chunk: array `part`, which is negative outside cross-validation."""
    chunk_rows: Ints
    """(chunks,) cross-validation rows."""
    holdout_rows: int

    def beside(self, table: Table) -> list[SplitChunk]:
        earlier = (np.cumsum(self.chunk_rows) - self.chunk_rows).tolist()
        return list(map(SplitChunk, range(len(self.parts)), table.chunks, self.parts, earlier))

    def cross_validated(self, table: Table) -> list[SplitChunk]:
        """The chunks that have a row in some part."""
        return [piece for piece in self.beside(table) if self.chunk_rows[piece.index]]


def in_part_order(part: Ints) -> Ints:
    """A chunk's cross-validation rows, in the order in which a design stores them."""
    return np.argsort(part, kind="stable")[np.count_nonzero(part < 0) :]


def split(table: Table, data: DataConfig, cv: CvConfig, sink: Sink, executor: Executor) -> Split:
    """Divide the rows. The result depends on their order and the seed, not on the chunks."""
    traits = RowTraits(table.labels, cv.seed)
    census = executor.reduce("split-count", table.chunks, traits.census, Census.merge)
    strata = np.array(census.strata)
    if not strata.any():
        raise ProxflowError(f"data.weight: column {table.schema.weight!r} is 0 in every row.")
    rule = Rule.choose(table.schema, census, data, cv)
    layout = rule.lay_out(census.units)
    deck = Deck.shuffled(strata.sum(0), cv.seed)
    dealer = _Dealer(traits, rule, deck, census.units, layout, sink)
    hands = map(_Hand, range(len(strata)), table.chunks, strata.cumsum(0) - strata)
    parts, counts = zip(*executor.map("split", hands, dealer), strict=True)

    _, held, rows = np.split(np.array(counts), [1, 2], axis=1)
    _check_sizes(rule, layout.folds, rows.sum(0), int(held.sum()), int(strata.sum()))
    return Split(layout.folds, parts, rows.sum(1), int(held.sum()))


@dataclass(frozen=True)
class _Hand:
    index: int
    chunk: Chunk
    earlier: Ints
    """Rows of each class in the chunks before."""


@dataclass(frozen=True)
class _Dealer:
    traits: RowTraits
    rule: Rule
    deck: Deck
    units: Units | None
    layout: Layout
    sink: Sink

    def __call__(self, hand: _Hand) -> tuple[Chunk, Ints]:
        """The stored parts, and how many rows each has, from `UNUSED` up."""
        rows = unpack(Rows, hand.chunk.load())
        folds = self.layout.folds
        part = self._parts(rows, hand.earlier)
        idle = np.flatnonzero(~(folds.trains | folds.validates).any(1))
        part[np.isin(part, idle)] = UNUSED
        counts = np.bincount(part - UNUSED, minlength=len(folds.trains) - UNUSED)
        return self.sink.write(f"parts-{hand.index:06}", rows.count, {"part": part}), counts

    def _parts(self, rows: Rows, earlier: Ints) -> Ints:
        rule, layout, used = self.rule, self.layout, self.traits.used(rows)
        strata, keys = self.traits.strata(rows, used), self.traits.unit_keys(rows, used)
        ranks = self.deck.ranks(strata, earlier)
        if keys is None or self.units is None or layout.cell_of_unit is None:
            cells = rule.deal(self.deck.offsets[strata] + ranks)
        else:
            cells = layout.cell_of_unit[self.units.find(keys)]
        held = cells == HOLDOUT
        if rule.fold_names and rows.fold is not None:
            cells = level_indices(rows.fold, rule.fold_names)[used]
        thinned = self.deck.quantiles(strata, ranks) > rule.fraction
        part = np.full(rows.count, UNUSED, np.int16)
        part[used] = np.where(held, HOLDOUT, layout.part_of_cell[cells] + layout.thinned * thinned)
        return part


def _check_sizes(rule: Rule, folds: Resampling, part_rows: Ints, held: int, total: int) -> None:
    if rule.holdout and not held:
        raise ProxflowError(
            f"data.holdout: {rule.holdout} of {total} rows is no row at all.\nRaise or remove it."
        )
    if not (part_rows @ folds.validates)[folds.validates.any(axis=0)].all():
        raise ProxflowError(
            f"cv.folds: {total} rows are too few for {rule.describe()}.\n"
            "Lower cv.folds, or set it to 0 and give one lambda."
        )
    if not (part_rows @ folds.trains).all():
        key = "fraction" if rule.fraction < 1 else "holdout"
        raise ProxflowError(
            f"data.{key} leaves a fit with none of the {total} rows to train on.\n"
            f"{'Raise' if rule.fraction < 1 else 'Lower'} or remove it."
        )

"""One pass over the training rows sums the weight, target and prediction of every level."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csc_array

from proxflow.arrays import Floats, Ints, Mask
from proxflow.data.executor import Executor
from proxflow.data.table import Labels, Rows, label_indices
from proxflow.effects.fitted import Fitted, training_rows
from proxflow.effects.levels import MISSING, Levels, Listing, listings
from proxflow.effects.numbers import effect_at, number_listing
from proxflow.features import Featurizer
from proxflow.features.batch import Batch
from proxflow.features.terms.bins import Bins
from proxflow.features.terms.numbers import MissingFlags
from proxflow.model import Model
from proxflow.model.model import probabilities
from proxflow.split import SplitChunk

_SAMPLED_CHUNKS = 8
_SAMPLED_ROWS = 100_000
_SLICE_BYTES = 2**24


@dataclass(frozen=True)
class Effect:
    """Means are per unit of weight, and NaN for a bin that has none."""

    levels: Levels
    weight: Floats
    """(levels,) the sum of the rows' weights, times their exposure under a log link."""
    actual: Floats
    """(levels, outputs) the mean target, or the share of the output's class."""
    expected: Floats


@dataclass(frozen=True)
class Effects:
    columns: list[Effect]
    rows: int
    """All training rows. A model of plain numbers has no level to report exactly, so there a
    sample stands in for the rest."""


def measure_effects(fitted: Fitted, executor: Executor) -> Effects:
    folds, pieces = fitted.design.folds, fitted.split.cross_validated(fitted.table)
    parts = np.flatnonzero(folds.trains[:, folds.full])
    spaced = pieces[:: (len(pieces) - 1) // _SAMPLED_CHUNKS + 1]
    listed = list(listings(fitted))
    pieces, most = (pieces, None) if listed else (spaced, _SAMPLED_ROWS // len(spaced))
    listed += filter(None, [number_listing(fitted, spaced, parts, executor)])
    if not listed:
        return Effects([], 0)
    gaps = _gaps(fitted, listed)
    counters = Featurizer.of(each.counter for each in (*listed, gaps))
    labels = fitted.table.labels if fitted.model.task.classes else None
    work = _Summer(fitted.model, labels, counters, parts, most)
    sums = executor.reduce("effects", pieces, work, operator.add)
    starts = dict(zip(map(id, counters.terms), counters.starts, strict=False))
    missing = {each.column: (each, sums[starts[id(gaps.counter)] :]) for each in gaps.columns}
    columns = [
        _effect(fitted, levels, sums[starts[id(listing.counter)] :], missing.get(levels.column))
        for listing in listed
        for levels in listing.columns
    ]
    return Effects(columns, int(sums[-1, 0]))


def _gaps(fitted: Fitted, listed: Sequence[Listing]) -> Listing:
    """A missing number is in no range, so it is counted apart."""
    ranged = [j for each in listed if isinstance(each.counter, Bins) for j in each.counter.columns]
    names = fitted.table.schema.numeric
    for index, term in enumerate(fitted.featurizer.terms):
        if isinstance(term, MissingFlags):
            wanted = np.isin(term.columns, ranged)
            columns, weights = term.columns[wanted], fitted.weights_of(index)[wanted]
            found = [
                Levels(names[column], [MISSING], np.array([place]), weights[[place]])
                for place, column in enumerate(columns.tolist())
            ]
            return Listing(MissingFlags(columns), found)
    return Listing(MissingFlags(np.empty(0, np.int64)), [])


def _effect(
    fitted: Fitted, levels: Levels, sums: Floats, gap: tuple[Levels, Floats] | None
) -> Effect:
    """`sums` starts at the first place of the levels' counter."""
    sums = sums[levels.places]
    if gap and levels.edges is not None:
        missing, its_sums = gap
        coefficient = missing.coefficients
        if levels.medians is not None:
            column = fitted.table.schema.numeric.index(levels.column)
            coefficient = coefficient + effect_at(fitted, column, np.array([np.nan]))
        coefficients = np.vstack([levels.coefficients, coefficient])
        levels = replace(levels, names=[*levels.names, MISSING], coefficients=coefficients)
        sums = np.vstack([sums, its_sums[missing.places]])
    if levels.edges is None:
        levels, sums = _only(levels, sums[:, 0] > 0), sums[sums[:, 0] > 0]
    with np.errstate(invalid="ignore"):
        actual, expected = np.hsplit(sums[:, 1:] / sums[:, :1], 2)
    return Effect(levels, sums[:, 0], actual, expected)


def _only(levels: Levels, kept: Mask) -> Levels:
    names = [name for name, is_kept in zip(levels.names, kept, strict=True) if is_kept]
    return Levels(levels.column, names, levels.places[kept], levels.coefficients[kept])


@dataclass(frozen=True)
class _Summer:
    model: Model
    labels: Labels | None
    """The table's own, for classes."""
    counters: Featurizer
    parts: Ints
    most: int | None
    """Rows of a chunk."""

    def __call__(self, pieces: Iterable[SplitChunk]) -> Floats:
        """(places + 1, 1 + 2 outputs) as in `_terms`. The last row only counts the rows."""
        places = self.counters.address_space
        sums = np.zeros((places + 1, 1 + 2 * len(self.model.linear.intercept)))
        for piece in pieces:
            rows, chosen = training_rows(piece, self.parts, self.most)
            sums[-1, 0] += len(chosen)
            for indicators, terms in self._slices(rows, chosen):
                sums[:-1] += indicators @ terms
        return sums

    def _slices(self, rows: Rows, chosen: Ints) -> Iterator[tuple[csc_array, Floats]]:
        """(places, rows) indicators, with the terms of those rows."""
        if not len(chosen):
            return
        margins, done = self.model.linear.margins(rows, chosen).values, 0
        assert rows.target is not None
        y = label_indices(rows.target, self.labels) if self.labels else rows.target
        assert isinstance(y, np.ndarray)
        for encoded in self.counters.encode(Batch(rows, chosen), _SLICE_BYTES):
            order = encoded.order
            terms = self._terms(rows, order, y[order], margins[done : (done := done + len(order))])
            for block in encoded.sparse:
                entries = np.ones(len(block.columns)), block.columns, block.starts
                yield csc_array(entries, (self.counters.address_space, len(order))), terms

    def _terms(self, rows: Rows, order: Ints, y: Floats | Ints, margins: Floats) -> Floats:
        """Each row's exposure, actual values and expected values, all times its weight."""
        task, exposure = self.model.task, np.ones(len(order))
        if task.classes:
            classes = np.arange(len(task.classes)) if margins.shape[1] > 1 else [task.positive]
            actual = y[:, None] == classes
            if task.gives_probabilities:
                expected = probabilities(task, margins)[:, classes]
            else:
                expected = task.decide(margins)[:, None] == classes
        else:
            actual, expected = y, task.expect(margins)
            if rows.offset is not None and task.family.link.multiplies:
                exposure = np.exp(rows.offset[order], dtype=np.float64)
        terms = np.column_stack([exposure, actual, expected])
        return terms if rows.weight is None else terms * rows.weight[order, None]

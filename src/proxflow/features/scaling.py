"""Each fit's IDF, means, variances and multipliers, from its own training rows."""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.config.settings import FeatureConfig
from proxflow.data.chunks import Chunk, Sink
from proxflow.data.design import Design, FeatureRows, PartTotals, Scaling
from proxflow.data.executor import Budget, Executor
from proxflow.data.records import unpack
from proxflow.errors import ProxflowError
from proxflow.features.featurizer import Block, Featurizer
from proxflow.features.moments import (
    MOMENT_BYTES,
    Spread,
    by_fit,
    merge_moments,
    no_moments,
    spread_of,
)
from proxflow.features.room import require_room
from proxflow.features.sparse import or_empty
from proxflow.features.sweeps import Sweeper
from proxflow.features.terms.genotypes import call_moments
from proxflow.features.tfidf import FactorWriter, document_count, plain_idf, smooth_idf
from proxflow.kernels.lanes import padded
from proxflow.kernels.moments import add_dense_moments


def scale(
    featurizer: Featurizer, design: Design, features: FeatureConfig, sink: Sink, executor: Executor
) -> Scaling:
    shape = design.features, design.folds.fits
    needed = 3 * 8 * shape[0] * shape[1]  # The result's three matrices.
    require_room(executor.budget, needed, f"scaling {shape[0]:,} features for {shape[1]} fits")
    slabs = _dense_sums(design, executor)
    _, sums = first = next(slabs)
    totals = PartTotals(sums.rows, sums.weight, sums.class_weight if design.labels else None)
    sweeper = Sweeper(design, totals, sums.weighted, executor)

    scaling = Scaling(np.ones(shape), np.empty(shape), np.empty(shape), None, None, totals)
    if any(block.is_text for block in featurizer.blocks) and features.text_weighting == "tfidf":
        scaling = _with_idf(scaling, featurizer, features, sweeper, sink)
        sweeper = replace(sweeper, row_factors=scaling.row_factors)

    has_units = featurizer.dense_has_units
    for places, sums in chain([first], slabs):
        with np.errstate(invalid="ignore"):
            dense = spread_of(by_fit(sums.moments, design.folds.trains))
        _enter(scaling, places, dense, features, has_units[places])
    for b, block in enumerate(featurizer.blocks):
        for members in _slabs(sweeper, block):
            spread = _sparse_spread(sweeper, block, features, b, design.addresses[members])
            _enter(scaling, design.dense + members, spread, features, block.has_units)
    _check_finite(scaling, design)
    return scaling


@dataclass(frozen=True)
class _PartSums:
    rows: Ints
    weight: Floats
    class_weight: Floats
    moments: Floats
    weighted: bool

    def merge(self, other: "_PartSums") -> "_PartSums":
        return _PartSums(
            self.rows + other.rows,
            self.weight + other.weight,
            self.class_weight + other.class_weight,
            merge_moments(self.moments, other.moments),
            self.weighted or other.weighted,
        )


def _dense_sums(design: Design, executor: Executor) -> Iterator[tuple[Ints, _PartSums]]:
    """The dense features, as many at a time as a pass can hold. It reads no other column."""
    parts, fits = design.folds.trains.shape
    classes = len(design.labels.names) if design.labels else 0
    size = _slab_size(executor.budget, MOMENT_BYTES * max(parts, fits))
    plain = design.first_variant
    starts = [*range(0, plain, size), *range(plain, design.dense, size)] or [0]
    for start, stop in pairwise([*starts, design.dense]):
        fill = design.fill[start - plain : stop - plain] if stop > plain else None
        work = partial(_sum_parts, parts, slice(start, stop), fill, classes)
        yield np.arange(start, stop), executor.reduce("scale", design.chunks, work, _PartSums.merge)


def _sum_parts(
    parts: int, dense: slice, fill: Floats | None, classes: int, chunks: Iterable[Chunk]
) -> _PartSums:
    """The `dense` features are variants if there is a `fill` for them."""
    counts = np.zeros(parts, np.int64)
    cells = np.zeros((parts, max(classes, 1)))
    moments = no_moments(parts, dense.stop - dense.start)
    weighted = False
    for chunk in chunks:
        rows = unpack(FeatureRows, chunk.load())
        counts += np.diff(rows.part_starts)
        cell = np.repeat(np.arange(parts) * cells.shape[1], np.diff(rows.part_starts))
        if rows.label is not None:
            cell += rows.label
        cells += np.bincount(cell, rows.weight, cells.size).reshape(cells.shape)
        weight = or_empty(rows.weight)
        if fill is not None:
            assert rows.calls is not None and rows.people is not None
            words = rows.calls[dense.start - len(rows.dense) : dense.stop - len(rows.dense)]
            own = call_moments(words, rows.people, fill, rows.part_starts, weight)
            moments = merge_moments(moments, own)
        elif moments.size:
            add_dense_moments(rows.dense[dense], rows.part_starts, weight, moments)
        weighted |= rows.weight is not None
    return _PartSums(counts, cells.sum(1), cells, moments, weighted)


def _with_idf(
    scaling: Scaling, featurizer: Featurizer, features: FeatureConfig, sweeper: Sweeper, sink: Sink
) -> Scaling:
    """Put the IDF in the multipliers, and store the row factors that follow from it."""
    design, idf = sweeper.design, scaling.multiplier[sweeper.design.dense :]
    documents = document_count(scaling.totals, design.folds)
    smooth, words = features.idf == "smooth", {}
    for b, block in enumerate(featurizer.blocks):
        if block.is_text:
            words[b] = np.flatnonzero(block.holds(design.addresses))
            for members in _slabs(sweeper, block):
                share = sweeper.shares(b, design.addresses[members])
                idf[members] = smooth_idf(share, documents) if smooth else plain_idf(share)
    scaling = replace(scaling, idf=scaling.multiplier[:, design.folds.full].copy())
    if not smooth:
        return scaling
    squared = np.vstack([np.zeros(design.folds.fits), *(idf[m] ** 2 for m in words.values())])
    addresses = {b: design.addresses[members] for b, members in words.items()}
    writer = FactorWriter(addresses, squared, design.address_space, sink)
    factors = sweeper.executor.reduce("scale-rows", sweeper.pieces, writer, operator.add)
    return replace(scaling, row_factors=factors)


def _slabs(sweeper: Sweeper, block: Block) -> Iterator[Ints]:
    """A block's places among the design's addresses, as many at a time as one pass can hold."""
    members = np.flatnonzero(block.holds(sweeper.design.addresses))
    parts, fits = sweeper.design.folds.trains.shape
    each = 8 * padded(2 * max(parts, fits))
    if not block.is_binary and not (block.is_text and sweeper.row_factors):
        each = max(each, MOMENT_BYTES * max(parts, fits))
    size = _slab_size(sweeper.executor.budget, each)
    return (members[start : start + size] for start in range(0, len(members), size))


def _slab_size(budget: Budget, each: int) -> int:
    """The driver holds every task's result, and a few arrays derived from their sum."""
    room = min(budget.task_bytes // 2, budget.driver_bytes // 2 // (budget.slots + 3))
    return max(room // each, 1)


def _sparse_spread(
    sweeper: Sweeper, block: Block, features: FeatureConfig, b: int, addresses: Ints
) -> Spread:
    if block.is_binary:
        return sweeper.indicators(b, addresses)
    if block.is_text and sweeper.row_factors:
        return sweeper.normalized(b, addresses, with_extent=features.scaling == "minmax")
    return sweeper.values(b, addresses)


def _enter(
    scaling: Scaling, places: Ints, spread: Spread, features: FeatureConfig, has_units: Mask | bool
) -> None:
    """Fill in some features."""
    scaling.mean[places], scaling.variance[places] = spread.mean, spread.variance
    divided = np.reshape({"none": False, "auto": has_units}.get(features.scaling, True), (-1, 1))
    if not divided.any():
        return
    variance, idf = spread.variance, scaling.multiplier[places]
    width = spread.extent if features.scaling == "minmax" else np.sqrt(variance)
    # idf / width(idf * x) is 1 / width(x), unless the IDF is 0.
    np.divide(1, width, out=idf, where=divided & (variance > 0) & (idf > 0))
    scaling.multiplier[places] = idf


def _check_finite(scaling: Scaling, design: Design) -> None:
    if np.isfinite(scaling.variance).all():
        return
    source = design.source[np.argmin(np.isfinite(scaling.variance).all(1))]
    what = f"Column {design.inputs[source]!r}" if source >= 0 else "A product of columns"
    raise ProxflowError(
        f"{what} has values so large that their squares overflow.\n"
        "Give it in larger units, lower features.degree, or list it in data.ignore."
    )

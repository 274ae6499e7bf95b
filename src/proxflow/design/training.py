"""Each fit's training set: its rows' weights, and what the targets alone say about it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.design import Design, Scaling
from proxflow.design.blocks import Span
from proxflow.design.response import Response
from proxflow.design.sweep import Sweep
from proxflow.families import Family, TargetMoments


@dataclass(frozen=True)
class _TargetSums:
    by_part: Floats
    """(4 + shapes, parts) of y, y^2, |y|, exp(offset) and the saturated losses, by row weight."""
    least: Floats
    """Of y, of the weight and of minus the weight."""

    def __add__(self, other: Self) -> Self:
        return type(self)(self.by_part + other.by_part, np.minimum(self.least, other.least))


@dataclass(frozen=True)
class _TargetSummer:
    response: Response
    parts: int
    shapes: Floats

    def __call__(self, spans: Iterable[Span]) -> _TargetSums:
        sums, least, family = np.zeros((4 + len(self.shapes), self.parts)), [], self.response.family
        for span in spans:
            stored, run = span.load(), slice(span.first, span.last)
            rows, offset = self.response.targets(stored, run), self.response.offset(stored, run)
            exposed = offset is not None and family.link.multiplies
            exposure = np.exp(offset) if exposed and offset is not None else 1.0
            with np.errstate(all="ignore"):  # The family objects to such a target later.
                saturated = (
                    replace(family, shape=shape).saturated(rows.y) for shape in self.shapes
                )
                terms = rows.y, rows.y**2, np.abs(rows.y), exposure, *saturated
            for total, term in zip(sums, terms, strict=True):
                total += np.bincount(rows.stratum, rows.weight * term, self.parts)
            least.append((rows.y.min(), rows.weight.min(), -rows.weight.max()))
        return _TargetSums(sums, np.min(least, axis=0))


def dense_origin(design: Design, scaling: Scaling) -> Floats:
    """What is subtracted from each dense feature as it is read, to save digits.

    That is its mean, unless the spread is larger. Then there is nothing to save, and the mean may
    be the doing of one extreme cell.
    """
    mean, variance = (
        a[: design.dense, design.folds.full] for a in (scaling.mean, scaling.variance)
    )
    return np.where(mean**2 > variance, mean, 0.0)


@dataclass(frozen=True)
class Training:
    """Row weights are taken in units of their mean. Vectors have an entry for each fit."""

    design: Design
    scaling: Scaling
    sweep: Sweep
    family: Family
    positive: int
    class_weights: Floats | None
    """(classes, fits)"""
    intercept: bool
    aliased: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """Features that are left out, because other unpenalized ones add up to them."""
    estimated_shapes: Floats | None = None
    """Where each fit has its own value of the family's parameter."""

    @cached_property
    def shapes(self) -> Floats:
        same = np.full(self.design.folds.fits, self.family.shape)
        return same if self.estimated_shapes is None else self.estimated_shapes

    @property
    def outputs(self) -> int:
        labels = self.design.labels
        return len(labels.names) if labels and self.family.kind == "multiclass" else 1

    @cached_property
    def origin(self) -> Floats:
        return dense_origin(self.design, self.scaling) * self.intercept

    @cached_property
    def response(self) -> Response:
        totals = self.scaling.totals
        mean_weight = float(totals.weight.sum() / totals.rows.sum())
        classes = 1 if self.class_weights is None else len(self.class_weights)
        plain = Response(self.family, 0.0, self.positive, classes, mean_weight)
        if not (self.family.of_residual and self.intercept):
            return plain
        span = self.sweep.spans[0]
        rough = np.median(plain.targets(span.load(), slice(span.first, span.last)).y)
        return replace(plain, centre=float(rough))

    @cached_property
    def table(self) -> Floats:
        """(strata, fits) what a row's weight is multiplied by."""
        trains = self.design.folds.trains.astype(np.float64)
        if self.class_weights is None:
            return trains
        return (trains[:, None, :] * self.class_weights).reshape(-1, trains.shape[1])

    @cached_property
    def total(self) -> Floats:
        """The training weight, class weights included."""
        if self.class_weights is None:
            return self._row_total
        return np.asarray(self._class_totals.sum(axis=0))

    @cached_property
    def class_leverage(self) -> Floats:
        """By how much class weights can raise a row's share of the total."""
        return np.asarray(self.table.max(axis=0) * self._row_total / self.total)

    @cached_property
    def target(self) -> TargetMoments:
        if self.family.kind == "regression":
            mean, square, absolute, exposure = self._means[:4]
            none = np.empty((len(mean), 0))
            return TargetMoments(mean, square, absolute, exposure, float(self._sums.least[0]), none)
        shares, ones = (self._class_totals / self.total).T, np.ones_like(self.total)
        if self.family.kind == "binary":
            shares = shares[:, [1 - self.positive, self.positive]]
        return TargetMoments(0 * ones, ones, ones, ones, 0.0, shares)

    @cached_property
    def floor(self) -> Floats:
        """The loss of a perfect fit."""
        if self.family.kind != "regression":
            return np.zeros_like(self.total)
        own = np.unique(self.shapes, return_inverse=True)[1]
        return np.asarray(self._means[4 + own, np.arange(len(own))])

    @cached_property
    def null_excess(self) -> Floats:
        """The order of the loss above `floor`, before any feature explains it."""
        return self.family.null_excess(self.target)

    @cached_property
    def target_deviation(self) -> Floats:
        return np.sqrt(np.maximum(self.target.square - self.target.mean**2, 0))

    @cached_property
    def gradient_bound(self) -> Floats:
        """(sparse features,) above the size of each one's gradient, in any fit, at any point.

        It is the bound on the derivative times E|x|, which is at most sqrt(P(x != 0) E x^2).
        """
        scaling, sparse = self.scaling, slice(self.design.dense, None)
        heaviest = self._weight_range[1] / self._row_total
        present = np.minimum(self.design.counts[:, None] * heaviest, 1)
        size = np.sqrt(present * (scaling.variance[sparse] + scaling.mean[sparse] ** 2))
        derivative = self.family.derivative_bound * self.class_leverage
        return np.asarray((size * scaling.multiplier[sparse] * derivative).max(axis=1))

    @cached_property
    def lightest_row(self) -> float:
        """The least share of a fit's weight that a training row can have."""
        lightest_class = np.where(self.table > 0, self.table, np.inf).min(axis=0)
        return float((self._weight_range[0] * lightest_class / self.total).min())

    def null_intercepts(self) -> Floats:
        """(fits, outputs), exact for a model without features in the common cases."""
        if not self.intercept:
            return np.zeros((len(self.total), self.outputs))
        return self.family.null_margins(self.target)

    @cached_property
    def _weight_range(self) -> tuple[float, float]:
        if self.sweep.spans[0].load().weight is None:
            return 1.0, 1.0
        return float(self._sums.least[1]), -float(self._sums.least[2])

    @cached_property
    def _row_total(self) -> Floats:
        return self.scaling.totals.weight @ self.design.folds.trains / self.response.mean_weight

    @cached_property
    def _class_totals(self) -> Floats:
        """(classes, fits)"""
        by_part = self.scaling.totals.class_weight
        assert by_part is not None
        totals: Floats = by_part.T @ self.design.folds.trains / self.response.mean_weight
        return totals if self.class_weights is None else totals * self.class_weights

    @cached_property
    def _sums(self) -> _TargetSums:
        by_part = replace(self.response, weighted_classes=1)
        summer = _TargetSummer(by_part, len(self.design.folds.trains), np.unique(self.shapes))
        return self.sweep.run("targets", summer, 30.0 * self.sweep.rows)

    @cached_property
    def _means(self) -> Floats:
        return np.asarray(self._sums.by_part @ self.design.folds.trains / self.total)

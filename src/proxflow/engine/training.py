"""Each fit's training set: its rows' weights, and what the targets alone say about it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import xlogy

from proxflow.arrays import Floats
from proxflow.data.design import Design, Scaling
from proxflow.engine.blocks import Response, Span
from proxflow.engine.sweep import Sweep
from proxflow.optim.losses import Loss, Poisson, Squared


@dataclass(frozen=True)
class TargetSums:
    """(parts,) each, by row weight."""

    y: Floats
    square: Floats
    perfect_poisson: Floats
    exposure: Floats
    least_y: float
    least_weight: float
    most_weight: float

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.y + other.y,
            self.square + other.square,
            self.perfect_poisson + other.perfect_poisson,
            self.exposure + other.exposure,
            min(self.least_y, other.least_y),
            min(self.least_weight, other.least_weight),
            max(self.most_weight, other.most_weight),
        )


@dataclass(frozen=True)
class _TargetSummer:
    response: Response
    parts: int

    def __call__(self, spans: Iterable[Span]) -> TargetSums:
        sums, extremes = np.zeros((4, self.parts)), []
        for span in spans:
            stored, run = span.load(), slice(span.first, span.last)
            rows, offset = self.response.targets(stored, run), self.response.offset(stored, run)
            terms = [rows.y, rows.y**2]
            if self.response.coding == "value":
                exposure = np.ones_like(rows.y) if offset is None else np.exp(offset)
                terms += [rows.y - xlogy(rows.y, np.abs(rows.y)), exposure]
            for total, term in zip(sums, terms, strict=False):
                total += np.bincount(rows.stratum, rows.weight * term, self.parts)
            extremes.append((rows.y.min(), rows.weight.min(), rows.weight.max()))
        least, most = np.min(extremes, axis=0), np.max(extremes, axis=0)
        return TargetSums(sums[0], sums[1], sums[2], sums[3], least[0], least[1], most[2])


@dataclass(frozen=True)
class Training:
    """Row weights are taken in units of their mean. Vectors have an entry for each fit."""

    design: Design
    scaling: Scaling
    sweep: Sweep
    loss: Loss
    positive: int
    class_weights: Floats | None
    """(classes, fits)"""
    intercept: bool

    @property
    def outputs(self) -> int:
        labels = self.design.labels
        return len(labels.names) if labels and self.loss.kind == "multiclass" else 1

    @cached_property
    def response(self) -> Response:
        totals = self.scaling.totals
        mean_weight = float(totals.weight.sum() / totals.rows.sum())
        if self.loss.kind != "regression":
            classes = 1 if self.class_weights is None else len(self.class_weights)
            coding = "sign" if self.loss.kind == "binary" else "class"
            return Response(coding, 0.0, self.positive, classes, mean_weight)  # type: ignore[arg-type]
        if not isinstance(self.loss, Squared):
            return Response("value", mean_weight=mean_weight)
        plain = Response("residual", mean_weight=mean_weight)
        span = self.sweep.spans[0]
        rough = np.median(plain.targets(span.load(), slice(span.first, span.last)).y)
        return replace(plain, centre=float(rough) if self.intercept else 0.0)

    @cached_property
    def table(self) -> Floats:
        """(strata, fits) what a row's weight is multiplied by."""
        trains = self.design.folds.trains.astype(np.float64)
        if self.class_weights is None:
            return trains
        return (trains[:, None, :] * self.class_weights).reshape(-1, trains.shape[1])

    @cached_property
    def class_totals(self) -> Floats:
        """(classes, fits) training weight, class weights included."""
        by_part = self.scaling.totals.class_weight
        assert by_part is not None
        totals: Floats = by_part.T @ self.design.folds.trains / self.response.mean_weight
        return totals if self.class_weights is None else totals * self.class_weights

    @cached_property
    def total(self) -> Floats:
        if self.class_weights is not None:
            return np.asarray(self.class_totals.sum(axis=0))
        return self.scaling.totals.weight @ self.design.folds.trains / self.response.mean_weight

    @cached_property
    def sums(self) -> TargetSums:
        summer = _TargetSummer(
            replace(self.response, weighted_classes=1), len(self.design.folds.trains)
        )
        return self.sweep.run("targets", summer, 30.0 * self.sweep.rows)

    @cached_property
    def gradient_bound(self) -> Floats:
        """(sparse features,) above the size of each one's gradient, in any fit, at any point.

        It is the bound on the loss's slope times E|x|, which is at most sqrt(P(x != 0) E x^2).
        """
        scaling, sparse = self.scaling, slice(self.design.dense, None)
        weighted = self.sweep.spans[0].load().weight is not None
        plain_total = scaling.totals.weight @ self.design.folds.trains / self.response.mean_weight
        heaviest = (self.sums.most_weight if weighted else 1) / plain_total
        present = np.minimum(self.design.counts[:, None] * heaviest, 1)
        size = np.sqrt(present * (scaling.variance[sparse] + scaling.mean[sparse] ** 2))
        slope = self.loss.slope_bound * self.table.max(axis=0) * plain_total / self.total
        return np.asarray((size * scaling.multiplier[sparse] * slope).max(axis=1))

    @cached_property
    def lightest_row(self) -> float:
        """The least share of a fit's weight that a training row can have."""
        lightest_class = np.where(self.table > 0, self.table, np.inf).min(axis=0)
        return float((self.sums.least_weight * lightest_class / self.total).min())

    @cached_property
    def deviation(self) -> Floats:
        """sd(y)"""
        variance = self._mean(self.sums.square) - self._mean(self.sums.y) ** 2
        return np.sqrt(np.maximum(variance, 0))

    @cached_property
    def floor(self) -> Floats:
        """The loss of a perfect fit."""
        poisson = isinstance(self.loss, Poisson)
        return self._mean(self.sums.perfect_poisson) if poisson else np.zeros_like(self.total)

    @cached_property
    def spread(self) -> Floats:
        """The order of the loss above `floor`, before any feature explains it."""
        if self.loss.kind != "regression":
            return np.ones_like(self.total)
        return self._mean(self.sums.y if isinstance(self.loss, Poisson) else self.sums.square)

    def first_intercepts(self) -> Floats:
        """(fits, outputs), exact for a model without features in the common cases."""
        if not self.intercept:
            return np.zeros((len(self.total), self.outputs))
        if self.loss.kind == "regression":
            mean = self._mean(self.sums.y)[:, None]
            poisson = isinstance(self.loss, Poisson)
            return np.log(mean / self._mean(self.sums.exposure)[:, None]) if poisson else mean
        logs = np.log(self.class_totals.T)
        if self.loss.kind == "multiclass":
            return np.asarray(logs - logs.mean(axis=1, keepdims=True))
        odds = logs[:, [self.positive]] - logs[:, [1 - self.positive]]
        return odds if self.loss.can_diverge else np.tanh(odds / 2)

    def _mean(self, by_part: Floats) -> Floats:
        return np.asarray(by_part @ self.design.folds.trains / self.total)

"""Penalties over a batch of models, each model with its own lambda."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.kernels import shrinkage
from proxflow.optim.batch import model_major, sum_by_model, take_models


@dataclass(frozen=True)
class Box:
    """Bounds, shaped like the coefficients."""

    low: Floats
    high: Floats

    def take(self, models: Ints, outputs: int) -> Self:
        return type(self)(*(take_models(edge, models, outputs) for edge in (self.low, self.high)))

    def clip(self, theta: Floats) -> Floats:
        return np.clip(theta, self.low, self.high)

    def block(self, slope: Floats, theta: Floats) -> Floats:
        """`slope` without the entries that only press `theta` against a bound."""
        pressing = ((theta <= self.low) & (slope > 0)) | ((theta >= self.high) & (slope < 0))
        return np.where(pressing, 0, slope)


@dataclass(frozen=True)
class NormTerms:
    """A penalty as sum_g weight_g |x_g| + sum ridge x^2 / 2, on `model_major` coordinates."""

    members: Ints
    starts: Ints
    weight: Floats
    """(models, groups)"""
    ridge: Floats
    """(models, coordinates)"""


@dataclass(frozen=True)
class Ridge:
    """A curvature of factors[row] * l2[lane]."""

    factors: Floats
    l2: Floats

    def worst_gap(self, residual: Floats, diagonal: Floats, outputs: int) -> Floats:
        """What strong convexity says of the gap, in the directions where the loss is flat."""
        return sum_by_model(shrinkage.ridge_gap(residual, diagonal, self.factors, self.l2), outputs)


class Penalty(Protocol):
    @property
    def box(self) -> Box | None: ...

    def take(self, models: Ints) -> Self: ...

    def value(self, theta: Floats) -> Floats: ...

    def prox(self, target: Floats, curvature: Floats) -> Floats:
        """argmin_x sum curvature (x - target)^2 / 2 + penalty(x), inside the box."""

    def residual(self, theta: Floats, gradient: Floats) -> Floats:
        """The shortest vector in gradient + subdifferential: zero at the optimum, only there."""

    def pressure(self, gradient: Floats) -> Floats:
        """A coefficient at zero stays there while this is at most 1. Bounds are not considered."""

    def corners(self) -> Mask:
        """(rows,) where the penalty has a corner whenever one coefficient passes through zero."""

    def ridge(self) -> Ridge | None:
        """The strongly convex part, if there is one."""

    def norm_terms(self, rows: Ints) -> NormTerms:
        """The penalty on these rows, for steps in a dense metric."""


def _ratio(pull: Floats, threshold: Floats) -> Floats:
    shape = np.broadcast_shapes(pull.shape, threshold.shape)
    return np.divide(pull, threshold, out=np.full(shape, np.inf, pull.dtype), where=threshold > 0)


@dataclass(frozen=True)
class ElasticNet:
    """sum_j factor_j (l1 |theta_j| + l2 theta_j^2 / 2); lasso, ridge and none are special cases."""

    factors: Floats
    """(rows,)"""
    l1: Floats
    """(lanes,), as is `l2`."""
    l2: Floats
    outputs: int
    box: Box | None = None

    def take(self, models: Ints) -> Self:
        l1, l2 = (take_models(part, models, self.outputs) for part in (self.l1, self.l2))
        return replace(self, l1=l1, l2=l2, box=self.box and self.box.take(models, self.outputs))

    def value(self, theta: Floats) -> Floats:
        by_lane = shrinkage.elastic_value(theta, self.factors, self.l1, self.l2)
        return sum_by_model(by_lane, self.outputs)

    def prox(self, target: Floats, curvature: Floats) -> Floats:
        shrunk = np.empty_like(target)
        shrinkage.elastic_prox(target, curvature, shrunk, self.factors, self.l1, self.l2)
        return self.box.clip(shrunk) if self.box else shrunk

    def residual(self, theta: Floats, gradient: Floats) -> Floats:
        free = np.empty_like(theta)
        shrinkage.elastic_residual(theta, gradient, free, self.factors, self.l1, self.l2)
        return self.box.block(free, theta) if self.box else free

    def pressure(self, gradient: Floats) -> Floats:
        return _ratio(np.abs(gradient), self.factors[:, None] * self.l1)

    def corners(self) -> Mask:
        return np.asarray((self.factors > 0) & self.l1.all())

    def ridge(self) -> Ridge | None:
        return Ridge(self.factors, self.l2) if self.l2.all() else None

    def norm_terms(self, rows: Ints) -> NormTerms:
        l1, l2 = (self.factors[rows, None] * part for part in (self.l1, self.l2))
        ends = np.arange(len(rows) * self.outputs + 1)
        return NormTerms(
            ends[:-1], ends, model_major(l1, self.outputs), model_major(l2, self.outputs)
        )


@dataclass(frozen=True)
class Groups:
    """Rows numbered by group from 0, with no group empty."""

    of_row: Ints

    @cached_property
    def order(self) -> Ints:
        return np.argsort(self.of_row, kind="stable")

    @cached_property
    def starts(self) -> Ints:
        return np.concatenate([[0], np.cumsum(np.bincount(self.of_row))])

    def norms(self, matrix: Floats, outputs: int) -> Floats:
        """(groups, models), over the rows of a group and all outputs."""
        squares = np.add.reduceat(np.square(matrix[self.order]), self.starts[:-1], dtype=np.float64)
        norms: Floats = np.sqrt(squares.reshape(len(squares), -1, outputs).sum(axis=2))
        return norms


@dataclass(frozen=True)
class GroupLasso:
    """sum_g weight_g |theta_g|. A box must hold 0."""

    groups: Groups
    weights: Floats
    """(groups, models), lambda included."""
    outputs: int
    box: Box | None = None

    def take(self, models: Ints) -> Self:
        box = self.box and self.box.take(models, self.outputs)
        return replace(self, weights=self.weights[:, models], box=box)

    def value(self, theta: Floats) -> Floats:
        total: Floats = (self.weights * self.groups.norms(theta, self.outputs)).sum(axis=0)
        return total

    def prox(self, target: Floats, curvature: Floats) -> Floats:
        order, outputs = self.groups.order, self.outputs

        def by_group(matrix: Floats) -> Floats:
            return model_major(matrix[order], outputs, (1, 0, 2))

        x = by_group(target)
        high = by_group(self.box.high) if self.box else np.full_like(x, np.inf)
        low = by_group(self.box.low) if self.box else -high
        weights = np.ascontiguousarray(self.weights.T)
        shrinkage.group_prox(
            x, by_group(curvature), self.groups.starts * outputs, weights, low, high
        )
        out = np.empty_like(target)
        out[order] = x.reshape(len(x), -1, outputs).swapaxes(0, 1).reshape(target.shape)
        return out

    def residual(self, theta: Floats, gradient: Floats) -> Floats:
        if self.box:
            gradient = np.where(theta == 0, self.box.block(gradient, theta), gradient)
        size = self.groups.norms(theta, self.outputs)
        pull = self.groups.norms(gradient, self.outputs)
        kept = np.where(size > 0, 1, np.maximum(1 - _ratio(self.weights, pull), 0))
        bend = np.where(size > 0, _ratio(self.weights, size), 0)
        free = self._by_row(kept, theta) * gradient + self._by_row(bend, theta) * theta
        return self.box.block(free, theta) if self.box else free

    def pressure(self, gradient: Floats) -> Floats:
        pull = self.groups.norms(gradient, self.outputs)
        return self._by_row(_ratio(pull, self.weights), gradient)

    def corners(self) -> Mask:
        alone = np.diff(self.groups.starts) * self.outputs == 1
        return np.asarray((alone & self.weights.all(axis=1))[self.groups.of_row])

    def ridge(self) -> Ridge | None:
        return None

    def norm_terms(self, rows: Ints) -> NormTerms:
        present, renumbered = np.unique(self.groups.of_row[rows], return_inverse=True)
        groups = Groups(np.tile(renumbered, self.outputs))
        weight = np.ascontiguousarray(self.weights[present].T)
        ridge = np.zeros((len(weight), len(groups.of_row)))
        return NormTerms(groups.order, groups.starts, weight, ridge)

    def _by_row(self, by_group: Floats, like: Floats) -> Floats:
        by_lane = np.repeat(by_group.astype(like.dtype), self.outputs, axis=1)
        return by_lane[self.groups.of_row]

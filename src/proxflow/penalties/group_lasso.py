"""sum_g weight_g |theta_g|, where a group spans its coordinates and all outputs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.batch import inner, model_major
from proxflow.kernels import shrinkage
from proxflow.penalties.base import NormTerms, Ridge, Uncertainty, ratio
from proxflow.penalties.box import Box


@dataclass(frozen=True)
class Groups:
    """Coordinates numbered by group from 0, with no group empty."""

    of_coordinate: Ints

    @cached_property
    def order(self) -> Ints:
        return np.argsort(self.of_coordinate, kind="stable")

    @cached_property
    def starts(self) -> Ints:
        return np.concatenate([[0], np.cumsum(np.bincount(self.of_coordinate))])

    def norms(self, matrix: Floats, outputs: int) -> Floats:
        """(groups, models)"""
        squares = np.add.reduceat(np.square(matrix[self.order]), self.starts[:-1], dtype=np.float64)
        norms: Floats = np.sqrt(squares.reshape(len(squares), -1, outputs).sum(axis=2))
        return norms


@dataclass(frozen=True)
class GroupLasso:
    groups: Groups
    weights: Floats
    """(groups, models), lambda included."""
    outputs: int
    box: Box | None = None
    """It must hold 0."""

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
        kept = np.where(size > 0, 1, np.maximum(1 - ratio(self.weights, pull), 0))
        free = self._spread(kept, theta) * gradient + self._subgradient(theta, size)
        return self.box.block(free, theta) if self.box else free

    def subgradient(self, theta: Floats) -> Floats:
        return self._subgradient(theta, self.groups.norms(theta, self.outputs))

    def kkt_ratio(self, gradient: Floats) -> Floats:
        pull = self.groups.norms(gradient, self.outputs)
        return self._spread(ratio(pull, self.weights), gradient)

    def dual_norm(self, gradient: Floats, uncertainty: Uncertainty) -> Floats:
        pull = self.groups.norms(uncertainty.largest(gradient), self.outputs)
        return np.asarray(np.where(self.weights > 0, ratio(pull, self.weights), 0).max(axis=0))

    def fenchel_gap(
        self, theta: Floats, gradient: Floats, uncertainty: Uncertainty, shrink: Floats
    ) -> Floats:
        """The conjugate is 0 wherever it is finite."""
        penalized = theta * ~self.unpenalized()[:, None]
        doubt = uncertainty.deviation @ np.abs(penalized) * uncertainty.drift
        worst = inner(gradient, penalized, self.outputs) + doubt.reshape(-1, self.outputs).sum(1)
        return np.asarray(self.value(theta) + shrink * worst)

    def unpenalized(self) -> Mask:
        return np.asarray(self.weights.min(axis=1)[self.groups.of_coordinate] == 0)

    def corners(self) -> Mask:
        alone = np.diff(self.groups.starts) * self.outputs == 1
        return np.asarray(alone[self.groups.of_coordinate] & ~self.unpenalized())

    def ridge(self) -> Ridge | None:
        return None

    def norm_terms(self, coordinates: Ints) -> NormTerms:
        present, renumbered = np.unique(self.groups.of_coordinate[coordinates], return_inverse=True)
        groups = Groups(np.tile(renumbered, self.outputs))
        weight = np.ascontiguousarray(self.weights[present].T)
        ridge = np.zeros((len(weight), len(groups.of_coordinate)))
        return NormTerms(groups.order, groups.starts, weight, ridge)

    def _subgradient(self, theta: Floats, size: Floats) -> Floats:
        return self._spread(np.where(size > 0, ratio(self.weights, size), 0), theta) * theta

    def _spread(self, by_group: Floats, like: Floats) -> Floats:
        by_column = np.repeat(by_group.astype(like.dtype), self.outputs, axis=1)
        return by_column[self.groups.of_coordinate]

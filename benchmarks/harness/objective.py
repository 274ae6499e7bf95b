"""The objective, from coefficients, in float64 NumPy and SciPy. Nothing here is proxflow's."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

Matrix = np.ndarray | sparse.csr_array


@dataclass(frozen=True)
class Models:
    """Models of one fit, in its scaled units."""

    steps: np.ndarray
    """(models,) the place of each model's lambda in the path."""
    intercepts: np.ndarray
    """(models, outputs)"""
    weights: np.ndarray
    """(features, models, outputs)"""


@dataclass(frozen=True)
class Problem:
    """Fit v reads x[i, j] * row_factors[i, v] * multipliers[j, v]. The last is on all rows."""

    x: Matrix
    y: np.ndarray
    """Numbers, or classes from 0."""
    offset: np.ndarray
    fold: np.ndarray
    """(rows,) the one fit that does not train on the row."""
    row_factors: np.ndarray
    multipliers: np.ndarray
    groups: np.ndarray | None
    """(features,) under the group lasso."""
    loss: str
    l1_ratio: float
    intercept: bool
    lambdas: np.ndarray

    @property
    def fits(self) -> int:
        return self.multipliers.shape[1]

    def objectives(self, fit: int, models: Models) -> np.ndarray:
        """By lambda; NaN where there is no model."""
        values = np.full(len(self.lambdas), np.nan)
        penalty = self.lambdas[models.steps] * self._penalty(models.weights)
        values[models.steps] = self._mean_loss(fit, models) + penalty
        return values

    def _mean_loss(self, fit: int, models: Models) -> np.ndarray:
        trains = self.fold != fit
        weights = models.weights.reshape(self.x.shape[1], -1) * self.multipliers[:, [fit]]
        margins = (self.x @ weights)[trains]
        margins *= self.row_factors[trains, fit, None]
        margins += self.offset[trains, None]
        margins = margins.reshape(-1, *models.intercepts.shape)
        margins += models.intercepts
        return _losses(self.loss, self.y[trains], margins).mean(axis=0)

    def _penalty(self, weights: np.ndarray) -> np.ndarray:
        squares = (weights**2).sum(axis=2)
        if self.groups is not None:
            roots = np.sqrt(np.bincount(self.groups))
            return np.array([roots @ np.sqrt(np.bincount(self.groups, one)) for one in squares.T])
        lasso, ridge = np.abs(weights).sum(axis=(0, 2)), squares.sum(axis=0) / 2
        return self.l1_ratio * lasso + (1 - self.l1_ratio) * ridge


def _losses(loss: str, y: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """From (rows, models, outputs) to (rows, models)."""
    if loss == "multinomial":
        return logsumexp(margins, axis=2) - margins[np.arange(len(y)), :, y.astype(int)]
    z, y = margins[:, :, 0], y[:, None]
    match loss:
        case "squared":
            return (y - z) ** 2 / 2
        case "logistic":
            return np.logaddexp(0, (1 - 2 * y) * z)
        case "hinge":
            return np.maximum(0, 1 + (1 - 2 * y) * z)
        case "poisson":
            return np.exp(z) - y * z
    raise ValueError(f"No formula for the {loss} loss.")


def worst_excess(objectives: np.ndarray, best: np.ndarray) -> float:
    return float(np.nanmax((objectives - best) / np.abs(best)))

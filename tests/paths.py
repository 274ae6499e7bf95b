"""Fit made-up columns in memory, and read the models back in the input's own units."""

from dataclasses import dataclass

import numpy as np
from fitting import SHAPES, cross_validate, draw_target, make_problem
from made_tables import EXECUTOR, make_table, prepare
from scipy.special import huber, logsumexp

from proxflow.selection import FittedPath, Outcome, Problem


@dataclass(frozen=True)
class Fitted:
    names: list[str]
    problem: Problem
    path: FittedPath
    outcome: Outcome

    @property
    def scores(self):
        return self.outcome.scores

    @property
    def curve(self):
        """The mean validation loss at each lambda."""
        return self.scores.metrics["loss"].mean(axis=1)

    @property
    def coefficients(self):
        """The chosen model's non-zeros, for a loss of one output."""
        weights = zip(self.names, self.outcome.final.weights[:, 0], strict=True)
        return {name: weight for name, weight in weights if weight}

    def weights(self, step, fit):
        """(features, outputs) of one model on the path."""
        model = self.path.steps[step].fits[fit]
        theta = np.zeros((len(self.names), model.theta.shape[1]))
        theta[model.coordinates - 1] = model.theta
        return theta * self.problem.scaling.multiplier[:, fit, None]


def fit(y, columns, features=None, cv=None, cache=None, executor=EXECUTOR, **model):
    """`columns` are arguments of `make_table`, and `features` of `prepare`."""
    # Offsets too small to matter, which give the rows their order back.
    table = make_table(y, **{"offset": np.arange(len(y)) * 1e-200} | columns)
    prepared = prepare(table, executor=executor, **(features or {}))
    problem = make_problem(prepared, **model)
    return Fitted(prepared.names, problem, *cross_validate(problem, cache, **(cv or {})))


def numeric(matrix):
    """From (columns, rows)."""
    return {"numeric": {f"x{j}": column for j, column in enumerate(matrix)}}


def gaussians(loss, rows=200, columns=8, seed=0):
    """A target, and (columns, rows) of which the first three matter."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(columns, rows))
    x[1:] += 0.5 * x[:-1]
    return draw_target(rng, loss, 1.5 * x[0] - x[1] + 0.5 * x[2]), x


def losses(loss, y, margins):
    """Each row's, from the formulas in the manual. `margins` is (rows, outputs)."""
    if loss == "multinomial":
        return logsumexp(margins, axis=1) - margins[np.arange(len(y)), y]
    z = margins[:, 0]
    p, a, delta, q = SHAPES.values()
    signed = (2 * y - 1) * z
    return {
        "squared": lambda: (y - z) ** 2 / 2,
        "poisson": lambda: np.exp(z) - y * z,
        "gamma": lambda: y * np.exp(-z) + z,
        "tweedie": lambda: (
            np.exp((2 - p) * z) / (2 - p) + y * np.exp((1 - p) * z * (y > 0)) / (p - 1)
        ),
        "negative_binomial": lambda: (y + 1 / a) * np.log1p(a * np.exp(z)) - y * z,
        "huber": lambda: huber(delta, y - z),
        "quantile": lambda: np.maximum(q * (y - z), (q - 1) * (y - z)),
        "logistic": lambda: np.logaddexp(0, -signed),
        "hinge": lambda: np.maximum(1 - signed, 0),
        "squared_hinge": lambda: np.maximum(1 - signed, 0) ** 2,
    }[loss]()

"""Which lambdas a path has, largest first."""

import numpy as np

from proxflow.config import LambdaGrid
from proxflow.solvers import Problem

# Steps to a decade, and decades to the end, of `lambdas: auto`.
_SELECTING_GRID, _RIDGE_GRID = (10, 7), (5, 14)
_FINER = 3
"""Under `max_features`, so that the path does not skip the size that is asked for."""
_SELECTING_DEFAULT, _RIDGE_DEFAULT = 1e-2, 1e-5
"""Shares of lambda_max, where there are no folds to choose by."""


def default_lambda(problem: Problem, lambda_max: float) -> float:
    return lambda_max * (
        _SELECTING_DEFAULT if problem.regularizer.kind.l1_share else _RIDGE_DEFAULT
    )


def lambdas_of(problem: Problem, lambda_max: float) -> list[float]:
    asked, kind = problem.model.lambdas, problem.regularizer.kind
    if not kind.acts:
        return [0.0]
    if isinstance(asked, tuple):
        return sorted(set(asked), reverse=True)
    if not lambda_max:
        return [0.0]
    if isinstance(asked, LambdaGrid):
        return list((lambda_max * np.geomspace(1, asked.min_ratio, asked.count)).tolist())
    if not len(problem.design.folds.validated):
        return [default_lambda(problem, lambda_max)]
    per_decade, decades = _SELECTING_GRID if kind.l1_share else _RIDGE_GRID
    if problem.model.max_features is not None:
        per_decade *= _FINER
    return [lambda_max * 10 ** (-step / per_decade) for step in range(per_decade * decades + 1)]

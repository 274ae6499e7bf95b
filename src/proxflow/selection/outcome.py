"""The result of one cross-validated path: all that result files and estimators show."""

from collections.abc import Mapping
from dataclasses import dataclass

from scipy.sparse import csr_array

from proxflow.arrays import Floats, Ints, Mask
from proxflow.metrics.scores import Task


@dataclass(frozen=True)
class PathScores:
    """Matrices are (lambdas, fits), largest lambda first, the full-data fit last."""

    lambdas: Floats
    objective: Floats
    nonzeros: Ints
    converged: Mask
    optimality: Floats
    train_loss: Floats
    metrics: Mapping[str, Floats]
    """(lambdas, folds) on validation rows, `loss` included; empty without folds."""


@dataclass(frozen=True)
class FinalFit:
    """The chosen full-data model, polished."""

    weights: Floats
    """(features, outputs), per stored value: the scaled coefficient times its multiplier."""
    intercept: Floats
    """(outputs,), in the input's own units."""
    objective: float
    converged: bool
    history: Floats
    """The objective after each pass that the path spent on this lambda."""


@dataclass(frozen=True)
class Outcome:
    task: Task
    lambda_max: float
    scores: PathScores
    chosen: int
    """Index into `scores.lambdas`."""
    final: FinalFit
    path_weights: csr_array
    """(lambdas, features * outputs) full-data weights, as in `FinalFit`; where that would be
    huge, only those of the strongest features."""
    path_intercepts: Floats
    """(lambdas, outputs)"""
    cv: Mapping[str, float]
    """Each metric at the chosen lambda, averaged over folds."""
    cv_error: Mapping[str, float]
    """The standard errors of `cv`."""
    passes: int
    warnings: tuple[str, ...]
    """What must be said aloud: fits that stopped short or have no optimum."""

"""The result of one cross-validated path: all that result files and estimators show."""

from collections.abc import Mapping
from dataclasses import dataclass

from scipy.sparse import csr_array

from proxflow.arrays import Floats, Ints, Mask
from proxflow.metrics.scores import Task
from proxflow.selection.choice import Curve, mean_scores


@dataclass(frozen=True)
class PathScores:
    """Matrices are (lambdas, fits), largest lambda first."""

    lambdas: Floats
    objective: Floats
    nonzeros: Ints
    converged: Mask
    gap: Floats
    optimality: Floats
    train_loss: Floats
    metrics: Mapping[str, Floats]
    """(lambdas, folds) on validation rows, `loss` included; empty without folds."""
    curves: Mapping[str, Curve]
    """The same metrics over all folds."""

    @property
    def full(self) -> int:
        """The column of the fit on the full data, which follows the folds."""
        return int(self.objective.shape[1]) - 1


@dataclass(frozen=True)
class FinalFit:
    """The chosen full-data model, polished."""

    weights: Floats
    """(features, outputs), per stored value: the scaled coefficient times its multiplier."""
    intercept: Floats
    """(outputs,), in the input's own units."""
    objective: float
    gap: float
    converged: bool
    history: Floats
    """The objective after each pass that the path spent on this lambda."""


@dataclass(frozen=True)
class OuterFold:
    """The whole choice, made again without some rows, and then scored on them."""

    strength: float
    """The lambda that its inner folds chose."""
    inner: Mapping[str, float]
    """Each metric at that lambda, over the inner folds."""
    outer: Mapping[str, float]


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
    passes: int
    warnings: tuple[str, ...]
    """About fits that are not proven, or have no optimum."""
    notices: tuple[str, ...]
    """About results that look like a mistake in the data or the settings."""
    aliased: Ints
    """The unpenalized features that were left out, because others add up to them."""
    outer_folds: tuple[OuterFold, ...] = ()
    stability: Floats | None = None
    """(features,) the share of half-samples whose model at the chosen lambda has the feature."""

    @property
    def nested(self) -> dict[str, float]:
        """Each metric over the outer folds; empty without them."""
        return mean_scores([fold.outer for fold in self.outer_folds])

    @property
    def converged(self) -> bool:
        """Whether every fit did, the chosen model among them."""
        return bool(self.scores.converged.all())

    @property
    def cv(self) -> dict[str, float]:
        """Each metric at the chosen lambda."""
        return {name: float(curve.mean[self.chosen]) for name, curve in self.scores.curves.items()}

    @property
    def cv_error(self) -> dict[str, float]:
        """The standard errors of `cv`."""
        return {name: float(curve.error[self.chosen]) for name, curve in self.scores.curves.items()}

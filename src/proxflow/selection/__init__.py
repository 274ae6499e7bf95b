"""The lambda path, its cross-validation, and the choice of a final model."""

from proxflow.selection.cache import FitCache
from proxflow.selection.conclusion import conclude, validation_scores
from proxflow.selection.outcome import Outcome
from proxflow.selection.path import FittedPath, fit_path
from proxflow.selection.pilot import pose
from proxflow.selection.task import check_metric, resolve_task
from proxflow.solvers import Problem

__all__ = [
    "FitCache",
    "FittedPath",
    "Outcome",
    "Problem",
    "check_metric",
    "conclude",
    "fit_path",
    "pose",
    "resolve_task",
    "validation_scores",
]

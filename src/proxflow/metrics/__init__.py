"""How good predictions are, computed out of core for many models and folds at once."""

from proxflow.metrics.diagnostics import Diagnostics, diagnose
from proxflow.metrics.measurement import bytes_per_model, measure
from proxflow.metrics.names import higher_is_better, metric_names
from proxflow.metrics.scores import Scored, ScoreSource, Task

__all__ = [
    "Diagnostics",
    "ScoreSource",
    "Scored",
    "Task",
    "bytes_per_model",
    "diagnose",
    "higher_is_better",
    "measure",
    "metric_names",
]

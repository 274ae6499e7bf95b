"""The files that a run leaves for its user."""

from proxflow.results.closing import closing_summary
from proxflow.results.experiment import Experiment, write_experiment
from proxflow.results.publication import Entry, Run, publish, record_seconds

__all__ = [
    "Entry",
    "Experiment",
    "Run",
    "closing_summary",
    "publish",
    "record_seconds",
    "write_experiment",
]

"""The files that a run leaves for its user."""

from proxflow.results.assembly import Entry, Run, assemble, record_seconds
from proxflow.results.closing import closing_summary
from proxflow.results.experiment import Findings, describe, write_experiment

__all__ = [
    "Entry",
    "Findings",
    "Run",
    "assemble",
    "closing_summary",
    "describe",
    "record_seconds",
    "write_experiment",
]

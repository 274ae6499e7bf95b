"""One offline page about a run, made from its result files alone."""

from proxflow.report.page import write_report

__all__ = ["write_report"]

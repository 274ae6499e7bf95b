"""What one page describes, and where it stands among the result files."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from proxflow.families import Family, family_named
from proxflow.results.documents import EXPERIMENTS, Details, Leaderboard, Summary

FILE = "report.html"


@dataclass(frozen=True)
class Page:
    summary: Summary
    details: Details
    board: Leaderboard
    """Of the whole run."""
    folder: Path | None = None
    """Of the result files beside the page. An estimator has none."""
    is_top: bool = True
    """Whether it is the run's own page, which describes the winner."""

    @property
    def family(self) -> Family:
        return family_named(self.summary.loss)

    @property
    def is_in_grid(self) -> bool:
        return len(self.board.standings) > 1

    @property
    def has_class_outputs(self) -> bool:
        """Whether each class has its own coefficients."""
        return isinstance(self.summary.intercept, list)

    @property
    def top_link(self) -> str:
        return FILE if self.is_top else f"../../{FILE}"

    def link_to(self, experiment: str) -> str:
        return f"{EXPERIMENTS if self.is_top else '..'}/{quote(experiment, safe='')}/{FILE}"

    def has_file(self, name: str) -> bool:
        return self.folder is not None and (self.folder / name).exists()

    def details_of(self, other: Summary) -> Details:
        """Of any experiment, for the top page."""
        if self.folder is None or other.experiment == self.summary.experiment:
            return self.details
        return Details.read(self.folder / EXPERIMENTS / other.experiment)

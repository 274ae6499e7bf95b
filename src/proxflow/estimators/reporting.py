"""A fitted estimator's report and path, as pages that a notebook shows or a file holds."""

from dataclasses import dataclass
from html import escape
from os import PathLike
from pathlib import Path

from proxflow.config import Config
from proxflow.errors import ProxflowError
from proxflow.model import Model
from proxflow.ownership import replacing
from proxflow.results import Findings, describe
from proxflow.results.documents import Details, Leaderboard, Standing, Summary
from proxflow.results.provenance import package_versions, public_config

_FIT_TO_CONTENT = "this.height = this.contentDocument.documentElement.offsetHeight"


@dataclass(frozen=True, repr=False)
class Plot:
    """Shows itself as the last value of a notebook's cell, with no network."""

    html: str

    def save(self, path: str | PathLike[str]) -> None:
        """Write it as an HTML file."""
        _save(self.html, path)

    def _repr_html_(self) -> str:
        return (
            f'<iframe srcdoc="{escape(self.html)}" title="Path of lambdas" height="560" '
            f'style="width: 100%; border: 0" onload="{_FIT_TO_CONTENT}"></iframe>'
        )

    def __repr__(self) -> str:
        return "<proxflow plot: show it in a notebook, or call .save('path.html')>"


@dataclass(frozen=True)
class Described:
    """What a run would keep in summary.json and details.json. Drawing it loads Bokeh."""

    summary: Summary
    details: Details

    @classmethod
    def of(cls, name: str, config: Config, model: Model, findings: Findings) -> "Described":
        summary, details = describe(findings)
        facts = {"name": name, "config": public_config(config), "versions": package_versions()}
        # The table's target is a placeholder, which the model replaces if `y` had a name.
        target = model.description.schema.target
        named = {"target": None if target == summary.target else target}
        return cls(summary.model_copy(update=facts | named), details)

    def write_report(self, path: str | PathLike[str]) -> None:
        from proxflow.report import Page, report_html

        _save(report_html(Page(self.summary, self.details, self._board)), path)

    def plot_path(self) -> Plot:
        from proxflow.report import Page, path_html

        if len(self.details.lambdas) == 1:
            raise ProxflowError("Only one alpha was fitted, so there is no path to plot.")
        return Plot(path_html(Page(self.summary, self.details, self._board)))

    @property
    def _board(self) -> Leaderboard:
        alone = Standing(id=self.summary.experiment, settings={}, summary=self.summary)
        return Leaderboard(metric=None, standings=[alone])


def _save(html: str, path: str | PathLike[str]) -> None:
    with replacing(Path(path), "give another path") as draft:
        draft.write_text(html, encoding="utf-8")

"""The report's sections. To add one, write a function of the page and list it in `SECTIONS`.

A section of charts needs no template. One that has nothing to show returns None.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from proxflow.report import tables
from proxflow.report.chart import Chart
from proxflow.report.class_charts import class_charts
from proxflow.report.effect_charts import effect_chart
from proxflow.report.grid_charts import convergence_chart, learning_curve
from proxflow.report.page import Page
from proxflow.report.path_charts import path_charts
from proxflow.report.regression_charts import regression_charts
from proxflow.report.scale import scale_of
from proxflow.results.leaderboard import places, setting_keys


@dataclass(frozen=True)
class Section:
    title: str
    introduction: str = ""
    charts: Sequence[Chart] = ()
    template: str | None = None
    """What follows the charts. It sees `page`, `summary`, `details`, `board` and `values`."""
    values: Mapping[str, object] = field(default_factory=dict)

    @property
    def anchor(self) -> str:
        return self.title.lower().replace(" ", "-")


def sections(page: Page) -> list[Section]:
    return [section for make in SECTIONS if (section := make(page))]


def _leaderboard(page: Page) -> Section | None:
    if not page.is_in_grid:
        return None
    values = {"keys": setting_keys(page.board), "places": places(page.board)}
    return Section("Leaderboard", template="leaderboard.html", values=values)


def _path(page: Page) -> Section | None:
    charts = path_charts(page)
    return Section("Path of lambdas", charts=charts) if charts else None


def _predictions(page: Page) -> Section | None:
    diagnostics = page.details.diagnostics
    charts = [*class_charts(diagnostics), *regression_charts(page)]
    confusion = tables.confusion(diagnostics)
    if not charts and not confusion:
        return None
    rows = {
        "validation": "Out of fold: each row is predicted by the fit that did not see it.",
        "test": "On the test rows.",
        "training": "On the training rows, which flatters the model. "
        "Validation folds or test rows would give a fair view.",
    }[page.details.diagnosed_on]
    values = {"confusion": confusion, "scale": scale_of(page)}
    return Section("Predictions", rows, charts, "predictions.html", values)


def _effects(page: Page) -> Section | None:
    if not (effects := page.details.effects) or not effects.columns:
        return None
    scale = scale_of(page)
    columns = [(effect, effect_chart(effect, scale)) for effect in effects.columns]
    columns.sort(key=lambda pair: pair[1] is None)  # Cards of like height go side by side.
    values = {"columns": columns, "scale": scale}
    return Section("Effects by column", template="effects.html", values=values)


def _strongest(page: Page) -> Section | None:
    if not (groups := tables.feature_groups(page)):
        return None
    introduction = (
        "Coefficients are in the input's own units. "
        "Bars show the effect of one standard deviation of the feature."
    )
    return Section("Strongest features", introduction, (), "strongest.html", {"groups": groups})


def _coefficients(page: Page) -> Section:
    scale = scale_of(page)
    values = {"rows": tables.coefficient_rows(page), "scale": scale}
    return Section("Coefficients", scale.explanation, (), "coefficients.html", values)


def _fitting(page: Page) -> Section | None:
    charts = [*convergence_chart(page), *learning_curve(page)]
    return Section("Fitting", charts=charts) if charts else None


def _run(page: Page) -> Section:
    return Section("Data and run", template="run.html")


SECTIONS: tuple[Callable[[Page], Section | None], ...] = (
    _leaderboard,
    _path,
    _predictions,
    _effects,
    _strongest,
    _coefficients,
    _fitting,
    _run,
)

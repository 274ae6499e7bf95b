"""Fills the page's template."""

from pathlib import Path

import jinja2
from bokeh.resources import Resources
from markupsafe import Markup
from pydantic_core import to_json

from proxflow.report import tables
from proxflow.report.chart import Chart, shortened
from proxflow.report.grid_charts import convergence_chart, learning_curve
from proxflow.report.path_charts import coefficient_chart, validation_charts
from proxflow.report.prediction_charts import prediction_charts
from proxflow.results import wording
from proxflow.results.documents import EXPERIMENTS, Details, Leaderboard, Summary
from proxflow.results.leaderboard import setting_keys, setting_text


def write_report(folder: Path) -> None:
    """Describe the published results in report.html, and each experiment in one of its own."""
    board = Leaderboard.read(folder)
    bokeh = Resources("inline", components=["bokeh", "bokeh-api"], log_level="warn")
    page = _templates().get_template("report.html", globals={"bokeh": Markup(bokeh.render_js())})
    _write_page(page, folder, folder, board)
    for standing in board.standings:
        if standing.error is None:
            alone = board.model_copy(update={"standings": [standing]})
            _write_page(page, folder, folder / EXPERIMENTS / standing.id, alone)


def _write_page(page: jinja2.Template, run: Path, folder: Path, board: Leaderboard) -> None:
    summary, details = Summary.read(folder), Details.read(folder)
    html = page.render(
        summary=summary,
        details=details,
        board=board,
        setting_keys=setting_keys(board),
        lambda_charts=list(validation_charts(summary, details)),
        path_charts=list(coefficient_chart(summary, details)),
        prediction_charts=list(prediction_charts(details.diagnostics)),
        convergence_charts=list(convergence_chart(run, summary, board)),
        learning_charts=list(learning_curve(summary, board)),
        feature_groups=tables.feature_groups(summary, details),
        confusion=tables.confusion(details.diagnostics),
    )
    (folder / "report.html").write_text(html, encoding="utf-8")


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["wording"] = wording
    templates.filters |= {
        "number": wording.number,
        "amount": _amount,
        "shortened": shortened,
        "setting": setting_text,
    }
    templates.policies |= {"json.dumps_function": _chart_json, "json.dumps_kwargs": {}}
    return templates


def _chart_json(chart: Chart) -> str:
    return to_json(chart, inf_nan_mode="null").decode()


def _amount(weight: float) -> str:
    """A count of rows, or a sum of their weights."""
    return f"{weight:,.0f}" if weight == round(weight) else wording.number(weight, 3)

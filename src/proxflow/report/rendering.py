"""Fills the templates."""

from functools import cache
from pathlib import Path

import jinja2
from bokeh.resources import Resources
from markupsafe import Markup
from pydantic_core import to_json

from proxflow.report.chart import Chart, shortened
from proxflow.report.page import FILE, Page
from proxflow.report.path_charts import path_charts
from proxflow.report.sections import sections
from proxflow.results import wording
from proxflow.results.documents import EXPERIMENTS, Details, Leaderboard, Summary
from proxflow.results.leaderboard import setting_text


def write_report(folder: Path) -> None:
    """Describe the published results in report.html, and each experiment in one of its own."""
    board = Leaderboard.read(folder)
    finished = [folder / EXPERIMENTS / each.id for each in board.standings if each.error is None]
    for place in (folder, *finished):
        page = Page(Summary.read(place), Details.read(place), board, place, is_top=place == folder)
        (place / FILE).write_text(report_html(page), encoding="utf-8")


def report_html(page: Page) -> str:
    return _render("report.html", page, sections=sections(page))


def path_html(page: Page) -> str:
    """The charts against lambda, on a page of their own."""
    return _render("path.html", page, charts=path_charts(page))


def _render(template: str, page: Page, **values: object) -> str:
    known = {"page": page, "summary": page.summary, "details": page.details, "board": page.board}
    return _templates().get_template(template).render(known | values)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    bokeh = Resources("inline", components=["bokeh", "bokeh-api"], log_level="warn")
    templates.globals |= {"wording": wording, "bokeh": Markup(bokeh.render_js())}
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

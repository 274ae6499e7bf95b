"""The page /proxflow of the Dask dashboard. The run sends the scheduler its journal's lines."""

# mypy: allow-untyped-calls

import math
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import jinja2
from distributed import Client, Scheduler, SchedulerPlugin
from tornado.web import RequestHandler

from proxflow.cluster.waiting import in_background
from proxflow.progress import duration

TOPIC = PAGE = "proxflow"
_WIDTH, _HEIGHT = 520, 150

Line = Mapping[str, Any]


class Board:
    """The run's side. It never waits for the scheduler, and never fails for its sake."""

    def __init__(self) -> None:
        self._client: Client | None = None

    def attach(self, client: Client) -> None:
        client.register_plugin(_Page())
        self._client = client

    def show(self, line: Line) -> None:
        if self._client is not None:
            in_background(partial(self._client.log_event, TOPIC, {**line, "sent": time.time_ns()}))


class _Page(SchedulerPlugin):
    """It reads the scheduler's own log of events, so a later run finds it in place."""

    name = PAGE
    idempotent = True

    async def start(self, scheduler: Scheduler) -> None:
        route = (rf"(?:/.*)?/{PAGE}", _Handler, {"scheduler": scheduler})
        scheduler.http_application.add_handlers(".*", [route])
        if bokeh_pages := sys.modules.get("distributed.dashboard.scheduler"):
            with suppress(AttributeError, KeyError):  # The page works without its link.
                bokeh_pages.template_variables(scheduler)["pages"].append(PAGE)


class _Handler(RequestHandler):
    def initialize(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler

    def get(self) -> None:
        events: Any = self.scheduler.get_events(TOPIC)
        self.write(render(sorted((line for _, line in events), key=lambda line: line["sent"])))


def render(lines: Sequence[Line]) -> str:
    """The jobs of the latest run, each as its lines leave it, and the newest first."""
    jobs: dict[tuple[str, str], dict[str, Any]] = {}
    for line in lines:
        if line["run"] == lines[-1]["run"]:
            jobs.setdefault((line["stage"], line["experiment"]), {}).update(line)
    return _template().render(jobs=list(jobs.values())[::-1], width=_WIDTH, height=_HEIGHT)


def _curve(job: Line) -> list[dict[str, float]]:
    """Lambda falls to the right, on a log scale."""
    pairs = zip(job.get("lambdas", ()), job.get("validation_loss", ()), strict=False)
    known = [(value, loss) for value, loss in pairs if value and loss is not None]
    xs = _spread([-math.log(value) for value, _ in known], _WIDTH)
    ys = _spread([-loss for _, loss in known], _HEIGHT)
    return [
        {"x": x, "y": y, "value": value, "loss": loss}
        for x, y, (value, loss) in zip(xs, ys, known, strict=True)
    ]


def _spread(values: list[float], length: int) -> list[float]:
    low, high = min(values, default=0), max(values, default=0)
    return [round(length * (value - low) / (high - low or 1), 1) for value in values]


@cache
def _template() -> jinja2.Template:
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    templates.globals |= {"curve": _curve, "duration": duration}
    return templates.get_template("board.html")

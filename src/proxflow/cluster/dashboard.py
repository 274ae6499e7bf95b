"""Dask's dashboard, loaded on the first visit: Bokeh takes half a second and 40 MB to import."""

# mypy: allow-untyped-calls

from typing import Any

from distributed import Scheduler
from tornado.web import Application, RequestHandler

LOOPBACK = "127.0.0.1"
PRIVATE_ADDRESS = f"{LOOPBACK}:0"
"""Dask's own default is every interface."""


def serve_on_demand(scheduler: Scheduler) -> None:
    """For a scheduler in this process that was started with `dashboard=False`."""
    site = scheduler.http_application

    class FirstVisit(RequestHandler):
        def get(self) -> None:
            from distributed.dashboard.scheduler import connect

            if placeholder in site.applications:
                site.applications.remove(placeholder)
                connect(site, scheduler.http_server, scheduler)
            self.redirect("/" + self.request.path.lstrip("/"))

    site.add_application(placeholder := Application([(r"/[\w/-]*", FirstVisit)]))


def link(scheduler: Scheduler) -> str:
    server: Any = scheduler.http_server
    return f"http://{server.address}:{server.port}/status"

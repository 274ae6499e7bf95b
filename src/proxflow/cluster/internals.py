"""All that relies on undocumented parts of Dask, which is why pyproject.toml bounds its version.

Each function does something that Dask has no setting for.
"""

# mypy: allow-untyped-calls

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from distributed import Client, SpecCluster
from distributed.comm import inproc
from distributed.comm.registry import backends
from tornado.web import Application, RequestHandler

from proxflow.cluster.privacy import LOOPBACK


def stop_batching(cluster: SpecCluster, client: Client) -> None:
    """Dask holds messages back for up to 10 ms to send them together. A pass has few."""
    scheduler: Any = cluster.scheduler
    streams: list[Any] = [client.scheduler_comm, *scheduler.stream_comms.values()]
    streams += scheduler.client_comms.values()
    streams += [w.batched_stream for w in cluster.workers.values() if hasattr(w, "batched_stream")]
    for stream in streams:
        stream.interval = 0


def serve_dashboard_on_demand(cluster: SpecCluster) -> str:
    """Load the dashboard on its first visit, as Bokeh takes over half a second to import.

    For a scheduler in this process that was started with `dashboard=False`. Returns the link.
    """
    scheduler: Any = cluster.scheduler
    site, server = scheduler.http_application, scheduler.http_server

    class FirstVisit(RequestHandler):
        def get(self) -> None:
            from distributed.dashboard.scheduler import connect

            if placeholder in site.applications:
                site.applications.remove(placeholder)
                connect(site, server, scheduler)
            self.redirect("/" + self.request.path.lstrip("/"))

    site.add_application(placeholder := Application([(r"/[\w/-]*", FirstVisit)]))
    return f"http://{server.address}:{server.port}/status"


class _LoopbackManager(inproc.Manager):
    ip = LOOPBACK


class _LoopbackBackend(inproc.InProcBackend):
    manager = _LoopbackManager()

    def get_listener(self, loc: str, *arguments: Any, **options: Any) -> Any:
        listener = super().get_listener(loc or self.manager.new_address(), *arguments, **options)
        listener.manager = self.manager
        return listener


@contextmanager
def offline_inproc() -> Iterator[None]:
    """Dask's own backend names its queues after the route to a public address."""
    before, backends["inproc"] = backends["inproc"], _LoopbackBackend()
    try:
        yield
    finally:
        backends["inproc"] = before

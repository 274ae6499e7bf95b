import logging
import re
from urllib.request import ProxyHandler, build_opener

from dask_processes import eventually

from proxflow.cluster import Board, open_executor
from proxflow.cluster.board import render
from proxflow.config.settings import ClusterConfig

BATCH = {
    "run": "b",
    "event": "batch",
    "stage": "fit",
    "experiment": "<i>ridge",
    "lambdas": [1.0, 0.1, 0.01],
    "validation_loss": [0.7, 0.5, None],
    "lambdas_done": 3,
    "lambdas_total": 32,
    "may_end_early": False,
    "passes": 17,
    "gap": 2e-6,
    "seconds_left": 240.0,
}


def test_the_page_shows_the_latest_runs_state_as_text():
    page = render([BATCH | {"run": "a", "experiment": "earlier"}, BATCH])
    for fact in ("3 of 32", "<td>17<", "2.0e-06", "4 min", "&lt;i&gt;ridge", "0.0,0.0 520.0,150.0"):
        assert fact in page
    assert "earlier" not in page
    assert "<i>" not in page


def test_the_dashboard_links_to_the_page_and_the_page_follows_the_run(tmp_path, caplog):
    caplog.set_level(logging.INFO, "proxflow")
    with open_executor(ClusterConfig(workers=1), tmp_path, board := Board()):
        address = re.search(r"http://127\.0\.0\.1:\d+", caplog.text)[0]

        def page(name):
            return build_opener(ProxyHandler({})).open(f"{address}/{name}", timeout=60).read()

        assert b'href="proxflow"' in page("status")
        assert b"No job has started" in page("proxflow")
        board.show(BATCH)
        eventually(lambda: b"3 of 32" in page("proxflow"))
        board.show(BATCH | {"event": "stage", "seconds": 3.0, "summary": "192 new fits"})
        eventually(lambda: b"done in 3.0 s: 192 new fits" in page("proxflow"))

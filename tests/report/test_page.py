import shutil

import numpy as np
import pytest
from made_results import (
    BINARY,
    MULTICLASS,
    REGRESSION,
    made_entry,
    made_experiment,
    published,
    published_alone,
)
from playwright.sync_api import sync_playwright

from proxflow.metrics import Task
from proxflow.report import write_report

MARKUP = ["</script><script>alert(1)</script>", "$$x^2$$ @{y}", "<img src=x onerror=alert(1)>"]
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
QUIET += ["--disable-background-networking", "--disable-component-update"]
PATH = ["Training and validation loss", "Coefficient paths", "Convergence"]
CLASSES = ["ROC curve", "Precision-recall curve", "Calibration", "Confusion matrix", "By class"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def opened(browser):
    """Opens a folder's report. Any complaint, dialog or request for more fails the test."""
    page, troubles, requests = browser.new_page(), [], []
    page.set_default_timeout(180_000)
    page.on("console", lambda said: said.type in ("error", "warning") and troubles.append(said))
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("dialog", lambda dialog: troubles.append(dialog) or dialog.dismiss())
    page.on("request", lambda request: requests.append(request.url))

    def open_report(folder):
        write_report(folder)
        page.goto((folder / "report.html").as_uri())
        page.locator(".plot:not(.drawn)").first.wait_for(state="detached")
        return page

    yield open_report
    assert (troubles, requests) == ([], [page.url])
    page.close()


@pytest.mark.parametrize(
    ("task", "headings"),
    [
        (BINARY, [*CLASSES, "Validation auc", "Point to spam"]),
        (MULTICLASS, [*CLASSES, "Validation accuracy"]),
        (REGRESSION, ["Residuals against predicted", "Distribution of residuals"]),
    ],
)
def test_each_task_draws_its_charts(opened, tmp_path, task, headings):
    page = opened(published_alone(tmp_path, made_experiment(task)))
    assert {*PATH, *headings} <= {*page.locator("h3").all_inner_texts()}
    assert page.locator(".plot:has(canvas)").count() == page.locator("figure").count() == 7


def test_a_grid_adds_the_leaderboard_the_solvers_and_the_learning_curve(opened, tmp_path):
    entries = [
        made_entry(tmp_path, f"{m}{f}", made_experiment(), {"solver.method": m, "data.fraction": f})
        for m in ("ista", "fista")
        for f in (0.5, 1.0)
    ]
    page = opened(published(tmp_path, [*entries, made_entry(tmp_path, "bad", MARKUP[0])]))
    convergence = page.locator("figure", has_text="Convergence")
    assert convergence.locator("li").all_inner_texts() == ["ISTA", "FISTA"]
    assert page.locator("figure", has_text="Learning curve").count() == 1
    assert page.locator(".failed").inner_text() == f"Failed: {MARKUP[0]}"


def test_a_null_model_without_validation_says_so(opened, tmp_path):
    experiment = made_experiment(weights=np.zeros((2, 1)), folds=0, warnings=("It stopped short.",))
    text = opened(published_alone(tmp_path, experiment)).inner_text("body")
    for part in ("Every coefficient is zero", "without validation", "It stopped short."):
        assert part in text


def test_names_stay_text_on_the_page_and_in_tooltips(opened, tmp_path):
    task = Task("logistic", (MARKUP[1], MARKUP[2]))
    page = opened(published_alone(tmp_path, made_experiment(task, np.ones((3, 1)), MARKUP)))
    paths = page.locator("figure", has_text="Coefficient paths")
    assert paths.locator("li").all_inner_texts() == [*MARKUP, "chosen"]
    paths.scroll_into_view_if_needed()
    box, tooltip = paths.locator(".plot").bounding_box(), page.locator(".bk-tooltip-content")
    for height in range(132, 180, 2):  # The three paths cross the middle of the plot.
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + height)
        if tooltip.count():
            break
    assert {text.split(": lambda")[0] for text in tooltip.all_inner_texts()} == {*MARKUP}
    assert page.locator("img").count() == 0


def test_a_million_features_stay_under_5_mb(tmp_path):
    weights = np.random.default_rng(0).normal(size=(1_000_000, 1))
    folder = published_alone(tmp_path, made_experiment(weights=weights))
    write_report(folder)
    assert (folder / "report.html").stat().st_size < 5e6
    assert f"<td>x{weights.argmax()}</td>" in (folder / "report.html").read_text(encoding="utf-8")
    assert (folder / "coefficients.csv").read_bytes().count(b"\n") == 1_000_001
    shutil.rmtree(tmp_path)

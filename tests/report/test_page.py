import shutil
import tarfile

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
from running import CHECKOUT

from proxflow.metrics import Task
from proxflow.report import write_report
from proxflow.results import closing_summary
from proxflow.results.documents import Summary

MARKUP = ["</script><script>alert(1)</script>", "$$x^2$$ @{y}", "<img src=x onerror=alert(1)>"]
PATH = ["Training and validation loss", "Coefficient paths", "Convergence"]
CLASSES = ["ROC curve", "Precision-recall curve", "Calibration", "Confusion matrix", "By class"]


@pytest.fixture
def drawn(opened):
    def draw(folder):
        write_report(folder)
        return opened(folder)

    return draw


@pytest.mark.parametrize(
    ("task", "headings"),
    [
        (BINARY, [*CLASSES, "Validation auc", "Point to spam"]),
        (MULTICLASS, [*CLASSES, "Validation accuracy"]),
        (REGRESSION, ["Calibration", "Lift", "Residuals against predicted"]),
    ],
)
def test_each_task_draws_its_charts(drawn, tmp_path, task, headings):
    page = drawn(published_alone(tmp_path, made_experiment(task)))
    assert {*PATH, *headings} <= {*page.locator("h3").all_inner_texts()}
    assert page.locator(".plot:has(svg)").count() == page.locator("figure").count() >= 7


def test_a_grid_adds_the_leaderboard_the_solvers_and_the_learning_curve(drawn, tmp_path):
    entries = [
        made_entry(tmp_path, f"{m}{f}", made_experiment(), {"solver.method": m, "data.fraction": f})
        for m in ("ista", "fista")
        for f in (0.5, 1.0)
    ]
    page = drawn(published(tmp_path, [*entries, made_entry(tmp_path, "bad", MARKUP[0])]))
    convergence = page.locator("figure", has_text="Convergence")
    assert convergence.locator("li").all_inner_texts() == ["ISTA", "FISTA"]
    assert page.locator("figure", has_text="Learning curve").count() == 1
    assert page.locator(".failed").inner_text() == f"Failed: {MARKUP[0]}"


def test_an_experiment_has_its_own_title_rank_and_times_and_ties_are_marked(drawn, tmp_path):
    scores = {"best": 0.5, "equal": 0.5, "near #1?": 0.55, "far": 0.9}
    entries = [
        made_entry(tmp_path, name, made_experiment(cv={"loss": loss}))
        for name, loss in scores.items()
    ]
    page = drawn(published(tmp_path, entries))
    assert page.locator(".rank").all_inner_texts() == ["1 tie", "1 tie", "3 tie", "4"]
    assert "It ties with 2 others" in page.inner_text("header")
    assert "2.00 s" in page.locator(".card", has_text="for the whole grid").inner_text()
    page.get_by_label("Report of near #1?").click()
    page.wait_for_url("**/experiments/**")
    assert page.title() == "trial: near #1? · proxflow"
    assert "Rank 3 of 4 experiments by tuned validation loss" in page.inner_text("header")
    assert page.inner_text(".current .rank") == "3 tie"
    assert "0.25 s" in page.locator(".card", has_text="for this experiment").inner_text()


def test_any_coefficient_and_the_intercept_can_be_found(drawn, tmp_path):
    weights = np.linspace(1, 500, 500)[:, None]
    names = ["Weakest", *(f"x{index}" for index in range(499))]
    page = drawn(published_alone(tmp_path, made_experiment(BINARY, weights, names)))
    searches = {"weak": ["Weakest", "1.000", "2.718", "2.000"], "interc": ["(intercept)", "0.7500"]}
    for words, cells in searches.items():
        page.get_by_label("Find a feature").fill(words)
        assert page.locator(".searched tr:visible").inner_text().split()[: len(cells)] == cells
    assert page.get_by_role("status").inner_text() == 'Found 1 of 501 rows for "interc".'


def test_a_class_has_its_features_for_and_against_apart(drawn, tmp_path):
    weights = np.array([[3.0, 0, 0], [-2, 0, 1], [1, 0, 0]])
    page = drawn(published_alone(tmp_path, made_experiment(MULTICLASS, weights)))
    cards = page.locator("#strongest-features .card").all_inner_texts()
    assert [" ".join(card.split()) for card in cards] == [
        "a For x0 3.000 x2 1.000 Against x1 -2.000",
        "c For x1 1.000",
    ]


def test_results_of_the_first_release_still_open(drawn, tmp_path):
    with tarfile.open(CHECKOUT / "tests" / "pipeline" / "results_1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    page = drawn(folder := tmp_path / "results" / "config")
    assert page.locator(".searched tr").count() == 1 + Summary.read(folder).nonzeros
    assert "effects.csv" not in page.inner_text("body")
    assert "report.html" in closing_summary(folder)


def test_a_null_model_without_validation_says_so(drawn, tmp_path):
    experiment = made_experiment(weights=np.zeros((2, 1)), folds=0, warnings=("It stopped short.",))
    text = drawn(published_alone(tmp_path, experiment)).inner_text("body")
    for part in ("Every coefficient is zero", "without validation", "It stopped short."):
        assert part in text


def test_names_stay_text_on_the_page_and_in_tooltips(drawn, tmp_path):
    task = Task("logistic", (MARKUP[1], MARKUP[2]))
    page = drawn(published_alone(tmp_path, made_experiment(task, np.ones((3, 1)), MARKUP)))
    paths = page.locator("figure", has_text="Coefficient paths")
    assert paths.locator("li").all_inner_texts() == [*MARKUP, "chosen"]
    paths.scroll_into_view_if_needed()
    box, tooltip = paths.locator(".plot").bounding_box(), page.locator(".bk-tooltip-content")
    for height in range(140, 200, 2):  # The three paths cross the middle of the plot.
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
    assert f">x{weights.argmax()}</td>" in (folder / "report.html").read_text(encoding="utf-8")
    assert (folder / "coefficients.csv").read_bytes().count(b"\n") == 1_000_001
    shutil.rmtree(tmp_path)

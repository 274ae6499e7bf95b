"""An estimator's report and plot."""

import pickle

import pytest
from made_policies import EDGES, policies, policy_settings
from running import run
from sklearn.exceptions import NotFittedError

from proxflow import ProxClassifier, ProxRegressorCV
from proxflow.errors import ProxflowError
from proxflow.report import write_report

COLUMNS = ["age", "power", "region", "fuel"]


@pytest.fixture(scope="module")
def fitted():
    frame, alphas = policies(), {"count": 4, "min_ratio": 0.02}
    settings = {"features.bins": {"age": EDGES}}
    model = ProxRegressorCV(loss="poisson", alphas=alphas, cv=3, settings=settings)
    model.fit(frame[[*COLUMNS, "exposure"]], frame["claims"], exposure="exposure")
    return pickle.loads(pickle.dumps(model))


def test_it_writes_the_report_of_a_run(opened, fitted, tmp_path):
    fitted.write_report(tmp_path / "model.html")
    result = run(tmp_path, policy_settings(tmp_path, "claims", "poisson"), draw=write_report)
    ours, runs = opened(tmp_path / "model.html"), opened(result.folder)
    for part in ("h1", "header b", "h2", ".scores", "#predictions", ".effect", ".searched"):
        assert ours.locator(part).all_inner_texts() == runs.locator(part).all_inner_texts() != []
    assert ours.locator("a:not([href^='#'])").count() == 0


def test_a_notebook_shows_the_whole_path_plot(opened, fitted, tmp_path):
    (tmp_path / "cell.html").write_text(fitted.plot_path()._repr_html_(), encoding="utf-8")
    page = opened(tmp_path / "cell.html")
    frame = page.frame_locator("iframe")
    frame.locator(".plot.drawn").nth(2).wait_for()
    titles = ["Training and validation loss", "Validation deviance", "Coefficient paths"]
    assert frame.locator("h3").all_inner_texts() == titles
    assert frame.locator("html").evaluate("html => html.scrollHeight <= innerHeight")


def test_it_replaces_its_own_file_and_no_other(fitted, tmp_path):
    fitted.write_report(tmp_path / "ours.html")
    fitted.plot_path().save(tmp_path / "ours.html")
    (tmp_path / "mine.html").write_text("notes")
    with pytest.raises(ProxflowError, match="would be replaced"):
        fitted.write_report(tmp_path / "mine.html")
    assert (tmp_path / "mine.html").read_text() == "notes"


def test_one_lambda_on_arrays_has_a_report_once_fitted(tmp_path):
    model, frame = ProxClassifier(), policies()
    with pytest.raises(NotFittedError):
        model.write_report(tmp_path / "report.html")
    model.fit(frame[["power"]].to_numpy(), frame["claims"].to_numpy() > 0)
    model.write_report(tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    for part in ("without validation", "(intercept)", "Effects by column"):
        assert part in text
    assert "The target is" not in text

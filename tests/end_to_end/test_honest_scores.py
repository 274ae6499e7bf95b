import numpy as np
import pyarrow.parquet as pq
import pytest
from running import run, write_table
from sklearn.metrics import roc_auc_score

import proxflow
from proxflow.report import write_report
from proxflow.results.closing import closing_summary

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 3))
LABELS = np.where(X[:, 0] + RNG.normal(size=600) > 1, "yes", "no").astype(object)
LABELS[[0, 7, 299, 300, 450]] = None


@pytest.fixture
def data(tmp_path):
    for name, rows in (("a", slice(300)), ("b", slice(300, None))):
        columns = dict(zip("uvw", X[rows].T, strict=True))
        write_table(tmp_path / f"{name}.csv", columns | {"y": LABELS[rows]})
    return {"path": ["a.csv", "b.csv"], "target": "y"}


def test_predictions_name_the_rows_of_the_input(tmp_path, data):
    cv = {"repeats": 2, "predictions": True, "stability": 10}
    result = run(tmp_path, {"data": data, "cv": cv, "model": {"threshold": "auto"}})
    lines = pq.read_table(result.folder / "predictions.parquet").to_pandas()
    assert list(lines) == ["row", "fold", "y", "prediction", "p_no", "p_yes"]
    np.testing.assert_array_equal(lines.row, np.flatnonzero(LABELS).repeat(2))
    np.testing.assert_array_equal(lines.y, LABELS[lines.row])
    aucs = [roc_auc_score(own.y, own.p_yes) for _, own in lines.groupby("fold")]
    assert result.summary["cv"]["auc"] == pytest.approx(np.mean(aucs))
    threshold = proxflow.load(result.folder / "model").task.threshold
    assert result.summary["threshold"] == threshold < 0.5
    np.testing.assert_array_equal(lines.prediction == "yes", lines.p_yes > threshold)
    first = result.table("stability.csv")[0]
    assert (first["feature"], float(first["frequency"])) == ("u", 1)
    assert {row["fold"] for row in result.table("cv.csv")} == {*map(str, range(10)), "all"}


def test_each_outer_fold_of_a_grid_scores_its_own_winner(tmp_path, data):
    grid = {"model.penalty": ["lasso", "ridge"]}
    cv = {"folds": 1, "outer": 4, "metric": "auc"}
    result = run(tmp_path, {"data": data, "cv": cv, "grid": grid}, draw=write_report)
    rivals = zip(*(e.summary["outer_folds"] for e in result.experiments.values()), strict=True)
    winners = [max(folds, key=lambda fold: fold["inner"]["auc"]) for folds in rivals]
    assert len(winners) == 4
    expected = np.mean([fold["outer"]["auc"] for fold in winners])
    assert result.summary["nested"]["auc"] == pytest.approx(expected)
    assert result.summary["cv_error"]["auc"] is None
    assert "4 outer folds" in closing_summary(result.folder)
    assert "nested <b>" in (result.folder / "report.html").read_text()

"""The estimators, the workflow and the command line give one answer."""

import json

import numpy as np
import pandas as pd
import pytest
from made_frames import reviews
from running import Result, proxflow, run, write_config

from proxflow import ProxClassifier, ProxClassifierCV, ProxRegressorCV, load
from proxflow.data.threads import ThreadExecutor
from proxflow.scoring import evaluate_file

X, TARGETS = reviews()


def settings_for(folder, target):
    X.join(TARGETS[target]).to_csv(folder / "reviews.csv", index=False)
    return {"data": {"path": "reviews.csv", "target": target}}


def assert_same(fitted, result):
    coef = np.atleast_2d(fitted.coef_)
    names = fitted.feature_names_
    named = {
        (names[j], fitted.classes_[k]) if len(coef) > 1 else names[j]: coef[k, j]
        for k, j in np.argwhere(coef)
    }
    summary = result.summary
    assert named == pytest.approx(result.coefficients, rel=1e-6)
    assert (fitted.alpha_, fitted.objective_) == pytest.approx(
        (summary["lambda"], summary["objective"])
    )
    for metric, value in summary["cv"].items():
        assert fitted.cv_results_[f"mean_{metric}"][fitted.best_index_] == pytest.approx(value)


@pytest.mark.parametrize(
    ("estimator", "target"), [(ProxRegressorCV(), "stars"), (ProxClassifierCV(), "grade")]
)
def test_estimator_and_workflow_agree_by_default(tmp_path, estimator, target):
    assert_same(estimator.fit(X, TARGETS[target]), run(tmp_path, settings_for(tmp_path, target)))


def test_estimator_and_command_line_agree(tmp_path):
    fitted = ProxClassifierCV().fit(X, TARGETS.liked)
    fitted.save(tmp_path / "saved")
    proxflow(tmp_path, "run", write_config(tmp_path, settings_for(tmp_path, "liked")))
    assert_same(fitted, Result(tmp_path / "results" / "config"))

    proxflow(tmp_path, "predict", "saved", "reviews.csv", "-o", "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert (written.prediction == fitted.predict(X)).all()
    assert written.p_yes.to_numpy() == pytest.approx(fitted.predict_proba(X)[:, 1])
    assert load(tmp_path / "results" / "config").predict_proba(X)[:, 1] == pytest.approx(
        written.p_yes
    )
    scores = json.loads(proxflow(tmp_path, "evaluate", "saved", "reviews.csv").stdout)
    assert scores["accuracy"] == pytest.approx(fitted.score(X, TARGETS.liked))


@pytest.mark.parametrize("labels", [[-1, 5], [0.0, 2.0], ["no", "yes"], [False, True]])
def test_a_saved_model_knows_its_labels(tmp_path, labels):
    y = pd.Series(np.array(labels)[(TARGETS.stars > 0).astype(int)], name="label")
    fitted = ProxClassifier().fit(X, y)
    fitted.save(tmp_path / "saved")
    X.join(y).to_parquet(tmp_path / "rows.parquet")
    model = load(tmp_path / "saved")
    spelled = fitted.predict(X).astype(str) if labels[0] is False else fitted.predict(X)
    assert (model.predict(tmp_path / "rows.parquet") == spelled).all()
    scores = evaluate_file(model, [tmp_path / "rows.parquet"], ThreadExecutor())
    assert scores["accuracy"] == pytest.approx(fitted.score(X, y))

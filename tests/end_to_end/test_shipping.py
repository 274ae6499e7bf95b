"""Reasons, intervals and thresholds, from a run's model and from the estimators."""

import dask.array
import numpy as np
import pandas as pd
import pytest
from running import run

from proxflow import ProxClassifier, ProxflowError, ProxRegressor, ProxRegressorCV, load
from proxflow.cli import main


def claims(count, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.normal(40, 10, count),
            "city": rng.choice(["Lima", "Oslo", "Paris"], count),
            "note": rng.choice(["quiet street", "busy street", "no garage"], count),
            "years": rng.uniform(1, 9, count),
        }
    )
    rate = np.exp(0.02 * frame.age + (frame.city == "Oslo") + 0.5 * (frame.note == "no garage"))
    return frame.assign(y=rng.poisson(frame.years * rate))


TRAIN, NEW = claims(3000, 0), claims(3000, 1)
FEATURES = ["age", "city", "note"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRAIN.to_csv("train.csv", index=False)
    NEW.to_csv("new.csv", index=False)


def predicted(model, *flags):
    assert main(["predict", str(model), "new.csv", "-o", "out.csv", *flags]) == 0
    return pd.read_csv("out.csv")


def test_a_run_and_an_estimator_give_the_same_intervals_and_reasons(tmp_path):
    data = {"path": tmp_path / "train.csv", "target": "y", "exposure": "years", "text": ["note"]}
    result = run(tmp_path, {"data": data, "model": {"loss": "poisson"}})
    out = predicted(result.folder, "--interval", "0.9", "--explain", "2")
    assert list(out)[:6] == ["prediction", "score", "low", "high", "reason_1", "contribution_1"]
    assert NEW.y.between(out.low, out.high).mean() == pytest.approx(0.9, abs=0.02)
    assert set(out.reason_1[NEW.city == "Oslo"]) <= {"city=Oslo", "age"}
    by_age = out.reason_1 == "age"
    expected = result.coefficients["age"] * (NEW.age[by_age] - TRAIN.age.mean())
    assert by_age.any()
    np.testing.assert_allclose(out.contribution_1[by_age], expected)

    fitted = ProxRegressorCV(loss="poisson", settings={"data.text": ["note"]})
    fitted.fit(TRAIN[FEATURES], TRAIN.y, exposure=TRAIN.years)
    limits = fitted.predict_interval(NEW[FEATURES], exposure=NEW.years)
    np.testing.assert_allclose(limits, out[["low", "high"]], rtol=1e-3)
    reasons = fitted.explain(NEW[FEATURES], 2, exposure=NEW.years)
    assert list(reasons["reason"][:, 1]) == list(out.reason_2)


def test_a_threshold_changes_the_labels_and_nothing_else():
    ProxClassifier().fit(TRAIN[FEATURES], np.where(TRAIN.y > 20, "many", "few")).save("model")
    usual, low = predicted("model"), predicted("model", "--threshold", "0.2")
    assert list(low.prediction == "many") == list(low.p_many > 0.2) != list(low.p_many > 0.5)
    assert low.p_many.equals(usual.p_many)
    assert list(load("model").with_threshold(0.2).predict(NEW)) == list(low.prediction)


def test_a_request_that_does_not_suit_the_model_is_refused(capsys, tmp_path):
    ProxClassifier().fit(TRAIN[FEATURES], TRAIN.y > 20).save("classes")
    ProxRegressor().fit(TRAIN[FEATURES], TRAIN.y).save("values")
    for model, flag, value, message in [
        ("classes", "--threshold", "1", "between 0 and 1"),
        ("classes", "--interval", "0.9", "for regression"),
        ("classes", "--explain", "0", "from 1 to"),
        ("values", "--threshold", "0.5", "needs two classes"),
        ("values", "--interval", "0.9", "without folds"),
    ]:
        assert main(["predict", model, "new.csv", "-o", "out.csv", flag, value]) == 1
        assert message in capsys.readouterr().err
    assert not (tmp_path / "out.csv").exists()
    with pytest.raises(ProxflowError, match="without folds"):
        load("values").predict_interval(NEW)


def test_dask_rows_get_their_intervals_and_reasons_lazily():
    X = TRAIN[["age", "years"]].to_numpy()
    fitted = ProxRegressorCV().fit(X, TRAIN.y)
    for method in (fitted.predict_interval, fitted.explain):
        lazy = method(dask.array.from_array(X, chunks=1000))
        assert repr(lazy.compute(scheduler="sync").tolist()) == repr(method(X).tolist())

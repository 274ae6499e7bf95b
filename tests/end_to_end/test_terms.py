"""Text in any script, and the terms of a tariff or a click model, from a config to predictions."""

import numpy as np
import pandas as pd
import pytest
from running import run, write_table

from proxflow import ProxflowError, ProxRegressor, load
from proxflow.config.validation import validate

REVIEWS = {
    "chinese": ("", ["他家饺子", "那份炒饭", "这碗面"], ["还算", "很", "真的"], ["难吃", "好吃"]),
    "japanese": ("", ["このラーメンは", "あの店は"], ["とても", "かなり"], ["まずい", "美味しい"]),
    "thai": ("", ["อาหารร้านนี้", "ก๋วยเตี๋ยว"], ["ค่อนข้าง", "วันนี้"], ["แย่มาก", "ดีมาก"]),
    "hindi": (" ", ["सुबह चाय", "रात को सेवा", "आज दाल"], ["तो भी", "फिर से"], ["फीकी", "मीठी"]),
}


@pytest.mark.parametrize(
    ("language", "token"),
    [("chinese", "好"), ("japanese", "美"), ("thai", "ดี"), ("hindi", "मीठी")],
)
def test_reviews_in_any_script_are_understood_by_default(tmp_path, language, token):
    (space, subjects, adverbs, verdicts), rng = REVIEWS[language], np.random.default_rng(0)
    liked = np.arange(60) % 2
    reviews = [
        space.join([*rng.choice(subjects, 3), *rng.choice(adverbs, 4), verdicts[y]]) for y in liked
    ]
    path = write_table(tmp_path / "data.csv", {"review": reviews, "liked": liked})
    result = run(
        tmp_path, {"data": {"path": path, "target": "liked"}, "model": {"penalty": "ridge"}}
    )
    assert result.summary["cv"]["auc"] == 1
    assert result.coefficients[f"review:{token}"] > 0
    assert load(result.folder).predict(pd.DataFrame({"review": verdicts})).tolist() == [0, 1]


def policies(count, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.uniform(18, 80, count).round(1),
            "power": rng.uniform(4, 12, count).round(2),
            "density": rng.lognormal(5, 1, count).round(2),
            "fuel": rng.choice(["diesel", "petrol"], count),
        }
    )
    young, petrol = frame.age < 25, frame.fuel == "petrol"
    cost = 2 * young + 3 * (young & ~petrol) + 0.5 * np.log(frame.density) + frame.power**3 / 500
    return frame.assign(cost=cost)


TARIFF = {
    "bins": {"age": [25]},
    "splines": {"power": 4},
    "log": ["density"],
    "reference": {"fuel": "petrol", "age": 40},
    "interactions": [["age", "fuel"]],
}


def test_a_tariff_is_recovered_by_the_workflow_and_the_estimator(tmp_path):
    train, new = policies(300, seed=0), policies(50, seed=1).query("4.2 < power < 11.8")
    train.to_csv(path := tmp_path / "data.csv", index=False)
    data, model = {"path": path, "target": "cost"}, {"penalty": "none"}
    result = run(tmp_path, {"data": data, "features": TARIFF, "model": model})
    settings = {f"features.{key}": value for key, value in TARIFF.items()}
    fitted = ProxRegressor(penalty="none", settings=settings)
    fitted.fit(train.drop(columns="cost"), train.cost)

    expected = {"age=[-inf, 25)": 2, "age=[-inf, 25)*fuel=diesel": 3, "log(density)": 0.5}
    for found in (result.coefficients, dict(zip(fitted.feature_names_, fitted.coef_, strict=True))):
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-4)
    for model in (load(result.folder), fitted):
        np.testing.assert_allclose(model.predict(new.drop(columns="cost")), new.cost, atol=1e-4)


def test_a_grid_varies_the_terms(tmp_path):
    policies(300, seed=0).to_csv(path := tmp_path / "data.csv", index=False)
    grid = {"features.bins": [3, {"age": [25]}], "features.interactions": [[], [["age", "fuel"]]]}
    result = run(tmp_path, {"data": {"path": path, "target": "cost"}, "grid": grid})
    assert len(result.experiments) == 4
    assert result.coefficients["age=[-inf, 25)*fuel=diesel"] > 1


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"bins": {"age": [30, 20]}}, "features.bins: expected .*rising edges"),
        ({"bins": {"age": 1}}, "features.bins: expected a number greater than or equal to 2"),
        ({"splines": {"age": 2}}, "features.splines: expected .* 3, not 2"),
        ({"interactions": ["geo", "ad"]}, r"features.interactions: .* as in \[\[geo, ad\]\]"),
        ({"interactions": [["geo", "geo"]]}, "two or more different columns"),
        ({"char_ngrams": [4, 2]}, r"features.char_ngrams: expected \[low, high\], from 1 to 8"),
    ],
)
def test_a_malformed_term_is_explained(features, message):
    with pytest.raises(ProxflowError, match=message):
        validate({"data": {"path": "a.csv"}, "features": features})

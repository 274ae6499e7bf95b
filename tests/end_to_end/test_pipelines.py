"""Each fold against a scikit-learn pipeline that is fitted on that fold's training rows alone."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest
from fitting import cross_validate, draw_target, make_problem
from made_tables import documents, make_table, prepare
from running import run
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

ROWS, FOLDS, BITS = 240, 3, 12
NUMERIC, CITIES = ["age", "size"], ["Lima", "Oslo", "Paris", "Rome"]
L1_SHARE = {"lasso": 1.0, "elastic_net": 0.5, "ridge": 0.0}
HASHER = HashingVectorizer(n_features=2**BITS, alternate_sign=False, norm=None)


@cache
def table(loss):
    """Folds differ in their means and their words, so that a leak between them would show."""
    rng = np.random.default_rng(0)
    fold, city = rng.integers(0, FOLDS, (ROWS,)), rng.integers(0, len(CITIES), ROWS)
    age, size = rng.normal(40 + 5 * fold, 9), rng.exponential(1 + fold)
    body = [
        text + f" only{own}" * (row % 4 == 0)
        for row, (text, own) in enumerate(zip(documents(rng, ROWS, 20), fold, strict=True))
    ]
    margin = (age - 45) / 9 + (city == 1) - 2 * np.array(["w1 " in text for text in body]) + 0.5
    columns = {"age": age, "size": size, "city": np.array(CITIES)[city], "body": body}
    return pd.DataFrame(columns | {"fold": fold, "y": draw_target(rng, loss, margin)})


@dataclass(frozen=True)
class Case:
    loss: str
    penalty: str
    strength: float = 0.008

    @property
    def model(self):
        return {"loss": self.loss, "penalty": self.penalty, "lambdas": [self.strength]}

    def terms(self, y):
        """The weights of the lasso and ridge terms."""
        share = L1_SHARE[self.penalty]
        unit = y.std(ddof=0) if (self.loss, self.penalty) == ("squared", "elastic_net") else 1
        return self.strength * share, self.strength * (1 - share) / unit

    def estimator(self, y):
        l1, l2 = self.terms(y)
        exact = {"tol": 1e-10, "max_iter": 100_000}
        if self.loss != "squared":
            solver = {"solver": "saga", "random_state": 0} if l1 else {"solver": "newton-cg"}
            strength = {"C": 1 / (len(y) * (l1 + l2)), "l1_ratio": l1 / (l1 + l2)}
            return LogisticRegression(**strength, **solver, **exact)
        if l1:
            return ElasticNet(alpha=l1 + l2, l1_ratio=l1 / (l1 + l2), **exact)
        return Ridge(alpha=len(y) * l2, **exact)

    def scores(self, pipeline, rows):
        predicted = pipeline.predict(rows)
        if self.loss == "squared":
            mse = metrics.mean_squared_error(rows.y, predicted)
            mae = metrics.mean_absolute_error(rows.y, predicted)
            return {"test_loss": mse / 2, "mae": mae, "r2": metrics.r2_score(rows.y, predicted)}
        chances = pipeline.predict_proba(rows)
        scores = {
            "test_loss": metrics.log_loss(rows.y, chances),
            "accuracy": metrics.accuracy_score(rows.y, predicted),
        }
        if self.loss == "logistic":
            scores["auc"] = metrics.roc_auc_score(rows.y, chances[:, 1])
            scores["f1"] = metrics.f1_score(rows.y, predicted)
        return scores


@cache
def reference(case, fold):
    """The pipeline without this fold, and its objective."""
    rows = table(case.loss).query("fold != @fold")
    features = make_column_transformer(
        (StandardScaler(), NUMERIC),
        (OneHotEncoder(categories=[CITIES]), ["city"]),
        (make_pipeline(HASHER, TfidfTransformer()), "body"),
    )
    pipeline = make_pipeline(features, case.estimator(rows.y)).fit(rows, rows.y)
    (l1, l2), theta = case.terms(rows.y), pipeline[-1].coef_
    penalty = l1 * np.abs(theta).sum() + l2 * np.square(theta).sum() / 2
    return pipeline, case.scores(pipeline, rows)["test_loss"] + penalty


def column_of(feature):
    """Where the pipeline keeps a feature."""
    named = [*NUMERIC, *(f"city={city}" for city in CITIES)]
    if feature in named:
        return named.index(feature)
    return len(named) + HASHER.transform([feature.removeprefix("body:")]).indices[0]


PENALIZED = [Case(loss, penalty) for loss in ("squared", "logistic") for penalty in L1_SHARE]
CASES = [*PENALIZED, Case("multinomial", "ridge")]


def label(case):
    return f"{case.loss}-{case.penalty}"


@pytest.mark.parametrize("case", CASES, ids=label)
def test_objectives_and_validation_metrics(tmp_path, case):
    rows = table(case.loss)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    data = {"path": "rows.csv", "target": "y", "fold": "fold", "text": "body"}
    result = run(tmp_path, {"data": data, "features": {"hash_bits": BITS}, "model": case.model})
    found = result.table("cv.csv")
    assert len(found) == FOLDS + 1
    for fold, line in enumerate(found):
        pipeline, objective = reference(case, fold)
        assert float(line["objective"]) == pytest.approx(objective, rel=1e-6)
        if fold < FOLDS:
            scores = case.scores(pipeline, rows[rows.fold == fold])
            assert {name: float(line[name]) for name in scores} == pytest.approx(scores, abs=1e-4)


@pytest.mark.parametrize("case", [case for case in CASES if case.penalty != "lasso"], ids=label)
def test_coefficients(case):
    """Without a ridge term, those of a full set of dummies need not be unique."""
    rows = table(case.loss)
    columns = {
        "numeric": {name: rows[name] for name in NUMERIC},
        "categorical": {"city": list(rows.city)},
        "text": {"body": list(rows.body)},
    }
    made = make_table(rows.y, **columns, fold=list(rows.fold), offset=np.zeros(ROWS))
    prepared = prepare(made, hash_bits=BITS)
    path, _ = cross_validate(make_problem(prepared, **case.model))
    places = np.array([column_of(name) for name in prepared.names])
    for fold, fit in enumerate(path.steps[0].fits):
        expected = np.atleast_2d(reference(case, fold)[0][-1].coef_).T
        found = np.zeros_like(expected)
        found[places[fit.coordinates - 1]] = fit.theta
        assert found == pytest.approx(expected, abs=1e-3)

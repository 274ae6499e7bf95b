"""What a user of pandas and scikit-learn would write, for the data.csv in the working folder."""

import json
import sys
import time
from tempfile import TemporaryDirectory

import joblib
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder

FOLDS = 5
SOLVERS = {0.0: "lbfgs", 1.0: "liblinear", 0.5: "saga"}
"""The fastest for each l1_ratio."""


def features() -> None:
    table, _ = _read()
    started = time.perf_counter()
    _encoder(table).fit_transform(table)
    print(json.dumps({"featurizing": time.perf_counter() - started}))


def train(file: str) -> None:
    table, y = _read()
    joblib.dump(make_pipeline(_encoder(table), LogisticRegression()).fit(table, y), file)


def predict(file: str) -> None:
    pipeline = joblib.load(file)
    chances = pipeline.predict_proba(_read()[0])
    out = pd.DataFrame(chances, columns=[f"p_{name}" for name in pipeline.classes_])
    out.insert(0, "prediction", pipeline.classes_[chances.argmax(axis=1)])
    out.to_csv("predictions.csv", index=False)


def grid(cores: str, *lambdas: str) -> None:
    table, y = _read()
    training_rows = len(y) * (FOLDS - 1) / FOLDS
    strengths = [1 / (training_rows * float(penalty)) for penalty in lambdas]
    candidates = [
        {"model__l1_ratio": [ratio], "model__solver": [solver], "model__C": strengths}
        for ratio, solver in SOLVERS.items()
    ]
    with TemporaryDirectory(dir=".") as cache:
        pipeline = Pipeline([("tfidf", _tfidf(16)), ("model", LogisticRegression())], memory=cache)
        search = GridSearchCV(
            pipeline, candidates, scoring="neg_log_loss", cv=FOLDS, n_jobs=int(cores), refit=False
        )
        started = time.perf_counter()
        search.fit(table["body"].tolist(), y)
        print(json.dumps({"searching": time.perf_counter() - started}))


def _read() -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_csv("data.csv", engine="pyarrow")
    return table, table.pop("y")


def _encoder(table: pd.DataFrame):
    if "body" in table:
        return make_column_transformer((_tfidf(18), "body"))
    return OneHotEncoder(handle_unknown="ignore")


def _tfidf(bits: int) -> Pipeline:
    hashing = HashingVectorizer(n_features=2**bits, alternate_sign=False, norm=None)
    return make_pipeline(hashing, TfidfTransformer())


if __name__ == "__main__":
    job, *arguments = sys.argv[1:]
    {"features": features, "train": train, "predict": predict, "grid": grid}[job](*arguments)

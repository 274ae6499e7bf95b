"""Models with seeded weights, beside the scikit-learn features that those weights apply to."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from made_tables import EXECUTOR, documents, split_table

from proxflow.config.settings import DataConfig, FeatureConfig
from proxflow.data.chunks import MemorySink
from proxflow.families import family_named
from proxflow.features import feature_names, featurize, scale
from proxflow.ingest import ingest
from proxflow.metrics import Task
from proxflow.model import annotated, build_model

ROLES = {"numeric": ("age",), "categorical": ("city",), "text": ("body",), "ignore": ("id",)}


def people(count, seed, labels=("ham", "spam"), cities=("Lima", "Oslo", "Paris"), words=60):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": [f"{i:03}" for i in range(count)],
            "age": np.where(rng.random(count) < 0.1, np.nan, rng.normal(0, 2, count).round(2)),
            "city": rng.choice(cities, count),
            "body": documents(rng, count, words),
            "y": rng.choice(labels, count),
        }
    )


@dataclass
class Made:
    """`weights` and `intercept` are random, with one feature in `skip` left out."""

    path: str
    loss: str = "logistic"
    data: dict | None = None
    features: dict | None = None
    task: dict | None = None
    holdout: float | None = None
    skip: int = 3

    def __post_init__(self):
        given = {"target": "y", **ROLES} if self.data is None else self.data
        data = DataConfig(path=(str(self.path),), **given)
        stage = FeatureConfig(**self.features or {}), MemorySink(), EXECUTOR
        self.table = ingest(data, MemorySink(), EXECUTOR)
        self.split = split_table(self.table, folds=2, holdout=self.holdout)
        featurizer, self.design = featurize(self.table, self.split, *stage)
        self.scaling = scale(featurizer, self.design, *stage)
        everything = np.arange(self.design.features)
        self.names = feature_names(featurizer, self.design, self.table, everything, EXECUTOR)

        classes = () if family_named(self.loss).kind == "regression" else self.table.labels.names
        outputs = len(classes) if self.loss == "multinomial" else 1
        rng = np.random.default_rng(0)
        self.weights = (
            rng.normal(0, 0.3, (len(everything), outputs))
            * ((everything + 1) % self.skip > 0)[:, None]
        )
        self.intercept = rng.normal(0, 0.3, outputs)
        model = build_model(
            featurizer,
            self.design,
            self.scaling,
            self.table.schema,
            data,
            Task(self.loss, classes, **self.task or {}),
            self.weights,
            self.intercept,
        )
        names = np.array(self.names, object).take
        self.model = annotated(model, self.weights, self.scaling.mean[:, -1], names, None, EXECUTOR)

    @property
    def used(self):
        return [name for name, own in zip(self.names, self.weights, strict=True) if own.any()]

    def expected(self, train, new):
        """The margins of `new` people."""
        return self.features_of(train, new).to_numpy() @ self.weights + self.intercept

    def features_of(self, train, new):
        """Under the default settings, worked out without proxflow."""
        from sklearn.feature_extraction.text import TfidfVectorizer

        words = TfidfVectorizer().fit(pd.concat([train.body, new.body])).get_feature_names_out()
        tfidf = TfidfVectorizer(vocabulary=words).fit(train.body)
        x = pd.DataFrame(tfidf.transform(new.body).toarray() / tfidf.idf_, columns="body:" + words)
        x["age"] = new.age.fillna(train.age.mean()).to_numpy()
        x["age (missing)"] = new.age.isna().to_numpy()
        for city in set(train.city):
            x[f"city={city}"] = (new.city == city).to_numpy()
        return x[self.names].astype(float)


def saved(frame, path):
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_csv(path, index=False)
    return path

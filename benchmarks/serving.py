"""Time the scoring of one record, given as a dict, by a loaded model.

    python benchmarks/serving.py [--records 2000] [PATTERN]

No record is a training row, and each is timed once. The same rows as a frame must give the same
margins.
"""

import argparse
import logging
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch

import numpy as np
import pandas as pd

import proxflow

TRAINING_ROWS, WARM_UP = 5000, 50


@dataclass(frozen=True)
class Case:
    name: str
    X: pd.DataFrame
    y: np.ndarray
    estimator: object
    fit_arguments: dict = field(default_factory=dict)

    def loaded(self) -> "proxflow.Model":
        training = slice(TRAINING_ROWS)
        self.estimator.fit(self.X[training], self.y[training], **self.fit_arguments)
        with tempfile.TemporaryDirectory() as folder:
            self.estimator.save(folder)
            return proxflow.load(folder)


def cases(rows: int) -> Iterator[Case]:
    rng = np.random.default_rng(0)

    def levels(prefix: str, count: int) -> np.ndarray:
        return rng.choice([f"{prefix}{i}" for i in range(count)], rows)

    def classifier(**settings: object) -> object:
        return proxflow.ProxClassifier(penalty="ridge", alpha=0.01, settings=settings)

    labels = rng.random(rows) < 0.5
    numbers = pd.DataFrame(rng.normal(size=(rows, 30))).add_prefix("x")
    yield Case("numeric", numbers.mask(rng.random(numbers.shape) < 0.02), labels, classifier())
    categories = pd.DataFrame({f"c{j}": levels("v", 2 + 20 * j) for j in range(10)})
    categories["store_id"] = rng.integers(1, 2000, rows)
    yield Case(
        "categorical", categories, labels, classifier(**{"data.categorical": list(categories)})
    )

    policies = pd.DataFrame(
        {
            "age": rng.integers(18, 90, rows),
            "vehicle_age": rng.integers(0, 25, rows),
            "bonus": rng.integers(50, 150, rows),
            "density": rng.lognormal(5, 2, rows),
            "power": rng.integers(4, 15, rows),
            "region": levels("R", 22),
            "brand": levels("B", 11),
            "fuel": rng.choice(["diesel", "petrol"], rows),
            "years": rng.uniform(0.1, 1, rows),
        }
    )
    terms = {
        "data.categorical": ["power"],
        "features.bins": {"age": 10, "vehicle_age": 5},
        "features.splines": {"bonus": 5},
        "features.log": ["density"],
        "features.interactions": [["age", "fuel"]],
    }
    tariff = proxflow.ProxRegressor(loss="poisson", penalty="ridge", alpha=0.01, settings=terms)
    yield Case("tariff", policies, rng.poisson(policies.years), tariff, {"exposure": "years"})

    stamps = pd.Series(pd.to_datetime(rng.integers(1.6e9, 1.7e9, rows), unit="s"))
    yield Case("timestamp", pd.DataFrame({"when": stamps, "x": numbers.x0}), labels, classifier())

    words = rng.zipf(1.3, (rows, 100)) % 20_000
    documents = pd.DataFrame({"body": [" ".join(f"w{i}" for i in row) for row in words]})
    yield Case("text", documents, labels, classifier(**{"data.text": ["body"]}))


def milliseconds(model: "proxflow.Model", frame: pd.DataFrame) -> np.ndarray:
    records, seconds = frame.to_dict("records"), []
    for record in records:
        start = time.perf_counter()
        model.predict(record)
        seconds.append(time.perf_counter() - start)
    one_by_one = np.concatenate([model.decision_function(record) for record in records[:200]])
    np.testing.assert_allclose(one_by_one, model.decision_function(frame[:200]), atol=1e-12)
    return 1000 * np.array(seconds[WARM_UP:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="*")
    parser.add_argument("--records", type=int, default=2000)
    arguments = parser.parse_args()
    logging.getLogger("proxflow").setLevel(logging.ERROR)
    print(f"{'model':12} {'median ms':>10} {'99% ms':>10}")
    for case in cases(TRAINING_ROWS + WARM_UP + arguments.records):
        if fnmatch(case.name, arguments.pattern):
            times = milliseconds(case.loaded(), case.X[TRAINING_ROWS:])
            print(f"{case.name:12} {np.median(times):10.3f} {np.quantile(times, 0.99):10.3f}")


if __name__ == "__main__":
    main()

"""Write a synthetic workload as a user's files: the data and a config.yaml.

    python benchmarks/workloads.py clicks FOLDER --scale 4

The seed alone fixes the population, and rows are drawn in batches, so any scale fits in memory.
Scale multiplies the rows, or the columns of `wide`.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator
from pyarrow.csv import CSVWriter
from pyarrow.parquet import ParquetWriter
from scipy.special import expit

_BATCH = 50_000
_WRITERS = {"csv": CSVWriter, "parquet": ParquetWriter}


class Population(Protocol):
    def sample(self, rows: int) -> pa.Table: ...


class PowerLaw:
    """Ranks from 0, with probability proportional to (rank + 1)^-1.1."""

    def __init__(self, rng: Generator, size: int) -> None:
        self._rng = rng
        totals = np.cumsum(np.arange(1, size + 1) ** -1.1)
        self._edges = totals[:-1] / totals[-1]

    def sample(self, count: int) -> np.ndarray:
        return self._edges.searchsorted(self._rng.random(count))


class Clicks:
    """30 categorical fields of 4 to a million levels, correlated through 500 hidden segments."""

    def __init__(self, rng: Generator) -> None:
        sizes = np.geomspace(4, 1e6, 30).astype(int)
        self._rng, self._segments = rng, PowerLaw(rng, 500)
        self._fields = [PowerLaw(rng, size) for size in sizes]
        self._favourites = [field.sample(500) for field in self._fields]
        self._effects = [0.8 * _sparse_normal(rng, size, share=0.1) for size in sizes]

    def sample(self, rows: int) -> pa.Table:
        segment = self._segments.sample(rows)
        margin, columns = np.zeros(rows), {}
        for number, field in enumerate(self._fields):
            loyal = self._rng.random(rows) < 0.4
            level = np.where(loyal, self._favourites[number][segment], field.sample(rows))
            margin += self._effects[number][level]
            digits = pa.array(level).cast(pa.string())
            columns[f"c{number:02}"] = pc.binary_join_element_wise("v", digits, "")
        return pa.table({"y": _labels(self._rng, margin - margin.mean() - 1.8)} | columns)


class Documents:
    """About 120 words each, of 200,000. A quarter come from the document's two topics, of 50."""

    def __init__(self, rng: Generator) -> None:
        ranks = np.arange(200_000)
        self._rng = rng
        self._general, self._within_topic = PowerLaw(rng, len(ranks)), PowerLaw(rng, 3000)
        self._topics = rng.integers(100, 50_000, (50, 3000))
        self._words = pa.array(["w" + np.base_repr(rank, 36).lower() for rank in ranks])
        self._effects = _sparse_normal(rng, len(ranks), share=0.05) * np.log1p(ranks)

    def sample(self, rows: int) -> pa.Table:
        rng = self._rng
        lengths = rng.lognormal(4.6, 0.6, rows).astype(np.int32).clip(5, 2000)
        document = np.arange(rows).repeat(lengths)
        count = len(document)
        topic = rng.integers(0, 50, (rows, 2))[document, rng.integers(0, 2, count)]
        on_topic = rng.random(count) < 0.25
        topical = self._topics[topic, self._within_topic.sample(count)]
        word = np.where(on_topic, topical, self._general.sample(count))
        signal = np.bincount(document, self._effects[word]) / np.sqrt(lengths)
        starts = np.cumulative_sum(lengths, dtype=np.int32, include_initial=True)
        body = pc.binary_join(pa.ListArray.from_arrays(starts, self._words.take(word)), " ")
        return pa.table({"y": _labels(rng, 3 * _z_scores(signal)), "body": body})


class Gaussians:
    """Unit normal columns, each correlated with the one before it. A few carry the signal."""

    def __init__(
        self, rng: Generator, columns: int, useful: int, correlation: float, respond: "Response"
    ) -> None:
        self._rng, self._correlation, self._respond = rng, correlation, respond
        self._effects = np.zeros(columns)
        self._effects[rng.choice(columns, useful, replace=False)] = rng.normal(size=useful)

    def sample(self, rows: int) -> pa.Table:
        columns = self._rng.standard_normal((len(self._effects), rows), dtype=np.float32)
        for column, previous in zip(columns[1:], columns, strict=False):
            column *= (1 - self._correlation**2) ** 0.5
            column += self._correlation * previous
        y = self._respond(self._rng, 2 * _z_scores(self._effects @ columns))
        return pa.table([y, *columns], ["y", *(f"x{number}" for number in range(len(columns)))])


Response = Callable[[Generator, np.ndarray], np.ndarray]


def _labels(rng: Generator, margin: np.ndarray) -> np.ndarray:
    return (rng.random(len(margin)) < expit(margin)).astype(np.int8)


def _measurements(rng: Generator, margin: np.ndarray) -> np.ndarray:
    return margin + rng.normal(size=len(margin))


def _counts(rng: Generator, margin: np.ndarray) -> np.ndarray:
    return rng.poisson(np.exp(margin / 4))


def _grades(rng: Generator, margin: np.ndarray) -> np.ndarray:
    """Four classes, from a softmax whose scores have different slopes in the margin."""
    scores = np.outer(margin, [-0.75, -0.25, 0.25, 0.75]) + rng.gumbel(size=(len(margin), 4))
    return scores.argmax(axis=1).astype(np.int8)


def _sparse_normal(rng: Generator, size: int, share: float) -> np.ndarray:
    return rng.normal(size=size) * (rng.random(size) < share)


def _z_scores(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std()


@dataclass(frozen=True)
class Workload:
    population: Callable[[Generator, float], Population]
    """From a generator and the scale."""
    rows: int
    suffix: str
    loss: str
    min_ratio: float
    text: tuple[str, ...] = ()
    rows_scale: bool = True


def _tall(respond: Response, loss: str) -> Workload:
    return Workload(
        lambda rng, _: Gaussians(rng, 200, 40, 0.8, respond), 400_000, "parquet", loss, 1e-3
    )


def _wide(rng: Generator, scale: float) -> Population:
    return Gaussians(rng, int(50_000 * scale), 30, 0.6, _measurements)


WORKLOADS = {
    "clicks": Workload(lambda rng, _: Clicks(rng), 500_000, "csv", "logistic", 3e-4),
    "text": Workload(lambda rng, _: Documents(rng), 100_000, "csv", "logistic", 2e-3, ("body",)),
    "tall": _tall(_labels, "logistic"),
    "tall-squared": _tall(_measurements, "squared"),
    "tall-counts": _tall(_counts, "poisson"),
    "tall-classes": _tall(_grades, "multinomial"),
    "wide": Workload(_wide, 1000, "parquet", "squared", 1e-2, rows_scale=False),
}


def write_workload(name: str, folder: Path, scale: float = 1, seed: int = 0) -> None:
    workload = WORKLOADS[name]
    population = workload.population(np.random.default_rng(seed), scale)
    rows = int(workload.rows * scale) if workload.rows_scale else workload.rows
    batches = _batches(population, rows)
    first = next(batches)
    folder.mkdir(parents=True, exist_ok=True)
    with _WRITERS[workload.suffix](folder / f"data.{workload.suffix}", first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_table(batch)
    # JSON is YAML. The config comes last, so a folder that has one is complete.
    (folder / "config.yaml").write_text(json.dumps(_config(name), indent=2) + "\n")


def _batches(population: Population, rows: int) -> Iterator[pa.Table]:
    """Of equal size, as each is standardized by itself and so must not be tiny."""
    count = -(-rows // _BATCH)
    return (population.sample((rows + number) // count) for number in range(count))


def _config(name: str) -> dict[str, Any]:
    workload = WORKLOADS[name]
    roles = {"text": workload.text} if workload.text else {}
    lambdas = {"count": 32, "min_ratio": workload.min_ratio}
    return {
        "name": name,
        "data": {"path": f"data.{workload.suffix}", "target": "y"} | roles,
        "features": {"hash_bits": 18},
        "model": {"loss": workload.loss, "penalty": "lasso", "lambdas": lambdas},
        "cv": {"folds": 5},
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", choices=WORKLOADS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0)
    write_workload(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()

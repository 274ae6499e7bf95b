"""Time each feature on N and on 10 N rows, through the command line and the estimators.

    python benchmarks/breadth.py [CASE ...] [--rows 20000] [--seed 1]

Ten times the rows should cost at most eleven times the time. Commands run inside this process
after a warm-up, and `run` counts its rules alone, so that start-up does not flatter the ratio.
"""

import argparse
import io
import json
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import zarr
from sklearn.datasets import dump_svmlight_file
from workloads import PowerLaw

from proxflow import ProxClassifierCV, ProxRegressorCV, cli

NUMBERS = tuple(f"x{j}" for j in range(10))
MIXED = (*NUMBERS, "region", "shop")
LAMBDAS = {"count": 12, "min_ratio": 0.01}
MOST_GROWTH = 11


@dataclass(frozen=True)
class Case:
    settings: dict[str, Any] = field(default_factory=dict)
    columns: tuple[str, ...] = MIXED
    target: str = "bought"
    suffix: str = "parquet"
    fronts: tuple[str, ...] = ("run", "estimator")


_FILE = ("run",)
CASES = {
    "plain": Case(),
    "weights": Case({"data.weight": "weight"}, (*MIXED, "weight")),
    "bins": Case({"features.bins": 16}),
    "polynomials": Case({"features.degree": 2}),
    "hashed-levels": Case({"features.max_levels": 100}),
    "words": Case(columns=("note",)),
    "n-grams": Case({"features.ngrams": 2}, ("note",)),
    "grouped-folds": Case({"data.group": "user"}, (*MIXED, "user")),
    "time-folds": Case({"data.time": "when"}, (*MIXED, "when"), fronts=_FILE),
    "dates": Case(columns=(*NUMBERS, "when"), suffix="csv", fronts=_FILE),
    "relax": Case({"model.relax": True}, (*NUMBERS, "region")),
    "regression": Case(target="spent"),
    "classes": Case(target="grade"),
    "metrics": Case({"cv.metric": "pr_auc", "data.holdout": 0.2}, fronts=("run", "report")),
    "csv": Case(suffix="csv", fronts=("run", "predict", "evaluate")),
    "csv.gz": Case(suffix="csv.gz", fronts=_FILE),
    "jsonl": Case(suffix="jsonl", fronts=_FILE),
    "libsvm": Case(columns=NUMBERS, suffix="libsvm", fronts=_FILE),
    "npz": Case(columns=NUMBERS, suffix="npz", fronts=_FILE),
    "zarr": Case(columns=NUMBERS, suffix="zarr", fronts=_FILE),
}


@dataclass(frozen=True)
class Timing:
    seconds: float
    slowest_rule: str = ""


@cache
def purchases(rows: int, seed: int) -> pd.DataFrame:
    """Every kind of column. The seed alone fixes their effects."""
    rng = np.random.default_rng(seed)
    slopes, of_shop, of_word = (rng.normal(size=size) for size in (len(NUMBERS), 2000, 20_000))
    x = rng.normal(size=(rows, len(NUMBERS))) + rng.normal(size=(rows, 1))
    shop = PowerLaw(rng, len(of_shop)).sample(rows)
    words = PowerLaw(rng, len(of_word)).sample(20 * rows).reshape(rows, -1)
    margin = x @ (slopes - slopes.mean()) / 3 + of_shop[shop] + of_word[words].sum(axis=1) / 4
    spent = margin - margin.mean() + rng.logistic(size=rows)
    return pd.DataFrame(x.round(4), columns=NUMBERS).assign(
        region=rng.choice(list("ABCDEGHK"), rows),
        shop=[f"s{number}" for number in shop],
        note=[" ".join(f"w{word}" for word in note) for note in words.tolist()],
        weight=rng.uniform(0.5, 2, rows),
        user=rng.integers(0, rows // 5, rows),
        when=pd.to_datetime(rng.integers(16e8, 17e8, rows), unit="s"),
        spent=spent,
        bought=(spent > 1).astype(int),
        grade=np.array(["low", "middle", "high"])[np.digitize(spent, [-1, 1])],
    )


def write(path: str, x: pd.DataFrame, y: pd.Series) -> None:
    match path.removeprefix("data."):
        case "parquet":
            x.assign(y=y).to_parquet(path)
        case "jsonl":
            x.assign(y=y).to_json(path, orient="records", lines=True)
        case "libsvm":
            dump_svmlight_file(x.to_numpy(copy=True), y.to_numpy(copy=True), path)
        case "npz":
            np.savez(path, X=x, y=y)
        case "zarr":
            zarr.save(path, X=x.to_numpy(), y=y.to_numpy())
        case _:
            with pa.output_stream(path) as stream:
                pyarrow.csv.write_csv(pa.table(x.assign(y=y)), stream)


def timed(work: Callable[[], object]) -> Timing:
    started = time.perf_counter()
    work()
    return Timing(time.perf_counter() - started)


def command(*words: str) -> None:
    with redirect_stdout(io.StringIO()) as said, redirect_stderr(said):
        try:
            status = cli.main(words)
        except SystemExit as ending:  # Snakemake ends this way.
            status = ending.code
    if status:
        raise SystemExit(f"proxflow {' '.join(words)} failed:\n{said.getvalue()}")


def estimate(case: Case, table: pd.DataFrame) -> None:
    settings = dict(case.settings)
    roles = {"sample_weight": "data.weight", "groups": "data.group"}
    beside = {argument: settings.pop(key, None) for argument, key in roles.items()}
    estimator = ProxRegressorCV if case.target == "spent" else ProxClassifierCV
    model = estimator(alphas=LAMBDAS, settings=settings)
    model.fit(table[list(case.columns)], table[case.target], **beside)


def run(case: Case, path: str) -> dict[str, float]:
    """The seconds of each rule."""
    config = {"data": {"path": path, "target": "y"}, "model": {"lambdas": LAMBDAS}}
    for key, value in case.settings.items():
        section, name = key.split(".")
        config.setdefault(section, {})[name] = value
    Path("config.yaml").write_text(json.dumps(config | {"name": "case"}))
    command("run", "config.yaml")
    return json.loads(Path("results/case/summary.json").read_text())["seconds"]


def measure(case: Case, table: pd.DataFrame) -> list[Timing]:
    """One timing for each of the case's fronts."""
    path, model = f"data.{case.suffix}", "results/case/model"
    with TemporaryDirectory() as folder, chdir(folder):
        write(path, table[list(case.columns)], table[case.target])
        rules = run(case, path)
        slowest = max(rules, key=rules.get)
        fronts = {
            "run": lambda: Timing(sum(rules.values()), f"{slowest} {rules[slowest]:.2f} s"),
            "report": lambda: Timing(rules["report"]),
            "estimator": lambda: timed(partial(estimate, case, table)),
            "predict": lambda: timed(partial(command, "predict", model, path, "-o", "out.csv")),
            "evaluate": lambda: timed(partial(command, "evaluate", model, path)),
        }
        return [fronts[front]() for front in case.fronts]


def lines(names: list[str], rows: int, seed: int) -> Iterator[str]:
    yield f"Seed {seed}, 5 folds and {LAMBDAS['count']} lambdas.\n"
    yield f"| Case | Through | {rows:,} rows | {10 * rows:,} rows | Ratio | Slowest rule |"
    yield "|---|---|---|---|---|---|"
    measure(CASES["csv"], purchases(1000, seed))
    for name in names:
        case = CASES[name]
        if "estimator" in case.fronts:
            estimate(case, purchases(1000, seed))  # Loads or compiles the case's kernels.
        timings = [measure(case, purchases(count, seed)) for count in (rows, 10 * rows)]
        for front, small, large in zip(case.fronts, *timings, strict=True):
            ratio = large.seconds / small.seconds
            shown = f"**{ratio:.1f}**" if ratio > MOST_GROWTH else f"{ratio:.1f}"
            times = f"{small.seconds:.2f} s | {large.seconds:.2f} s"
            yield f"| {name} | {front} | {times} | {shown} | {large.slowest_rule} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--rows", type=int, default=20_000, help="N")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: fresh")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    for line in lines(options.cases or list(CASES), options.rows, options.seed):
        print(line, flush=True)


if __name__ == "__main__":
    main()

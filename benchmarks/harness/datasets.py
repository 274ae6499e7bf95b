"""Each data set as a folder with its files and a config.yaml, written once for each scale."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from workloads import WORKLOADS, write_workload

Settings = dict[str, Any]
_FLIGHT_COLUMNS = [
    "month", "date", "hour", "carrier", "flight", "tailnum", "origin", "dest", "time_hour",
]  # fmt: skip
_POLICY_COLUMNS = [
    "Area", "VehPower", "VehAge", "DrivAge", "BonusMalus", "VehBrand", "VehGas", "Density",
    "Region",
]  # fmt: skip


class UnavailableError(Exception):
    """A data set or a peer that this machine lacks."""


def prepare(name: str, scale: float, work: Path) -> Path:
    folder = work / f"{name}-{scale:g}"
    if (folder / "config.yaml").exists():
        return folder
    if name in WORKLOADS:
        write_workload(name, folder, scale)
        return folder
    if not os.environ.get("PROXFLOW_DATA"):
        raise UnavailableError("PROXFLOW_DATA is not set")
    table, settings = _REAL[name](Path(os.environ["PROXFLOW_DATA"]))
    folder.mkdir(parents=True, exist_ok=True)
    if "split" in table:
        held = table.pop("split") == "test"
        table[held].sample(frac=scale, random_state=0).to_csv(folder / "test.csv", index=False)
        table = table[~held]
    table.sample(frac=scale, random_state=0).sort_index().to_csv(folder / "data.csv", index=False)
    settings["data"] |= {"path": "data.csv", "target": "y"}
    (folder / "config.yaml").write_text(json.dumps(settings, indent=2) + "\n")
    return folder


def usable_scale(name: str, scale: float) -> float:
    """Real data can be sampled, but not grown."""
    return scale if name in WORKLOADS else min(scale, 1)


def settings_of(folder: Path, changes: Settings) -> Settings:
    """The data set's config, with keys of some sections changed."""
    settings = json.loads((folder / "config.yaml").read_text())
    return settings | {name: settings.get(name, {}) | keys for name, keys in changes.items()}


def path_of(loss: str, min_ratio: float, count: int = 32) -> Settings:
    return {"loss": loss, "lambdas": {"count": count, "min_ratio": min_ratio}}


def _documents(file: Path, *more: str) -> pd.DataFrame:
    table = pd.read_json(file, lines=True).rename(columns={"label": "y", "text": "body"})
    return table[["y", "body", *more]]


def _imdb(source: Path) -> tuple[pd.DataFrame, Settings]:
    return _documents(source / "imdb.jsonl.gz"), {
        "data": {"text": ["body"]},
        "features": {"hash_bits": 18},
        "model": path_of("logistic", 3e-3),
    }


def _imdb_train(source: Path) -> tuple[pd.DataFrame, Settings]:
    return _documents(source / "imdb.jsonl.gz", "split"), {"data": {"text": ["body"]}}


def _news(source: Path) -> tuple[pd.DataFrame, Settings]:
    return _documents(source / "20news.jsonl.gz", "split"), {
        "data": {"text": ["body"], "test": "test.csv"},
        "model": path_of("multinomial", 1e-5, count=10) | {"penalty": "ridge"},
        "cluster": {"memory": "4GB"},
    }


def _delays(source: Path, edges: list[int], model: Settings) -> tuple[pd.DataFrame, Settings]:
    """The class is the number of `edges` that the arrival delay, in minutes, exceeds."""
    table = pd.read_csv(source / "flights.csv.gz").dropna(subset="arr_delay")
    table = table.assign(
        y=np.searchsorted(edges, table["arr_delay"]), date=100 * table["month"] + table["day"]
    )
    return table[["y", *_FLIGHT_COLUMNS]], {
        "data": {"categorical": _FLIGHT_COLUMNS},
        "model": model,
    }


def _flights(source: Path) -> tuple[pd.DataFrame, Settings]:
    return _delays(source, [15], path_of("logistic", 3e-4))


def _flights_classes(source: Path) -> tuple[pd.DataFrame, Settings]:
    return _delays(source, [0, 30], path_of("multinomial", 3e-3))


def _claims(source: Path) -> tuple[pd.DataFrame, Settings]:
    table = pd.read_csv(source / "freMTPL2freq.csv.gz").rename(columns={"ClaimNb": "y"})
    return table[["y", "Exposure", *_POLICY_COLUMNS]], {
        "data": {"categorical": _POLICY_COLUMNS, "exposure": "Exposure"},
        "model": path_of("poisson", 1e-3),
    }


_REAL: dict[str, Callable[[Path], tuple[pd.DataFrame, Settings]]] = {
    "imdb": _imdb,
    "imdb-train": _imdb_train,
    "news": _news,
    "flights": _flights,
    "flights-classes": _flights_classes,
    "claims": _claims,
}

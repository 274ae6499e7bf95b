"""`proxflow predict` and `proxflow evaluate`. They run on plain threads, with no cluster."""

import json
import logging
from pathlib import Path

from proxflow.cli.flags import as_flags
from proxflow.config.validation import validate
from proxflow.data.threads import ThreadExecutor
from proxflow.errors import ProxflowError
from proxflow.model import Model, load
from proxflow.scoring import evaluate_file, predict_file

log = logging.getLogger("proxflow")


def predict(
    model: Path,
    data: list[str],
    samples: str | None,
    out: Path,
    keep: list[str],
    threshold: float | None,
    interval: float | None,
    explain: int | None,
    **limits: str | None,
) -> None:
    executor, loaded = _executor(data, limits), load(model)
    files = _files(loaded, data, samples)
    if threshold is not None:
        loaded = loaded.with_threshold(threshold)
    predicted = predict_file(loaded, files, out, keep, executor, interval=interval, explain=explain)
    log.info("Wrote %s rows to %s.", f"{predicted.rows:,}", out)


def evaluate(model: Path, data: list[str], samples: str | None, **limits: str | None) -> None:
    executor, loaded = _executor(data, limits), load(model)
    metrics = evaluate_file(loaded, _files(loaded, data, samples), executor)
    print(json.dumps(metrics, indent=2))


def _files(model: Model, data: list[str], samples: str | None) -> list[str]:
    if samples and not model.description.schema.has_calls:
        raise ProxflowError("--samples is only for a model of genotypes.")
    return [*data, samples] if samples else data


def _executor(data: list[str], limits: dict[str, str | None]) -> ThreadExecutor:
    with as_flags("cluster", limits):
        cluster = validate({"data": {"path": data}, "cluster": limits}).cluster
        return ThreadExecutor(
            None if cluster.workers == "auto" else cluster.workers,
            None if cluster.memory == "auto" else int(cluster.memory),
        )

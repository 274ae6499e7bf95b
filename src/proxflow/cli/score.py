"""`proxflow predict` and `proxflow evaluate`. They run on plain threads, with no cluster."""

import json
import logging
from pathlib import Path

from proxflow.cli.flags import as_flags
from proxflow.config.validation import validate
from proxflow.data.threads import ThreadExecutor
from proxflow.model import load
from proxflow.scoring import evaluate_file, predict_file

log = logging.getLogger("proxflow")


def predict(
    model: Path,
    data: list[str],
    out: Path,
    keep: list[str],
    threshold: float | None,
    interval: float | None,
    explain: int | None,
    **limits: str | None,
) -> None:
    executor, loaded = _executor(data, limits), load(model)
    if threshold is not None:
        loaded = loaded.with_threshold(threshold)
    predicted = predict_file(loaded, data, out, keep, executor, interval=interval, explain=explain)
    log.info("Wrote %s rows to %s.", f"{predicted.rows:,}", out)


def evaluate(model: Path, data: list[str], **limits: str | None) -> None:
    executor = _executor(data, limits)
    metrics = evaluate_file(load(model), data, executor)
    print(json.dumps(metrics, indent=2))


def _executor(data: list[str], limits: dict[str, str | None]) -> ThreadExecutor:
    with as_flags("cluster", limits):
        cluster = validate({"data": {"path": data}, "cluster": limits}).cluster
        return ThreadExecutor(
            None if cluster.workers == "auto" else cluster.workers,
            None if cluster.memory == "auto" else int(cluster.memory),
        )

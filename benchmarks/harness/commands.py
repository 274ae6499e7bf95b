"""Rows that time features, whole commands and grids against pandas and scikit-learn."""

import json
import sys
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

from harness import ours
from harness.datasets import UnavailableError, prepare, settings_of
from harness.fits import FitRow
from harness.ledger import OURS, fastest_peer
from harness.peers import CORES, SCRIPTS, SKLEARN
from harness.processes import Usage, watch
from harness.trial import Trial

_ONE_MODEL = {"model": {"lambdas": [1e-4]}, "cv": {"folds": 0}}
_TRAINING_SCALE = 0.1


@dataclass(frozen=True)
class _Duel:
    name: str
    dataset: str
    scale: float
    target: float

    def run(self, trial: Trial) -> None:
        for tool, measure in ((OURS, self.time_ours), (SKLEARN.name, self.time_theirs)):
            if trial.options.wants(tool) and not trial.options.untimed:
                trial.attempt(tool, lambda measure=measure: measure(trial))

    def time_ours(self, trial: Trial) -> None:
        raise NotImplementedError

    def time_theirs(self, trial: Trial) -> None:
        raise NotImplementedError


class HashingRow(_Duel):
    def time_ours(self, trial: Trial) -> None:
        run = ours.run(trial.folder, settings_of(trial.folder, _ONE_MODEL))
        trial.record(
            OURS,
            seconds=run.summary["seconds"]["featurize"] + run.summary["seconds"]["scale"],
            peak_bytes=run.usage.peak_bytes,
            notes="the `featurize` and `scale` rules, from Zarr to Zarr",
        )

    def time_theirs(self, trial: Trial) -> None:
        usage = _pipeline(trial.folder, trial.options.timeout, "features")
        seconds = usage.seconds if usage.timed_out else _printed(usage)["featurizing"]
        _record_theirs(trial, usage, seconds, "texts in memory; it uses one core")


@dataclass(frozen=True)
class WholeRow(_Duel):
    solvers: FitRow

    def time_ours(self, trial: Trial) -> None:
        run = ours.run(trial.folder, settings_of(trial.folder, {}))
        _record_run(
            trial, run, ", ".join(f"{k} {v:.1f}" for k, v in run.summary["seconds"].items())
        )

    def time_theirs(self, trial: Trial) -> None:
        solver = fastest_peer(trial.results(self.solvers))
        if solver is None:
            raise UnavailableError(f"time a peer on `{self.solvers.name}` at this scale first")
        usage = _pipeline(trial.folder, trial.options.timeout, "features")
        trial.record(
            SKLEARN.name,
            status="stopped" if usage.timed_out else solver.status,
            seconds=usage.seconds + solver.seconds,
            peak_bytes=max(usage.peak_bytes, solver.peak_bytes),
            notes=f"pandas and features {usage.seconds:.1f}, {solver.tool} {solver.seconds:.1f}",
        )


class PredictRow(_Duel):
    """Each side scores the large file with a model that it fitted to a small one."""

    def time_ours(self, trial: Trial) -> None:
        small = self._training_folder(trial)
        ours.run(small, settings_of(small, _ONE_MODEL), keep=ours.STORES)
        model = small / "results" / "run" / "model"
        usage = ours.command(trial.folder, "predict", model, "data.csv", "-o", "predictions.csv")
        trial.record(OURS, seconds=usage.seconds, peak_bytes=usage.peak_bytes, notes="CSV to CSV")

    def time_theirs(self, trial: Trial) -> None:
        small = self._training_folder(trial)
        _pipeline(small, inf, "train", "pipeline.joblib")
        usage = _pipeline(trial.folder, trial.options.timeout, "predict", small / "pipeline.joblib")
        _record_theirs(trial, usage, usage.seconds, "pandas and a saved pipeline")

    def _training_folder(self, trial: Trial) -> Path:
        return prepare(self.dataset, min(trial.scale, _TRAINING_SCALE), trial.options.work)


class GridRow(_Duel):
    lambdas = (3e-3, 1e-3, 3e-4, 1e-4, 3e-5)
    hash_bits = (14, 16, 18, 20)
    weightings = ("tfidf", "binary")

    def time_ours(self, trial: Trial) -> None:
        grid = {
            "features.hash_bits": self.hash_bits,
            "features.text_weighting": self.weightings,
            "model.penalty": ("ridge", "lasso", "elastic_net"),
        }
        changes = {"model": {"loss": "logistic", "lambdas": self.lambdas}, "grid": grid}
        run = ours.run(trial.folder, settings_of(trial.folder, changes))
        _record_run(trial, run, f"{run.summary['fits_computed']} models; the winner's passes")

    def time_theirs(self, trial: Trial) -> None:
        usage = _pipeline(trial.folder, trial.options.timeout, "grid", CORES, *self.lambdas)
        seconds = usage.seconds if usage.timed_out else _printed(usage)["searching"]
        shares = len(self.hash_bits) * len(self.weightings)
        notes = (
            f"**estimate**: {shares} times the {seconds:.1f} s that the three penalties take "
            "on TF-IDF with 16 bits, at default tolerances"
        )
        _record_theirs(trial, usage, shares * seconds, notes)


def _pipeline(folder: Path, timeout: float, *arguments: object) -> Usage:
    return watch([sys.executable, SCRIPTS / "pipelines.py", *arguments], folder, timeout)


def _printed(usage: Usage) -> dict[str, Any]:
    return json.loads(usage.output.splitlines()[-1])


def _record_run(trial: Trial, run: ours.Run, notes: str) -> None:
    usage, passes = run.usage, run.summary["passes"]
    trial.record(
        OURS, seconds=usage.seconds, peak_bytes=usage.peak_bytes, passes=passes, notes=notes
    )


def _record_theirs(trial: Trial, usage: Usage, seconds: float, notes: str) -> None:
    trial.record(
        SKLEARN.name,
        status="stopped" if usage.timed_out else "finished",
        seconds=seconds,
        peak_bytes=usage.peak_bytes,
        notes=notes + ("; timed out" if usage.timed_out else ""),
    )

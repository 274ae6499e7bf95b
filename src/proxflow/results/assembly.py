"""A run's results folder, put together from its experiments' files."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from proxflow.config.settings import Config
from proxflow.errors import ProxflowError, redact
from proxflow.results.documents import EXPERIMENTS, Standing, Summary
from proxflow.results.leaderboard import nested_scores, rank, write_leaderboard
from proxflow.results.provenance import package_versions, public_config


@dataclass(frozen=True)
class Entry:
    """One experiment of the run: the folder that `write_experiment` filled, or an error."""

    id: str
    config: Config
    settings: Mapping[str, Any]
    """Its values of the grid's keys."""
    source: Path | None
    error: str | None = None
    fits_computed: int = 0
    seconds: Mapping[str, float] = field(default_factory=dict)
    """Of its own jobs, with those that it shares counted in full."""


@dataclass(frozen=True)
class Run:
    name: str
    inputs: Mapping[str, str]
    """Each input file's digest."""
    seconds: Mapping[str, float]
    fits_computed: int
    metric: str | None
    """None unless the user named one."""


def assemble(folder: Path, entries: Sequence[Entry], run: Run) -> None:
    """Fill `folder` with every experiment's files, and the winner's at the top."""
    board = rank([_standing(entry, run) for entry in entries], run.metric)
    best = board.standings[0]
    if best.summary is None:
        raise ProxflowError(best.error)
    by_id = {entry.id: entry for entry in entries}
    for standing in board.standings:
        if standing.summary and (source := by_id[standing.id].source):
            shutil.copytree(source, folder / EXPERIMENTS / standing.id)
            standing.summary.write(folder / EXPERIMENTS / standing.id)
    shutil.copytree(folder / EXPERIMENTS / best.id, folder, dirs_exist_ok=True)
    whole_run = {
        "fits_computed": run.fits_computed,
        "seconds": dict(run.seconds),
        "nested": nested_scores(board) if best.summary.outer_folds else {},
    }
    best.summary.model_copy(update=whole_run).write(folder)
    write_leaderboard(folder, board)
    for experiment in (folder / EXPERIMENTS).iterdir():
        shutil.copy(folder / "leaderboard.csv", experiment)


def record_seconds(folder: Path, seconds: Mapping[str, float]) -> None:
    """Add the times of stages that ended after publication."""
    summary = Summary.read(folder)
    summary.model_copy(update={"seconds": summary.seconds | dict(seconds)}).write(folder)


def _standing(entry: Entry, run: Run) -> Standing:
    if entry.source is None or entry.error is not None:
        error = redact(entry.error or "It left no result.")
        return Standing(id=entry.id, settings=dict(entry.settings), error=error)
    facts = {
        "name": run.name,
        "experiment": entry.id,
        "fits_computed": entry.fits_computed,
        "seconds": dict(entry.seconds),
        "config": public_config(entry.config),
        "inputs": _public_inputs(run.inputs),
        "versions": package_versions(),
    }
    summary = Summary.read(entry.source).model_copy(update=facts)
    return Standing(id=entry.id, settings=dict(entry.settings), summary=summary)


def _public_inputs(inputs: Mapping[str, str]) -> dict[str, str]:
    """URLs that differ only in their hidden parts are told apart by a number."""
    public: dict[str, str] = {}
    for number, (path, digest) in enumerate(inputs.items(), 1):
        name = redact(path)
        public[f"{name} ({number})" if name in public else name] = digest
    return public

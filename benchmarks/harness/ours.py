"""Run proxflow's commands, and read back from its cache the problem and the models."""

import json
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import sparse

from harness.datasets import Settings
from harness.objective import Matrix, Models, Problem
from harness.processes import Usage, watch
from proxflow.config import ModelConfig
from proxflow.data.design import Design, FeatureRows, Scaling
from proxflow.data.records import unpack
from proxflow.data.store import load_record
from proxflow.design.training import dense_origin
from proxflow.pipeline.cache import Cache
from proxflow.selection.cache import FitCache, Step, step_name

STORES = ("ingest", "ingest_test", "split", "featurize")
"""What a timing of `fit` may find cached. `scale` runs again, so that the imports and the
cluster's start fall in an earlier rule, as they do in a first run."""


def command(
    folder: Path, *arguments: object, reset: Callable[[], None] = lambda: None, **env: str
) -> Usage:
    """With a warm numba cache: a run that had to compile a kernel is repeated."""
    for _ in range(2):
        reset()
        words = [sys.executable, "-m", "proxflow", *arguments]
        usage = watch(words, folder, env={"NUMBA_DEBUG_CACHE": "1"} | env)
        if "[cache] data saved" not in usage.output:
            break
    return usage


def run(folder: Path, settings: Settings, keep: Sequence[str] = ()) -> "Run":
    """`proxflow run`, with nothing cached but the stages in `keep`."""
    cache = Cache(folder / "results")

    def reset() -> None:
        shutil.rmtree(cache.results / "run", ignore_errors=True)
        cache.remove([entry for entry in cache.entries() if entry.split("/")[0] not in keep])

    (folder / "run.yaml").write_text(json.dumps(settings | {"name": "run"}, indent=2))
    usage = command(folder, "run", "run.yaml", reset=reset)
    summary = json.loads((cache.results / "run" / "summary.json").read_text())
    return Run(usage, summary, ModelConfig(**settings["model"]), cache)


@dataclass(frozen=True)
class Run:
    """Its cache is readable until the next run in the same folder."""

    usage: Usage
    summary: Settings
    model: ModelConfig
    cache: Cache

    @property
    def reported_objectives(self) -> np.ndarray:
        """(fits, lambdas)"""
        return np.array([[fit.objective for fit in step.fits] for step in self._steps]).T

    def models(self, fit: int) -> Models:
        fits = [step.fits[fit] for step in self._steps]
        weights = np.zeros((self._design.features, len(fits), len(fits[0].intercept)))
        for step, one in enumerate(fits):
            weights[one.coordinates - 1, step] = one.theta
        intercepts = np.array([one.intercept for one in fits], np.float64)
        dense = slice(self._design.dense)
        if self.model.intercept:  # What is stored is the margin at the origin.
            origin = (
                dense_origin(self._design, self._scaling) * self._scaling.multiplier[dense, fit]
            )
            intercepts -= np.tensordot(origin, weights[dense], 1)
        return Models(np.arange(len(fits)), intercepts, weights)

    def problem(self) -> Problem:
        design, model = self._design, self.model
        chunks = [unpack(FeatureRows, chunk.load()) for chunk in design.chunks]
        fold_of_part = design.folds.validates.argmax(axis=1)
        fold = np.concatenate([fold_of_part.repeat(np.diff(rows.part_starts)) for rows in chunks])
        regression = model.loss in ("squared", "poisson")
        offsets = [rows.offset for rows in chunks if rows.offset is not None]
        return Problem(
            x=_matrix(design, chunks),
            y=np.concatenate(
                [rows.y if regression else rows.label for rows in chunks], dtype=float
            ),
            offset=np.concatenate(offsets, dtype=float) if offsets else np.zeros(len(fold)),
            fold=fold,
            row_factors=self._row_factors(len(fold)),
            multipliers=np.array(self._scaling.multiplier),
            groups=self._groups() if model.penalty == "group_lasso" else None,
            loss=model.loss,
            l1_ratio={"ridge": 0, "elastic_net": model.l1_ratio}.get(model.penalty, 1),
            intercept=model.intercept,
            lambdas=np.array([step.strength for step in self._steps]),
        )

    def _row_factors(self, rows: int) -> np.ndarray:
        """Where rows are scaled, the one text column is the whole matrix."""
        if self._scaling.row_factors is None:
            return np.broadcast_to(1.0, (rows, self._design.folds.fits))
        return np.vstack([chunk.load()["0"] for chunk in self._scaling.row_factors])

    def _groups(self) -> np.ndarray:
        """Named groups, where there are any, cover every column."""
        if not self.model.groups:
            return np.array(self._design.group)
        members = enumerate(self.model.groups.values())
        number = {column: group for group, columns in members for column in columns}
        return np.array([number[name] for name in self._design.inputs])[self._design.source]

    @cached_property
    def _design(self) -> Design:
        return load_record(self._folder("featurize"), "design", Design)

    @cached_property
    def _scaling(self) -> Scaling:
        return load_record(self._folder("scale"), "scaling", Scaling)

    @cached_property
    def _steps(self) -> list[Step]:
        fits = FitCache(self._folder("lambdas"))
        return [fits.get(step_name(value, False), Step) for value in sorted(fits.lambdas())[::-1]]

    def _folder(self, stage: str) -> Path:
        (fit,) = (entry for entry in self.cache.entries() if entry.startswith("fit/"))
        (entry,) = (used for used in self.cache.receipt(fit).uses if used.startswith(f"{stage}/"))
        return self.cache.folder(entry)


def _matrix(design: Design, chunks: list[FeatureRows]) -> Matrix:
    """The data sets here are all dense or all sparse."""
    if design.dense == design.features:
        return np.hstack([rows.dense for rows in chunks], dtype=float).T
    assert design.dense == 0
    feature = np.zeros(design.address_space, np.int32)
    feature[design.addresses] = np.arange(design.features)

    def block_of(rows: FeatureRows, number: int) -> sparse.csr_array:
        block = rows.sparse[number]
        values = np.ones(len(block.columns)) if block.values is None else block.values
        shape = len(block.starts) - 1, design.features
        stored = values, feature[block.columns], block.starts.astype(np.int32)
        return sparse.csr_array(stored, shape, dtype=float, copy=True)

    return sparse.vstack(
        [sum(block_of(rows, number) for number in range(len(rows.sparse))) for rows in chunks]
    )

"""The other solvers: where each is found, how it gets a problem, and how tight it must be set."""

import json
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse

from harness.datasets import UnavailableError
from harness.objective import Models, Problem
from harness.processes import watch

SCRIPTS = Path(__file__).resolve().parents[1] / "peers"
CORES = len(os.sched_getaffinity(0))
_LADDER = [float(f"{digit}e-{power}") for power in range(15) for digit in (3, 1)]
_THREAD_POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class Answer:
    seconds: float
    peak_bytes: int
    models: Models | None
    """Of the full data. None if the peer was stopped."""


@dataclass(frozen=True)
class Peer:
    name: str
    script: str
    variable: str | None
    """The environment variable that names its interpreter."""
    interpreter: str | None
    """What serves where that is unset."""
    first_tolerance: float | None
    """Where a search starts. None for a peer that fits one model, at its default settings."""

    @property
    def cross_validates(self) -> bool:
        return self.first_tolerance is not None

    def program(self) -> str:
        given = os.environ.get(self.variable) if self.variable else None
        if found := shutil.which(given or self.interpreter or ""):
            return str(Path(found).absolute())
        raise UnavailableError(f"{self.variable} names no program")

    def solve(self, exported: Path, tolerance: float, folds: bool, timeout: float) -> Answer:
        """The path on the full data, and on every fold too if `folds`."""
        with TemporaryDirectory(dir=exported) as name:
            out = Path(name)
            request = {"problem": str(exported), "tolerance": tolerance, "folds": folds}
            (out / "request.json").write_text(json.dumps(request | {"cores": CORES}))
            # Each core already has a fit of its own.
            threads = dict.fromkeys(_THREAD_POOLS, "1") if self.cross_validates else {}
            command = [self.program(), SCRIPTS / self.script]
            usage = watch(command, out, timeout, starts_with=out / "started", env=threads)
            if not (out / "answer.json").exists():
                return Answer(timeout, usage.peak_bytes, None)
            answer = json.loads((out / "answer.json").read_text())
            steps = np.array(answer["steps"])
            table = np.fromfile(out / "coefficients.f8").reshape(answer["outputs"], len(steps), -1)
            return Answer(
                answer["seconds"], usage.peak_bytes, Models(steps, table.T[0], table.T[1:])
            )


GLMNET = Peer("glmnet", "with_glmnet.R", "BENCH_RSCRIPT", "Rscript", 1e-6)
ADELIE = Peer("adelie", "with_adelie.py", "BENCH_ADELIE_PYTHON", None, 1e-5)
SKLEARN = Peer("scikit-learn", "with_sklearn.py", None, sys.executable, 1e-4)
DASK_ML = Peer("dask-ml", "with_dask_ml.py", "BENCH_DASK_ML_PYTHON", None, None)
SPARK = Peer("spark", "with_spark.py", "BENCH_SPARK_PYTHON", None, None)


def export(problem: Problem, folder: Path) -> None:
    """As raw arrays, which R reads as easily as Python. The matrix has the full data's scaling."""
    by_row, by_column = problem.row_factors[:, -1], problem.multipliers[:, -1]
    arrays = {"y.f8": problem.y, "offset.f8": problem.offset, "fold.i4": problem.fold}
    if sparse.issparse(problem.x):
        x = problem.x.tocsc()
        values = x.data * by_row[x.indices] * by_column.repeat(np.diff(x.indptr))
        arrays |= {"values.f8": values, "rows.i4": x.indices, "starts.i4": x.indptr}
    else:
        arrays["values.f8"] = problem.x.T * by_column[:, None]
    if problem.groups is not None:
        arrays["groups.i4"] = problem.groups
    for name, array in arrays.items():
        np.ascontiguousarray(array, name.partition(".")[2]).tofile(folder / name)
    facts = {
        "shape": problem.x.shape,
        "loss": problem.loss,
        "l1_ratio": problem.l1_ratio,
        "lambdas": problem.lambdas.tolist(),
    }
    (folder / "problem.json").write_text(json.dumps(facts))


def loosest_tolerance(start: float, suffices: Callable[[float], bool | None]) -> float:
    """Stride to where `suffices` changes, then bisect. After its None, a timeout, try looser."""
    too_loose, tight_enough = -1, len(_LADDER)
    at, stride = _LADDER.index(start), 1
    while tight_enough - too_loose > 1:
        verdict = suffices(_LADDER[at]) is not False
        too_loose, tight_enough = (too_loose, at) if verdict else (at, tight_enough)
        at, stride = at + (-stride if verdict else stride), 2 * stride
        if not too_loose < at < tight_enough:
            at = (too_loose + tight_enough) // 2
    return _LADDER[min(tight_enough, len(_LADDER) - 1)]

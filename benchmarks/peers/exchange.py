"""A Python peer's side of the exchange with the harness. It runs in the peer's own environment.

The working folder holds request.json. The peer makes `started` once its data is in memory, and
leaves answer.json and the full data's coefficients: (outputs, models, 1 + features) in float64.
"""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse


@dataclass(frozen=True)
class Request:
    x: np.ndarray | sparse.csc_matrix
    y: np.ndarray
    offset: np.ndarray
    fold: np.ndarray
    groups: np.ndarray | None
    loss: str
    l1_ratio: float
    lambdas: np.ndarray
    tolerance: float
    folds: bool
    cores: int

    @property
    def single_step(self) -> int:
        """The lambda of a peer that fits one model: three quarters of the way down the path."""
        return 3 * len(self.lambdas) // 4

    def training_rows(self) -> list[np.ndarray | slice]:
        """Of each fit, the full data first."""
        folds = np.unique(self.fold) if self.folds else ()
        return [slice(None), *(np.flatnonzero(self.fold != fold) for fold in folds)]


@dataclass(frozen=True)
class Solution:
    steps: Sequence[int]
    intercepts: np.ndarray
    """(models, outputs), or (models,)"""
    weights: np.ndarray
    """(models, outputs, features), or (models, features)"""


def read_request() -> Request:
    request = json.loads(Path("request.json").read_text())
    folder = Path(request.pop("problem"))
    facts = json.loads((folder / "problem.json").read_text())
    arrays = {file.stem: np.fromfile(file, file.suffix[1:]) for file in folder.glob("*.[fi][48]")}
    shape, values = facts.pop("shape"), arrays.pop("values")
    if "starts" in arrays:
        x = sparse.csc_matrix((values, arrays.pop("rows"), arrays.pop("starts")), shape)
    else:
        x = values.reshape(shape, order="F")
    facts["lambdas"] = np.array(facts["lambdas"])
    return Request(x, **{"groups": None} | arrays, **facts, **request)


def take_rows(x: np.ndarray | sparse.csc_matrix, rows: np.ndarray | slice):
    """In column order, which coordinate descent needs, by the cheapest copy."""
    if isinstance(rows, slice):
        return x
    return x[rows] if sparse.issparse(x) else x.T.take(rows, axis=1).T


def on_threads(work: Callable, items: Sequence, cores: int) -> list:
    return Parallel(cores, prefer="threads", batch_size=1)(map(delayed(work), items))


def answer(solve: Callable[[], Solution]) -> None:
    Path("started").touch()
    started = time.perf_counter()
    solution = solve()
    seconds = time.perf_counter() - started
    intercepts = np.reshape(solution.intercepts, (len(solution.steps), -1, 1))
    weights = np.reshape(solution.weights, (*intercepts.shape[:2], -1))
    table = np.concatenate([intercepts, weights], axis=2, dtype=float).swapaxes(0, 1)
    np.ascontiguousarray(table).tofile("coefficients.f8")
    facts = {"seconds": seconds, "steps": list(map(int, solution.steps)), "outputs": len(table)}
    Path("answer.json").write_text(json.dumps(facts))

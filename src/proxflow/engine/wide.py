"""Few rows and many dense columns: the working set itself is the smallest form of its Hessian."""

import numpy as np

from proxflow.arrays import Floats
from proxflow.engine.objective import DataLoss
from proxflow.kernels.slabs import in_threads
from proxflow.optim.curvature import Metric
from proxflow.optim.factored import FactoredBlock
from proxflow.optim.losses import Squared

_MOST_ROWS_PER_COLUMN = 4
_MOST_BYTES = 1 << 30
_LEAST_BEND = 1e-6
_COLUMNS_IN_CACHE = 256


def is_wide(objective: DataLoss) -> bool:
    sweep, size = objective.training.sweep, len(objective.frame.rows)
    needed = 8 * sweep.rows * size * (len(np.unique(objective.fits)) + 2)
    return (
        objective.outputs == 1
        and not objective.frame.has_sparse
        and sweep.rows <= _MOST_ROWS_PER_COLUMN * size
        and needed <= min(sweep.executor.budget.driver_bytes / 4, _MOST_BYTES)
    )


def factored_metric(objective: DataLoss, theta: Floats) -> Metric:
    training, frame, dtype = objective.training, objective.frame, theta.dtype
    work = objective.models(theta).rows_and_bends
    blocks = training.sweep.run("curvature", work, objective.nanoseconds)
    stored, bend = (np.hstack(pieces) for pieces in zip(*blocks, strict=True))
    bend = bend[: len(objective.fits)] / training.total[objective.fits, None].astype(dtype)

    fits, owner = np.unique(objective.fits, return_inverse=True)
    columns, diagonal = np.empty((len(fits), *stored.shape), dtype), np.empty_like(theta)

    def measure(at: int) -> None:
        mean, scale = (m[:, fits[at], None].astype(dtype) for m in (frame.mean, frame.multiplier))
        for first in range(0, len(stored), _COLUMNS_IN_CACHE):
            some = slice(first, first + _COLUMNS_IN_CACHE)
            own = np.multiply(stored[some] - mean[some], scale[some], out=columns[at, some])
            diagonal[some, owner == at] = np.square(own) @ bend[owner == at].T

    in_threads(measure, range(len(fits)))
    typical = (frame.multiplier**2 * frame.variance)[:, objective.fits]
    least = np.where(typical > 0, _LEAST_BEND * typical, 1) * bend.sum(axis=1)
    block = FactoredBlock(len(theta), columns, owner, bend)
    lifetime = np.inf if isinstance(objective.loss, Squared) else 1
    return Metric(np.maximum(diagonal, least.astype(dtype)), block, lifetime)

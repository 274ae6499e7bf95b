"""One experiment's optimization problem: the data, the loss and the penalty."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.config import ModelConfig, SolverConfig
from proxflow.data.design import Design, Scaling
from proxflow.data.executor import Executor
from proxflow.data.machine import ALLOCATOR_SLACK
from proxflow.engine.frame import Frame, make_frame
from proxflow.engine.gram import GramLoss, gram_pays, measure_gram
from proxflow.engine.metric import measure_metric
from proxflow.engine.objective import DataLoss
from proxflow.engine.sweep import Sweep
from proxflow.engine.training import Training
from proxflow.errors import ConfigError, ProxflowError
from proxflow.metrics import Task
from proxflow.optim.batch import Point
from proxflow.optim.curvature import Metric
from proxflow.optim.driver import Objective
from proxflow.optim.losses import Loss, Poisson, loss_named
from proxflow.selection.regularizer import Regularizer
from proxflow.selection.task import class_index

T = TypeVar("T")

SOLVER_ARRAYS, CHECK_ARRAYS = 22, 8
"""Coefficient-sized arrays that the driver holds to solve, and to check a gradient."""
_SHARE = 0.7
"""Of the budget, for those."""
_SHELF_SHARE = 0.2
"""Of a task's budget, for narrowed rows."""
_TASK_ARRAYS = 5
_SMALL_VALUES = 200_000
_SINGLE_RANGE = 1e13


@dataclass(frozen=True)
class _Streamed:
    data: DataLoss
    whole_groups: bool
    head_start: int

    def take(self, models: Ints) -> Self:
        return replace(self, data=self.data.take(models))

    def evaluate(self, theta: Floats) -> Point:
        return self.data.evaluate(theta)

    def metric(self, theta: Floats, spent: int = 0) -> Metric:
        return measure_metric(self.data, theta, self.head_start + spent, self.whole_groups)


class Problem:
    """Making one reads no data."""

    def __init__(
        self,
        design: Design,
        scaling: Scaling,
        task: Task,
        model: ModelConfig,
        solver: SolverConfig,
        executor: Executor,
    ) -> None:
        self.design, self.scaling, self.task = design, scaling, task
        self.model, self.solver, self.executor = model, solver, executor
        self.loss = loss_named(task.loss)
        self.sweep = Sweep(design, scaling, executor)
        weights = self._class_weights() if task.classes else None
        self.training = Training(
            design, scaling, self.sweep, self.loss, task.positive, weights, model.intercept
        )
        self.regularizer = Regularizer(self.training, model)
        self.outputs = self.training.outputs
        self.all_rows = np.arange(design.features + 1)
        self._frame: Frame | None = None
        # Refuse now. A sparse penalty only checks all features, and solves on a few.
        sifted = self.regularizer.l1_share and solver.method == "auto" and task.loss != "hinge"
        self._models_with_room(len(self.all_rows), 8, CHECK_ARRAYS if sifted else SOLVER_ARRAYS)

    @cached_property
    def is_small(self) -> bool:
        """Whether arithmetic is so cheap that all of it may as well be exact."""
        values = self.sweep.rows * self.design.dense + int(self.design.counts.sum())
        return values <= _SMALL_VALUES

    @cached_property
    def dtype(self) -> type:
        """float32, unless the numbers would strain it or nothing would be gained."""
        if self.is_small or self.gram is not None or self.solver.method != "auto":
            return np.float64
        return np.float32 if self._suits_single else np.float64

    @cached_property
    def gram(self) -> GramLoss | None:
        if not gram_pays(self.training):
            return None
        usual = self.solver.method == self.solver.tolerance == "auto"
        return measure_gram(self.training, usual and self._suits_single)

    @cached_property
    def _suits_single(self) -> bool:
        mean, variance = self.scaling.mean[:, -1], self.scaling.variance[:, -1]
        size = np.sqrt(np.append(variance[variance > 0], self.training.spread[-1]))
        uncentred = slice(self.design.dense if self.model.intercept else 0, None)
        offset_far = (mean**2 > 1e4 * variance)[uncentred] & (variance > 0)[uncentred]
        large_counts = isinstance(self.loss, Poisson) and self.training.spread[-1] > 30
        extreme = size.min() < 1 / _SINGLE_RANGE or size.max() > _SINGLE_RANGE
        return not (extreme or large_counts or offset_far.any())

    def frame(self, rows: Ints) -> Frame:
        if self._frame is None or not np.array_equal(self._frame.rows, rows):
            self._frame = make_frame(self.training, rows)
        return self._frame

    def frame_holding(self, rows: Ints) -> Frame:
        """One with more rows is cheaper to read if it is on the shelf already."""
        last = self._frame
        if last and last.selection.shelf and np.isin(rows, last.rows, kind="table").all():
            return last
        return self.frame(rows)

    def frame_to_solve(self, rows: Ints) -> Frame:
        if (frame := self.frame(rows)).selection.shelf is None:
            frame = frame.for_many_passes(int(_SHELF_SHARE * self.executor.budget.task_bytes))
            self._frame = frame
        return frame

    def data_loss(
        self, frame: Frame, fits: Ints, smoothing: Floats | None = None, loss: Loss | None = None
    ) -> DataLoss:
        loss = loss or self.loss
        outputs = self.outputs if loss.kind == "multiclass" else 1
        smoothing = np.ones(len(fits)) if smoothing is None else smoothing
        return DataLoss(self.training, frame, loss, outputs, fits, smoothing)

    def objective(
        self,
        frame: Frame,
        fits: Ints,
        smoothing: Floats,
        from_rows: bool = False,
        head_start: int = 0,
    ) -> Objective:
        """`from_rows` passes up the Gram matrices, whose rounding a last polish must not share."""
        if len(frame.rows) == len(self.all_rows) and not from_rows and self.gram is not None:
            return self.gram.take(fits)
        return _Streamed(
            self.data_loss(frame, fits, smoothing), self.regularizer.grouped, head_start
        )

    def batches(
        self, models: Sequence[T], rows: int, itemsize: int, arrays: int
    ) -> Iterator[Sequence[T]]:
        """As many models at a time as the memory budget has room for, in equal batches."""
        most = self._models_with_room(rows, itemsize, arrays)
        size = -(-len(models) // -(-len(models) // most))
        return (models[first : first + size] for first in range(0, len(models), size))

    def _models_with_room(self, rows: int, itemsize: int, arrays: int) -> int:
        budget = self.executor.budget
        room = _SHARE * min(budget.driver_bytes / arrays, budget.task_bytes / _TASK_ARRAYS)
        models = room / (rows * self.outputs * itemsize)
        if models < 1:
            now = budget.driver_bytes + budget.slots * budget.task_bytes
            more = now * (1 / models - 1) / (1 - ALLOCATOR_SLACK)
            raise ConfigError(
                "cluster.memory",
                f"one model of {rows - 1:,} features and {self.outputs} outputs needs about "
                f"{more / 1e9 + 0.05:.1f} GB more. Raise it, or lower features.hash_bits.",
            )
        return int(models)

    def _class_weights(self) -> Floats | None:
        labels, by_part, trains = (
            self.design.labels,
            self.scaling.totals.class_weight,
            self.design.folds.trains,
        )
        assert labels is not None and by_part is not None
        totals = by_part.T @ trains
        for absent, fit in np.argwhere(totals <= 0)[:1]:
            where = "" if fit == trains.shape[1] - 1 else f" in fold {fit}"
            raise ProxflowError(
                f"The class {labels.names[absent]!r} has no training rows{where}. Add rows of it, "
                "merge it with another class or drop it, or choose other folds."
            )
        if self.model.class_weight == "none":
            return None
        if self.model.class_weight == "balanced":
            return np.asarray(totals.mean(axis=0) / totals)
        weights = np.ones_like(totals)
        for name, weight in self.model.class_weight.items():
            weights[class_index(labels, name, "model.class_weight")] = weight
        return weights

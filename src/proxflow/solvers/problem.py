"""One experiment's optimization problem: the data, the family and the penalty."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.config import ModelConfig, SolverConfig
from proxflow.data.design import Design, Scaling
from proxflow.data.executor import Executor
from proxflow.design.aliases import find_aliases
from proxflow.design.classes import class_weights
from proxflow.design.gram import GramObjective, gram_pays, measure_gram, single_gram
from proxflow.design.sweep import Sweep
from proxflow.design.training import Training
from proxflow.design.view import View, make_view
from proxflow.metrics import Task
from proxflow.solvers.memory import CHECK_ARRAYS, SOLVER_ARRAYS, Memory
from proxflow.solvers.regularizer import Regularizer

_SMALL_VALUES = 200_000
_SINGLE_RANGE = 1e13
"""Squares of larger or smaller numbers would leave the range of float32."""


class Problem:
    """What all its subproblems share. Making one reads no data.

    `shapes` gives each fit its own value of the family's parameter.
    """

    def __init__(
        self,
        design: Design,
        scaling: Scaling,
        task: Task,
        model: ModelConfig,
        solver: SolverConfig,
        executor: Executor,
        shapes: Floats | None = None,
    ) -> None:
        self.design, self.scaling, self.task = design, scaling, task
        self.model, self.solver, self.executor = model, solver, executor
        self.family, self.sweep = task.family, Sweep(design, scaling, executor)
        weights = class_weights(design, scaling.totals, model) if task.classes else None
        self._all_features = Training(
            design,
            scaling,
            self.sweep,
            self.family,
            task.positive,
            weights,
            model.intercept,
            estimated_shapes=shapes,
        )
        self.outputs = self._all_features.outputs
        self.regularizer = Regularizer(self._all_features, model)
        self.memory = Memory(executor.budget, self.outputs)
        self.coordinates = np.arange(design.features + 1)
        self.single_has_failed = False
        self._view: View | None = None
        # Refuse now. With working sets, all features are only checked, and few are solved for.
        sifted = self.regularizer.kind.l1_share and solver.method == "auto"
        self.memory.require(len(self.coordinates), 8, CHECK_ARRAYS if sifted else SOLVER_ARRAYS)

    @cached_property
    def training(self) -> Training:
        aliased = find_aliases(self._all_features, self.regularizer.unconstrained)
        return replace(self._all_features, aliased=aliased) if len(aliased) else self._all_features

    @cached_property
    def is_small(self) -> bool:
        """Whether arithmetic is so cheap that all of it may as well be exact."""
        values = self.sweep.rows * self.design.dense + int(self.design.counts.sum())
        return values <= _SMALL_VALUES

    @cached_property
    def suits_single(self) -> bool:
        variance = self.scaling.variance[:, self.design.folds.full]
        size = np.sqrt(np.append(variance[variance > 0], self.training.null_excess))
        return not self.is_small and 1 / _SINGLE_RANGE < size.min() <= size.max() < _SINGLE_RANGE

    @cached_property
    def separation_threshold(self) -> float:
        """Under this loss no row is on the wrong side, so an unpenalized fit has no optimum."""
        has_offset = self.sweep.spans[0].load().offset is not None
        plain = self.task.classes and self.regularizer.bounds is None and not has_offset
        return 0.01 * self.training.lightest_row if plain and self.family.can_diverge else -np.inf

    @cached_property
    def has_gram(self) -> bool:
        return gram_pays(self.training)

    def gram(self, single: bool) -> GramObjective:
        return (self._single_gram if single else None) or self._double_gram

    def view(self, coordinates: Ints) -> View:
        if self._view is None or not np.array_equal(self._view.coordinates, coordinates):
            self._view = make_view(self.training, coordinates)
        return self._view

    def view_holding(self, coordinates: Ints) -> View:
        """One with more coordinates is cheaper to read if its blocks are cached already."""
        last = self._view
        if (
            last
            and last.features.cache
            and np.isin(coordinates, last.coordinates, kind="table").all()
        ):
            return last
        return self.view(coordinates)

    def cached_view(self, coordinates: Ints) -> View:
        if (view := self.view(coordinates)).features.cache is None:
            view = self._view = view.cached(self.memory.cache_bytes)
        return view

    @cached_property
    def _single_gram(self) -> GramObjective | None:
        return single_gram(self.training)

    @cached_property
    def _double_gram(self) -> GramObjective:
        return measure_gram(self.training, np.float64)

"""How many models fit in the memory budget at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from proxflow.data.executor import Budget
from proxflow.data.machine import ALLOCATOR_SLACK
from proxflow.errors import ConfigError

T = TypeVar("T")

SOLVER_ARRAYS, CHECK_ARRAYS = 22, 8
"""Coefficient-sized arrays that the driver holds to solve, and to check a gradient."""
LARGEST_HESSIAN = 2048
"""Beyond it, factoring one for each model takes longer than first-order steps would."""
_HESSIAN_ARRAYS = 8
_TASK_ARRAYS = 5
_SHARE = 0.7
"""Of the budget, for those."""
_CACHE_SHARE = 0.2
"""Of a task's budget, for the block cache."""


@dataclass(frozen=True)
class Memory:
    budget: Budget
    outputs: int

    @property
    def cache_bytes(self) -> int:
        return int(_CACHE_SHARE * self.budget.task_bytes)

    def room(self, coordinates: int, itemsize: int, arrays: int) -> float:
        """For how many models there is room."""
        most = min(self.budget.driver_bytes / arrays, self.budget.task_bytes / _TASK_ARRAYS)
        return _SHARE * most / (coordinates * self.outputs * itemsize)

    def holds_hessian(self, coordinates: int) -> bool:
        width = coordinates * self.outputs
        return width <= LARGEST_HESSIAN and self.room(coordinates * width, 8, _HESSIAN_ARRAYS) >= 1

    def require(self, coordinates: int, itemsize: int, arrays: int) -> int:
        """The same, but at least one."""
        models, budget = self.room(coordinates, itemsize, arrays), self.budget
        if models < 1:
            now = budget.driver_bytes + budget.slots * budget.task_bytes
            more = now * (1 / models - 1) / (1 - ALLOCATOR_SLACK)
            raise ConfigError(
                "cluster.memory",
                f"one model of {coordinates - 1:,} features and {self.outputs} outputs needs about "
                f"{more / 1e9 + 0.05:.1f} GB more. Raise it, or lower features.hash_bits.",
            )
        return int(models)

    def batches(
        self, models: Sequence[T], coordinates: int, itemsize: int, arrays: int
    ) -> Iterator[Sequence[T]]:
        """As many models at a time as there is room for, in equal batches."""
        most = self.require(coordinates, itemsize, arrays)
        size = -(-len(models) // -(-len(models) // most))
        return (models[first : first + size] for first in range(0, len(models), size))

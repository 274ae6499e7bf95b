"""Refuse, before any work, what the memory budget cannot hold."""

from proxflow.data.executor import Budget
from proxflow.errors import ProxflowError


def require_room(budget: Budget, needed: int, purpose: str) -> None:
    if needed > budget.driver_bytes:
        raise ProxflowError(
            f"cluster.memory: {purpose} needs {needed / 1e6:,.0f} MB, and the budget leaves "
            f"{budget.driver_bytes / 1e6:,.0f} MB for it.\n"
            "Raise it, or lower features.hash_bits or cv.folds."
        )

"""The steps of a path, and the cache that keeps one entry for each lambda."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from proxflow.arrays import Floats
from proxflow.errors import DamagedStoreError
from proxflow.solvers import Fit

T = TypeVar("T")


@dataclass(frozen=True)
class Step:
    """One lambda of a path, with a model for each fit."""

    strength: float
    fits: tuple[Fit, ...]
    validation_loss: Floats | None = None
    """(searches, folds)"""


def step_name(strength: float, relaxed: bool) -> str:
    """Twelve digits, so that the same lambda reached by other arithmetic finds its entry."""
    return f"{'relaxed' if relaxed else 'lambda'}-{strength:.11e}"


class FitCache:
    """Records in a folder. A damaged one counts as absent, and is computed again."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, name: str, kind: type[T]) -> T | None:
        from proxflow.data.store import load_record

        try:
            return load_record(self.folder, name, kind)
        except DamagedStoreError:
            return None

    def put(self, name: str, record: T) -> T:
        """Returns the stored copy, whose arrays are mapped from disk and so cost no memory."""
        from proxflow.data.store import load_record, save_record

        save_record(self.folder, name, record)
        return load_record(self.folder, name, type(record))

    def lambdas(self) -> list[float]:
        names = (
            path.name.removesuffix(".record.zarr")
            for path in self.folder.glob("lambda-*.record.zarr")
        )
        return [float(name.removeprefix("lambda-")) for name in names]

"""From a census to the rule that sends each row to a block, and blocks to fits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.config.settings import CvConfig, DataConfig
from proxflow.data.design import Resampling
from proxflow.data.table import Schema
from proxflow.errors import ProxflowError
from proxflow.split.census import MAX_FOLDS, Census
from proxflow.split.levels import sorted_levels
from proxflow.split.units import Units, cut_times, pack_groups

HOLDOUT = -1


@dataclass(frozen=True)
class Rule:
    """A block is a fold's validation rows, or the earliest rows, which only ever train."""

    folds: int
    by_time: bool
    holdout: float
    fraction: float
    fold_names: tuple[str, ...]
    """Those of the user's own folds."""

    @classmethod
    def choose(cls, schema: Schema, census: Census, data: DataConfig, cv: CvConfig) -> "Rule":
        _check_roles(schema, data)
        names = _own_folds(schema, census) if schema.fold and cv.folds else ()
        if cv.folds == 1 and not names:
            raise ProxflowError(
                "cv.folds: one fold leaves nothing to train on.\n"
                "Use 2 or more, or 0 to fit one given lambda with no validation."
            )
        folds = len(names) or cv.folds
        by_time = schema.time is not None and not names
        return cls(folds, by_time, data.holdout or 0.0, data.fraction, names)

    @property
    def blocks(self) -> int:
        return self.folds + 1 if self.by_time else max(self.folds, 1)

    def parts(self) -> Resampling:
        """Part b is block b; under a fraction, `blocks + b` holds its rows that never train."""
        block, fold = np.arange(self.blocks)[:, None], np.arange(self.folds + 1)
        validates = (block == fold + self.by_time) & (fold < self.folds)
        trains = block <= fold if self.by_time else ~validates
        if self.fraction == 1:
            return Resampling(trains, validates)
        return Resampling(
            np.vstack([trains, np.zeros_like(trains)]), np.vstack([validates, validates])
        )

    def deal(self, positions: Ints) -> Ints:
        """Blocks for rows at these positions in the deck: evenly spaced holdout, then in turn."""
        before, after = (np.floor((positions + k) * self.holdout + 0.5) for k in (0, 1))
        blocks = (positions - before.astype(np.int64)) % self.blocks
        return np.where(after > before, HOLDOUT, blocks)

    def place(self, units: Units, schema: Schema, seed: int) -> Ints:
        """The block of each group or time."""
        blocks = 1 if self.fold_names else self.blocks
        needed = blocks + bool(self.holdout)
        if len(units.keys) < needed:
            key, column = ("group", schema.group) if schema.group else ("time", schema.time)
            raise ProxflowError(
                f"data.{key}: column {column!r} has {len(units.keys)} distinct values, and "
                f"{self.describe()} need {needed}.\nLower cv.folds, or use a finer column."
            )

        def divide(chosen: Ints, shares: Floats) -> Ints:
            if schema.time:
                return cut_times(units.rows[chosen], shares)
            return pack_groups(units.rows[chosen], units.label_sums[chosen], shares, seed)

        return self._hold_out_then_divide(len(units.keys), blocks, divide)

    def describe(self) -> str:
        return f"{self.folds} folds" + (" and a holdout" if self.holdout else "")

    def _hold_out_then_divide(
        self, count: int, blocks: int, divide: Callable[[Ints, Floats], Ints]
    ) -> Ints:
        everything = np.arange(count)
        if not self.holdout:
            return divide(everything, np.ones(blocks))
        # The holdout comes first, so that it is the same for any number of folds.
        rest = everything[divide(everything, np.array([1 - self.holdout, self.holdout])) == 0]
        if len(rest) < blocks:
            raise ProxflowError(
                f"data.holdout: {self.holdout} leaves {len(rest)} groups or times for "
                f"{self.folds} folds.\nLower data.holdout or cv.folds."
            )
        placed = np.full(count, HOLDOUT)
        placed[rest] = divide(rest, np.ones(blocks))
        return placed


def _check_roles(schema: Schema, data: DataConfig) -> None:
    if schema.group and schema.time:
        raise ProxflowError(
            "data.group and data.time cannot both decide the folds: a group that spans several "
            "times would break one rule or the other.\n"
            "Keep one of them, or put folds of your own in a column and name it in data.fold."
        )
    if schema.fold and (schema.group or schema.time) and not data.holdout:
        key = "group" if schema.group else "time"
        raise ProxflowError(
            f"data.{key} has no effect: data.fold decides the folds, and there is no holdout.\n"
            f"Remove one of the two keys, and list its column in data.ignore."
        )


def _own_folds(schema: Schema, census: Census) -> tuple[str, ...]:
    count = len(census.fold_names)
    if not 2 <= count <= MAX_FOLDS:
        found = "only one value" if count < 2 else f"more than {MAX_FOLDS} values"
        raise ProxflowError(
            f"data.fold: column {schema.fold!r} has {found}; it must name 2 to {MAX_FOLDS} folds.\n"
            "To keep rows with the same value in one fold, name the column in data.group instead."
        )
    return tuple(sorted_levels(list(census.fold_names)))

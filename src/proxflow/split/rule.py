"""From a census to the rule that sends each row to a cell, and each cell to a part."""

from dataclasses import dataclass, replace

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.config.settings import CvConfig, DataConfig
from proxflow.data.design import Resampling
from proxflow.data.table import Schema
from proxflow.errors import ConfigError, ProxflowError
from proxflow.split.census import MAX_FOLDS, Census
from proxflow.split.levels import sorted_levels
from proxflow.split.ranks import random_keys
from proxflow.split.scheme import MAX_FITS, Divide, Scheme, deal_cells
from proxflow.split.units import Units, cut_times, pack_groups

HOLDOUT = -1


@dataclass(frozen=True)
class Layout:
    folds: Resampling
    part_of_cell: Ints
    cell_of_unit: Ints | None
    """Of each group or time, or `HOLDOUT`."""
    thinned: int
    """Under a fraction, part `thinned + p` holds the rows of part p that never train."""


@dataclass(frozen=True)
class Rule:
    scheme: Scheme
    schema: Schema
    seed: int
    holdout: float
    fraction: float
    fold_names: tuple[str, ...]
    """Those of the user's own folds."""

    @classmethod
    def choose(cls, schema: Schema, census: Census, data: DataConfig, cv: CvConfig) -> "Rule":
        _check_roles(schema, data)
        names = _own_folds(schema, census) if schema.fold and cv.folds else ()
        by_time = schema.time is not None and not names
        scheme = Scheme(len(names) or cv.folds, cv.repeats, cv.outer, cv.stability, by_time)
        _check_scheme(scheme, bool(names))
        return cls(scheme, schema, cv.seed, data.holdout or 0.0, data.fraction, names)

    def lay_out(self, units: Units | None) -> Layout:
        scheme, placed = self.scheme, None if units is None else self._place(units)
        divide: Divide = self._deal_cells
        if units is None or placed is None:
            blocks = deal_cells(scheme.cells, scheme.shares)
        elif scheme.is_plain:
            blocks = np.arange(len(scheme.shares))
        else:
            placed, blocks, divide = self._cells_of_units(units, placed)
        folds, part_of_cell = scheme.parts(blocks, divide)
        thinned = len(folds.trains)
        if self.fraction < 1:
            trains = np.vstack([folds.trains, np.zeros_like(folds.trains)])
            folds = replace(folds, trains=trains, validates=np.tile(folds.validates, (2, 1)))
        return Layout(folds, part_of_cell, placed, thinned)

    def deal(self, positions: Ints) -> Ints:
        """Cells for rows at these positions in the deck: evenly spaced holdout, then in turn."""
        before, after = (np.floor((positions + k) * self.holdout + 0.5) for k in (0, 1))
        cells = (positions - before.astype(np.int64)) % self.scheme.cells
        return np.where(after > before, HOLDOUT, cells)

    def describe(self) -> str:
        folds, outer = self.scheme.folds, self.scheme.outer
        inner = "a validation split" if folds == 1 else f"{folds} folds"
        nested = f" in each of {outer} outer folds" if outer else ""
        return inner + nested + (" and a holdout" if self.holdout else "")

    def _deal_cells(self, cells: Ints, shares: Ints, shuffle: int) -> Ints:
        keys = random_keys(self._seed_of(shuffle), len(cells)) if shuffle else None
        return deal_cells(len(cells), shares, keys)

    def _seed_of(self, shuffle: int) -> int:
        return int(random_keys(self.seed, shuffle + 1)[shuffle])

    def _divide(self, rows: Floats, label_sums: Floats, shares: Floats | Ints, seed: int) -> Ints:
        """Groups, times or cells of them, into blocks."""
        if len(rows) < len(shares):
            raise self._too_few_units(len(rows), len(shares))
        shares = shares.astype(np.float64)
        if self.schema.time:
            return cut_times(rows, shares)
        return pack_groups(rows, label_sums, shares, seed)

    def _place(self, units: Units) -> Ints:
        """The block of each group or time."""
        shares = np.ones(1, np.int64) if self.fold_names else self.scheme.shares
        rows, sums = units.rows, units.label_sums
        if len(rows) < (needed := len(shares) + bool(self.holdout)):
            raise self._too_few_units(len(rows), needed)
        rest = np.arange(len(rows))
        if self.holdout:
            # The holdout comes first, so that it is the same for any number of folds.
            sides = self._divide(rows, sums, np.array([1 - self.holdout, self.holdout]), self.seed)
            if len(rest := rest[sides == 0]) < len(shares):
                raise ProxflowError(
                    f"data.holdout: {self.holdout} leaves {len(rest)} groups or times for "
                    f"{self.scheme.folds} folds.\nLower data.holdout or cv.folds."
                )
        placed = np.full(len(rows), HOLDOUT)
        placed[rest] = self._divide(rows[rest], sums[rest], shares, self.seed)
        return placed

    def _cells_of_units(self, units: Units, placed: Ints) -> tuple[Ints, Ints, Divide]:
        """The cell of each unit, the block of each cell, and the way to divide cells anew."""
        cell_of_unit, counts = np.full(len(placed), HOLDOUT), [0]
        blocks = np.arange(len(self.scheme.shares))
        most = self.scheme.cells_to_shuffle * self.scheme.shares // self.scheme.shares.sum()
        for block in blocks:
            own = np.flatnonzero(placed == block)
            # Times are cut, never shuffled, so each can be a cell.
            cells: Ints = np.arange(len(own))
            if self.schema.group and len(own) > most[block]:
                shares = np.ones(most[block])
                cells = pack_groups(units.rows[own], units.label_sums[own], shares, self.seed)
            cell_of_unit[own] = sum(counts) + cells
            counts.append(int(cells.max()) + 1)
        kept = placed != HOLDOUT
        rows, sums = (
            np.bincount(cell_of_unit[kept], x[kept]).astype(np.float64)
            for x in (units.rows, units.label_sums)
        )

        def divide(cells: Ints, shares: Ints, shuffle: int) -> Ints:
            return self._divide(rows[cells], sums[cells], shares, self._seed_of(shuffle))

        return cell_of_unit, blocks.repeat(counts[1:]), divide

    def _too_few_units(self, count: int, needed: int) -> ProxflowError:
        schema = self.schema
        key, column = ("group", schema.group) if schema.group else ("time", schema.time)
        among = "" if self.scheme.is_plain else " among the rows to divide"
        return ProxflowError(
            f"data.{key}: column {column!r} has {count} distinct values{among}, and "
            f"{self.describe()} need {needed}.\nLower cv.folds, or use a finer column."
        )


def _check_scheme(scheme: Scheme, has_own_folds: bool) -> None:
    shuffling = {"cv.repeats": scheme.repeats > 1, "cv.stability": scheme.half_samples > 0}
    for key, is_set in (shuffling | {"cv.outer": scheme.outer > 0}).items():
        if is_set and has_own_folds:
            raise ConfigError(key, "it divides the rows anew, but data.fold fixes the folds.")
        if is_set and scheme.by_time and key in shuffling:
            raise ConfigError(key, "it shuffles the rows, but data.time keeps them in order.")
    if scheme.fits > MAX_FITS:
        raise ConfigError(
            "cv.folds",
            f"with cv.repeats, cv.outer and cv.stability it makes {scheme.fits:,} fits, and the "
            f"limit is {MAX_FITS:,}. Lower one of them.",
        )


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

"""effects.csv, and the columns that the report shows."""

from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from proxflow.arrays import Floats
from proxflow.data.table import Schema
from proxflow.families import LOG
from proxflow.metrics import Task
from proxflow.results.documents import ColumnEffect, ColumnEffects
from proxflow.spreadsheet import write_csv

if TYPE_CHECKING:
    from proxflow.effects import Effect, Effects

COLUMNS = 12
LEVELS = 40
BINS = 300


def write_effects(folder: Path, effects: "Effects", task: Task, outputs: int) -> None:
    """A row for each level and output. Plain numbers have no levels, and so no rows."""
    found = [each for each in effects.columns if each.levels.medians is None]

    def joined(parts: list[Floats]) -> Floats:
        return np.concatenate([np.empty(0), *(part.ravel() for part in parts)])

    def repeated(names: list[str]) -> list[str]:
        return [name for name in names for _ in range(outputs)]

    coefficient = joined([each.levels.coefficients for each in found])
    has_factors = task.family.link.multiplies or task.gives_probabilities
    table: dict[str, object] = {
        "column": repeated([each.levels.column for each in found for _ in each.weight]),
        "level": repeated([name for each in found for name in each.levels.names]),
        "coefficient": coefficient,
        "factor": LOG.mean(coefficient) if has_factors else np.full(len(coefficient), np.nan),
        "weight": joined([each.weight.repeat(outputs) for each in found]),
        "actual": joined([each.actual for each in found]),
        "expected": joined([each.expected for each in found]),
    }
    if outputs > 1:
        table["class"] = list(task.classes) * (len(coefficient) // outputs)
    write_csv(folder / "effects.csv", table)


def strongest_effects(effects: "Effects", schema: Schema) -> ColumnEffects:
    """By the standard deviation of a column's term of the margin, for the output that has most."""
    columns = [each for each in effects.columns if each.weight.any()]
    spreads = [_variance(each) for each in columns]
    ranked = sorted(range(len(columns)), key=lambda index: -spreads[index].max())[:COLUMNS]
    shown = [_shown(columns[i], int(spreads[i].argmax()), schema) for i in ranked]
    return ColumnEffects(columns=shown, rows=effects.rows)


def _centred(effect: "Effect") -> Floats:
    coefficients = effect.levels.coefficients
    return np.asarray(coefficients - np.average(coefficients, 0, effect.weight))


def _variance(effect: "Effect") -> Floats:
    return np.asarray(np.average(_centred(effect) ** 2, 0, effect.weight))


def _shown(effect: "Effect", output: int, schema: Schema) -> ColumnEffect:
    levels, names = effect.levels, list(effect.levels.names)
    edges, medians = levels.edges, levels.medians
    is_date = any(date.name == levels.column for date in schema.dates)
    if levels.column in schema.booleans and medians is not None:
        names[: len(medians)], edges = ["true" if value else "false" for value in medians], None
    if is_date and edges is not None:
        days = np.ceil(edges).astype("datetime64[D]").astype(str).tolist()
        names[: len(days) + 1] = [f"[{a}, {b})" for a, b in pairwise(["-inf", *days, "inf"])]
        edges, medians = _years(edges), None if medians is None else _years(medians)
    if edges is not None and len(edges) < BINS:
        kept = np.arange(len(names))
        positions = np.arange(len(edges) + 1.0) if medians is None else medians
    else:
        kept = np.sort(np.argsort(-effect.weight, kind="stable")[:LEVELS])
        positions, edges = np.empty(0), None
    coefficients = levels.coefficients if medians is None else _centred(effect)
    return ColumnEffect(
        column=levels.column,
        output=output,
        levels=[names[index] for index in kept],
        total=len(names),
        coefficient=coefficients[kept, output].tolist(),
        weight=effect.weight[kept].tolist(),
        actual=effect.actual[kept, output].tolist(),
        expected=effect.expected[kept, output].tolist(),
        positions=positions.tolist(),
        edges=edges.tolist() if edges is not None and medians is None else None,
        is_date=is_date,
    )


def _years(days: Floats) -> Floats:
    return 1970 + days / 365.2425

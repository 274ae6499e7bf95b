"""One experiment's files. Nothing in them depends on the run, so they can be cached and shared."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.data.design import Design, Scaling
from proxflow.data.table import ColumnNote, ColumnNotes, Table
from proxflow.metrics import Diagnostics, metric_names
from proxflow.results.coefficients import Coefficients
from proxflow.results.documents import Details, Diagnosed, OuterFold, Summary, ValidationCurve
from proxflow.results.effects import strongest_effects, write_effects
from proxflow.spreadsheet import write_csv

if TYPE_CHECKING:
    from proxflow.effects import Effects
    from proxflow.selection.choice import Curve
    from proxflow.selection.inference import Inference
    from proxflow.selection.outcome import Outcome

HISTORY_POINTS = 300
COLUMNS_PER_ROLE = 200


@dataclass(frozen=True)
class Findings:
    outcome: "Outcome"
    penalty: str
    table: Table
    design: Design
    scaling: Scaling
    feature_names: Callable[[Ints], list[str]]
    """Of the features at some sorted indices. A call may cost a pass."""
    diagnostics: Diagnostics
    diagnosed_on: Diagnosed
    effects: "Effects"
    test: Mapping[str, float] = field(default_factory=dict)
    test_rows: int | None = None
    inference: "Inference | None" = None


def describe(findings: Findings) -> tuple[Summary, Details]:
    """All that a report needs, with no file written."""
    coefficients = Coefficients(findings.outcome, findings.scaling, findings.feature_names)
    return _summary(findings, coefficients), _details(findings, coefficients)


def write_experiment(folder: Path, findings: Findings) -> None:
    """Write the CSV and JSON files."""
    folder.mkdir(parents=True, exist_ok=True)
    coefficients = Coefficients(findings.outcome, findings.scaling, findings.feature_names)
    coefficients.write(folder)
    write_effects(folder, findings.effects, findings.outcome.task, coefficients.outputs)
    if table := inference_table(findings):
        write_csv(folder / "inference.csv", table)
    write_csv(folder / "cv.csv", _fits(findings.outcome))
    write_csv(folder / "columns.csv", _columns(findings.table.notes))
    if (stability := findings.outcome.stability) is not None:
        write_csv(folder / "stability.csv", _stable_features(stability, findings.feature_names))
    _details(findings, coefficients).write(folder)
    _summary(findings, coefficients).write(folder)


def inference_table(findings: Findings) -> dict[str, Any]:
    """The columns of inference.csv, in the input's own units; empty where there is none."""
    if (found := findings.inference) is None:
        return {}
    features, idf = found.features[found.features >= 0], findings.scaling.idf
    names = ["(intercept)"] * (len(found.features) - len(features)) + findings.feature_names(
        features
    )
    unit = 1 if idf is None else np.append(1, idf)[found.features + 1]
    amounts = {
        key: getattr(found, key) / unit for key in ("coefficient", "std_error", "low", "high")
    }
    return {"feature": names, **amounts, "p_value": found.p_value}


def _summary(findings: Findings, coefficients: Coefficients) -> Summary:
    outcome, design = findings.outcome, findings.design
    task, final = outcome.task, outcome.final
    return Summary(
        rows=int(findings.scaling.totals.training_rows(design.folds)[design.folds.full]),
        rows_dropped=findings.table.rows_dropped,
        target=findings.table.schema.target,
        test_rows=findings.test_rows,
        features=design.features,
        loss=task.loss,
        parameters=task.parameters,
        penalty=findings.penalty,
        classes=list(task.classes),
        positive=task.classes[task.positive] if task.binary else None,
        lambda_=outcome.scores.lambdas[outcome.chosen],
        lambda_max=outcome.lambda_max,
        intercept=final.intercept.squeeze().tolist(),
        objective=final.objective,
        nonzeros=int(np.count_nonzero(final.weights)),
        converged=outcome.converged,
        gap=final.gap,
        aliased=coefficients.aliased,
        passes=outcome.passes,
        cv=dict(outcome.cv),
        cv_error=dict(outcome.cv_error),
        nested=dict(outcome.nested),
        outer_folds=[
            OuterFold(lambda_=fold.strength, inner=dict(fold.inner), outer=dict(fold.outer))
            for fold in outcome.outer_folds
        ],
        threshold=task.threshold if task.binary and task.gives_probabilities else None,
        test=dict(findings.test),
        warnings=[*outcome.warnings, *outcome.notices],
    )


def _fits(outcome: "Outcome") -> dict[str, object]:
    """The columns of cv.csv. The full-data fit has no validation rows, and so no metrics."""
    scores = outcome.scores
    lambdas, fits = scores.objective.shape

    def validated(name: str) -> Floats:
        values = np.full((lambdas, fits), np.nan)
        values[:, : scores.full] = scores.metrics.get(name, np.nan)
        return values.ravel()

    return (
        {
            "lambda": scores.lambdas.repeat(fits),
            "fold": [*map(str, range(scores.full)), "all"] * lambdas,
            "objective": scores.objective.ravel(),
            "nonzeros": scores.nonzeros.ravel(),
            "converged": scores.converged.ravel(),
            "optimality": scores.optimality.ravel(),
            "train_loss": scores.train_loss.ravel(),
            "test_loss": validated("loss"),
        }
        | {name: validated(name) for name in metric_names(outcome.task) if name != "loss"}
        | {"gap": scores.gap.ravel()}
    )


def _stable_features(frequency: Floats, names: Callable[[Ints], list[str]]) -> dict[str, object]:
    """The columns of stability.csv: the features that were ever selected, most often first."""
    selected = np.flatnonzero(frequency)
    order, named = np.argsort(-frequency[selected], kind="stable"), names(selected)
    return {"feature": [named[at] for at in order], "frequency": frequency[selected[order]]}


def _columns(notes: ColumnNotes) -> dict[str, object]:
    roles, reasons, doubts = [], [], []
    for note in notes:
        roles.append(note.role)
        reasons.append(note.reason)
        doubts.append(note.doubt or None)
    return {"column": notes.names, "role": roles, "reason": reasons, "doubt": doubts}


def _details(findings: Findings, coefficients: Coefficients) -> Details:
    outcome, schema = findings.outcome, findings.table.schema
    scores, history = outcome.scores, outcome.final.history
    folds = scores.full
    steps = np.unique(np.linspace(0, len(history) - 1, min(len(history), HISTORY_POINTS)).round())
    return Details(
        lambdas=scores.lambdas.tolist(),
        chosen=outcome.chosen,
        folds=folds,
        nonzeros=scores.nonzeros[:, scores.full].tolist(),
        converged=[bool(fits.all()) for fits in scores.converged],
        training=_over_folds(scores.train_loss[:, : max(folds, 1)]),
        validation={name: _listed(curve) for name, curve in scores.curves.items()},
        strongest=coefficients.strongest(),
        paths=coefficients.paths(),
        history=[(step + 1, history[step]) for step in map(int, steps)],
        diagnostics=findings.diagnostics,
        diagnosed_on=findings.diagnosed_on,
        has_weights=schema.weight is not None,
        has_exposure=outcome.task.family.link.multiplies and bool(schema.exposure or schema.offset),
        effects=strongest_effects(findings.effects, schema),
        columns=_first_of_each_role(findings.table.notes),
        roles=Counter(note.role for note in findings.table.notes),
    )


def _over_folds(values: Floats) -> ValidationCurve:
    from proxflow.selection.choice import summarize  # Reading results needs no compiler.

    return _listed(summarize(values))


def _listed(curve: "Curve") -> ValidationCurve:
    return ValidationCurve(mean=curve.mean.tolist(), error=curve.error.tolist())


def _first_of_each_role(notes: ColumnNotes) -> list[ColumnNote]:
    seen: Counter[str] = Counter()
    kept = []
    for note in notes:
        seen[note.role] += 1
        if seen[note.role] <= COLUMNS_PER_ROLE:
            kept.append(note)
    return kept

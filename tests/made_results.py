"""Experiments with known contents, for the tests of result files and of the report."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scored_rows import source_of

from proxflow.config.settings import Config
from proxflow.data.design import Design, PartTotals, Resampling, Scaling
from proxflow.data.table import ColumnNotes, Schema, Table
from proxflow.data.threads import ThreadExecutor
from proxflow.effects import Effects
from proxflow.metrics import Task, diagnose, measure
from proxflow.results import Entry, Findings, Run, assemble, write_experiment
from proxflow.selection.choice import Curve
from proxflow.selection.outcome import FinalFit, Outcome, PathScores

BINARY = Task("logistic", ("ham", "spam"))
MULTICLASS = Task("multinomial", ("a", "b", "c"))
REGRESSION = Task("squared")
LAMBDAS = np.array([1.0, 0.1, 0.01])
GROWTH = np.array([0.0, 1.0, 2.0])
"""The path's weights, as multiples of the chosen ones."""
ROWS = 120


def outputs(task):
    return len(task.classes) if task.loss == "multinomial" else 1


def scored(task, growth, folds):
    random = np.random.default_rng(0)
    y = np.arange(ROWS) % len(task.classes) if task.classes else random.poisson(3.0, ROWS) * 1.0
    signal = np.eye(outputs(task))[y] if outputs(task) > 1 else (y - y.mean())[:, None]
    noisy = signal + random.normal(size=signal.shape) / 2
    fold = random.integers(max(folds, 1), size=ROWS)
    return source_of(noisy[:, None] * growth[:, None], y, fold=fold)


def made_outcome(task, weights, folds):
    shape = (len(LAMBDAS), folds + 1)
    source = scored(task, GROWTH, folds)
    metrics = measure(task, source, ThreadExecutor(1), folds, len(LAMBDAS)) if folds else {}
    path = GROWTH[:, None] * weights.ravel()
    scores = PathScores(
        lambdas=LAMBDAS,
        objective=np.arange(np.prod(shape), dtype=float).reshape(shape),
        nonzeros=np.count_nonzero(path, axis=1)[:, None].repeat(shape[1], axis=1),
        converged=np.ones(shape, bool),
        gap=np.full(shape, 1e-6),
        optimality=np.full(shape, 1e-7),
        train_loss=np.full(shape, 0.25),
        metrics=metrics,
        curves={name: Curve(v.mean(axis=1), v.std(axis=1)) for name, v in metrics.items()},
    )
    history = 0.5 + 0.1 ** np.arange(6.0)
    return Outcome(
        task=task,
        lambda_max=1.0,
        scores=scores,
        chosen=1,
        final=FinalFit(weights, np.full(outputs(task), 0.75), 0.5, 1e-9, True, history),
        path_weights=csr_array(path),
        path_intercepts=np.zeros((len(LAMBDAS), outputs(task))),
        passes=42,
        warnings=(),
        notices=(),
        aliased=np.empty(0, int),
    )


def made_experiment(task=BINARY, weights=None, names=None, folds=3, cv=None, **changes):
    """Every feature has a variance of 4. `changes` replace fields of the outcome."""
    if weights is None:
        weights = np.array([[0.5], [0.0], [-2.0]]).repeat(outputs(task), axis=1)
    features, parts = len(weights), max(folds, 1)
    names = names or [f"x{index}" for index in range(features)]
    validates, nothing = np.eye(parts, folds + 1, dtype=bool) & bool(folds), np.empty(0, int)
    inputs = np.arange(features)
    design = Design(
        chunks=(),
        folds=Resampling(~validates, validates),
        labels=None,
        dense=features,
        address_space=0,
        addresses=nothing,
        counts=nothing,
        inputs=tuple(names),
        source=inputs,
        group=inputs,
        is_missing_flag=np.zeros(features, bool),
        chain=np.full(features, -1),
        position=np.full(features, -1),
    )
    ones, rows = np.ones((features, folds + 1)), np.full(parts, ROWS // parts)
    notes = ColumnNotes(tuple(names))
    outcome = replace(made_outcome(task, weights, folds), **changes)
    if cv:
        curves = {
            name: Curve(*np.outer([value, value / 8], np.ones(3))) for name, value in cv.items()
        }
        outcome = replace(outcome, scores=replace(outcome.scores, curves=curves))
    return Findings(
        outcome=outcome,
        penalty="lasso",
        table=Table(Schema(), (), None, 7, notes),
        design=design,
        scaling=Scaling(ones, ones, 4 * ones, None, None, PartTotals(rows, rows * 1.0, None)),
        feature_names=lambda wanted: [names[index] for index in wanted],
        diagnostics=diagnose(task, scored(task, GROWTH[1:2], folds), ThreadExecutor(1)),
        diagnosed_on="validation" if folds else "training",
        effects=Effects([], 0),
    )


def made_entry(root, name, experiment, settings=None):
    """A string in place of the experiment is the reason why it failed."""
    sections = {}
    for key, value in (settings or {}).items():
        section, field = key.split(".")
        sections.setdefault(section, {})[field] = value
    config = Config.model_validate(sections)
    if isinstance(experiment, str):
        return Entry(name, config, settings or {}, None, experiment)
    write_experiment(root / "cache" / name, experiment)
    return Entry(
        name, config, settings or {}, root / "cache" / name, fits_computed=12, seconds={"fit": 0.25}
    )


def published(root, entries, **changes):
    run = Run("trial", {"train.csv": "0123"}, {"ingest": 0.5, "fit": 2.0}, 24, None)
    assemble(root / "results", entries, replace(run, **changes))
    return root / "results"


def published_alone(root, experiment):
    return published(root, [made_entry(root, "main", experiment)])

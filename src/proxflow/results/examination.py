"""The passes that look at a chosen model. A run and an estimator make the same ones."""

from collections.abc import Callable

from proxflow.arrays import Ints
from proxflow.effects import Fitted, measure_effects
from proxflow.metrics import ScoreSource, diagnose, measure
from proxflow.model import Model, annotated
from proxflow.results.experiment import Findings
from proxflow.selection import FittedPath, Outcome, Problem, validation_scores
from proxflow.selection.inference import infer


def examine(
    fitted: Fitted,
    problem: Problem,
    path: FittedPath,
    outcome: Outcome,
    feature_names: Callable[[Ints], list[str]],
    test: ScoreSource | None = None,
) -> Findings:
    task, executor = outcome.task, problem.executor
    is_validated = len(problem.design.folds.validated) > 0
    out_of_fold = validation_scores(problem, path, outcome)
    return Findings(
        outcome=outcome,
        penalty=problem.model.penalty,
        table=fitted.table,
        design=fitted.design,
        scaling=fitted.scaling,
        feature_names=feature_names,
        diagnostics=diagnose(task, test or out_of_fold, executor),
        diagnosed_on="test" if test else "validation" if is_validated else "training",
        effects=measure_effects(fitted, executor),
        inference=infer(problem, outcome.final),
        test={k: v.item() for k, v in measure(task, test, executor).items()} if test else {},
        test_rows=sum(piece.rows for piece in test.pieces) if test else None,
    )


def finished_model(
    fitted: Fitted,
    problem: Problem,
    path: FittedPath,
    outcome: Outcome,
    feature_names: Callable[[Ints], list[str]],
) -> Model:
    """With what its reasons and intervals need."""
    is_validated = len(problem.design.folds.validated) > 0
    errors = validation_scores(problem, path, outcome) if is_validated else None
    weights, executor = outcome.final.weights, problem.executor
    means = fitted.scaling.mean[:, problem.design.folds.full]
    return annotated(fitted.model, weights, means, feature_names, errors, executor)

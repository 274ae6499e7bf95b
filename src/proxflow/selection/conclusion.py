"""From a fitted path to its scores, a chosen lambda and a polished final model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from proxflow.arrays import Array, Floats, Ints, Mask
from proxflow.config import CvConfig
from proxflow.errors import ConfigError
from proxflow.metrics import ScoreSource, higher_is_better
from proxflow.selection.accuracy import chosen_accuracy
from proxflow.selection.cache import Step
from proxflow.selection.choice import choose
from proxflow.selection.nested import score_outer_folds
from proxflow.selection.outcome import FinalFit, Outcome, PathScores
from proxflow.selection.path import FittedPath
from proxflow.selection.scorer import score_source
from proxflow.selection.stability import fit_half_samples, frequencies
from proxflow.selection.troubles import notices, solver_warnings
from proxflow.selection.validation import Scores, score
from proxflow.solvers import Fit, Problem, Subproblem, solve

_PATH_ENTRIES = 1_000_000


def conclude(problem: Problem, path: FittedPath, cv: CvConfig) -> Outcome:
    before, steps, folds = problem.sweep.passes, path.steps, problem.design.folds
    scores = score(problem, steps, tuned_for=cv.metric) if folds.full else Scores({}, {})
    allowed, chosen = _allowed(problem, steps), 0
    if scores.curves:
        chosen = choose(scores.curves[cv.metric], higher_is_better(cv.metric), cv.rule, allowed)

    # The polished model takes the rough one's place, so that every file shows the same model.
    table = [list(step.fits) for step in steps]
    rough = table[chosen][folds.full]
    final = table[chosen][folds.full] = _polished(problem, steps[chosen].strength, rough)
    weights = np.zeros((problem.design.features, problem.outputs))
    weights[final.coordinates - 1] = _weights(problem, final)
    intercept, full = _intercept(problem, final), [fits[folds.full] for fits in table]

    outer_folds = score_outer_folds(problem, path, cv)
    halves = fit_half_samples(problem, steps[chosen].strength, final)
    every_fit = [*(fit for fits in table for fit in fits), *halves]

    def column(name: str) -> Array:
        return np.array([[getattr(fit, name) for fit in fits[: folds.full + 1]] for fits in table])

    path_scores = PathScores(
        lambdas=np.array([step.strength for step in steps]),
        objective=column("objective"),
        nonzeros=column("nonzeros"),
        converged=column("converged"),
        gap=column("gap"),
        optimality=column("optimality"),
        train_loss=column("train_loss"),
        metrics=scores.by_fold,
        curves=scores.curves,
    )
    return Outcome(
        task=scores.task_at(problem.task, chosen),
        lambda_max=path.lambda_max,
        scores=path_scores,
        chosen=chosen,
        final=FinalFit(
            weights, intercept, final.objective, final.gap, final.converged, rough.history
        ),
        path_weights=_path_weights(problem, full, final),
        path_intercepts=np.array([_intercept(problem, fit) for fit in full]),
        passes=path.passes + round(problem.sweep.passes - before),
        warnings=solver_warnings(problem, every_fit, final),
        notices=notices(problem, path, path_scores, chosen, cv),
        aliased=problem.training.aliased,
        outer_folds=outer_folds,
        stability=frequencies(halves, problem.design.features) if halves else None,
    )


def validation_scores(problem: Problem, path: FittedPath, outcome: Outcome) -> ScoreSource:
    """Out-of-fold margins at the chosen lambda."""
    return score_source(problem, [path.steps[outcome.chosen]], problem.design.folds.validated)


def _polished(problem: Problem, strength: float, rough: Fit) -> Fit:
    """In float64, from the rows themselves."""
    if rough.unbounded or not problem.family.is_smooth:
        return rough
    relaxed = problem.model.relax
    strength = 0.0 if relaxed else strength
    accuracy = chosen_accuracy(problem, strength, len(rough.coordinates))
    posed = Subproblem(strength, accuracy, rough.restarted(), rough if relaxed else None, relaxed)
    (final,) = solve(problem, [posed], from_rows=True)
    if final.nonzeros > (problem.model.max_features or np.inf):
        # Polishing may let in a feature on the very edge of entering, which the limit forbids.
        on_support = replace(posed, confined=rough, frees_support=True)
        (final,) = solve(problem, [on_support], from_rows=True)
    return final


def _allowed(problem: Problem, steps: Sequence[Step]) -> Mask:
    sizes = np.array([step.fits[problem.design.folds.full].nonzeros for step in steps])
    most = problem.model.max_features or np.inf
    if sizes.min() > most:
        raise ConfigError(
            "model.max_features",
            f"the smallest model on the path has {sizes.min()} non-zeros. Add larger lambdas, or "
            "use a penalty that selects, such as lasso.",
        )
    return np.asarray(sizes <= most)


def _weights(problem: Problem, fit: Fit) -> Floats:
    return np.asarray(fit.theta * problem.scaling.multiplier[fit.coordinates - 1, fit.fold, None])


def _intercept(problem: Problem, fit: Fit) -> Floats:
    dense = fit.coordinates[fit.coordinates <= problem.design.dense] - 1
    intercept = (
        fit.intercept - problem.training.origin[dense] @ _weights(problem, fit)[: len(dense)]
    )
    # Classes' intercepts are only defined up to a common shift.
    return np.asarray(intercept - intercept.mean() if problem.outputs > 1 else intercept)


def _path_weights(problem: Problem, fits: Sequence[Fit], final: Fit) -> csr_array:
    outputs, shown = problem.outputs, _shown(problem, fits, final)
    columns, values = [], []
    for fit in fits:
        weights = _weights(problem, fit) * shown[fit.coordinates, None]
        place, output = np.nonzero(weights)
        columns.append((fit.coordinates[place].astype(np.int64) - 1) * outputs + output)
        values.append(weights[place, output])
    starts: Ints = np.cumsum([0, *map(len, values)])
    shape = len(fits), problem.design.features * outputs
    return csr_array((np.concatenate(values), np.concatenate(columns), starts), shape=shape)


def _shown(problem: Problem, fits: Sequence[Fit], final: Fit) -> Mask:
    """All coordinates, or where the path would be huge, the final model's strongest."""
    shown = np.ones(len(problem.coordinates), np.bool_)
    if sum(fit.nonzeros for fit in fits) > _PATH_ENTRIES:
        deviation = np.sqrt(problem.scaling.variance[final.coordinates - 1, final.fold])
        strength = np.abs(_weights(problem, final)).max(axis=1) * deviation
        most = max(_PATH_ENTRIES // (4 * len(fits) * problem.outputs), 1)
        shown[:] = False
        shown[final.coordinates[np.argsort(-strength)[:most]]] = True
    return shown

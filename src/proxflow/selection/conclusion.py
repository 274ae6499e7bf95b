"""From a fitted path to its scores, a chosen lambda and a polished final model."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import csr_array

from proxflow.arrays import Array, Floats, Ints, Mask
from proxflow.config import CvConfig
from proxflow.errors import ConfigError
from proxflow.metrics import ScoreSource, higher_is_better
from proxflow.selection.choice import choose, summarize
from proxflow.selection.descent import Goal
from proxflow.selection.fits import Fit, Step
from proxflow.selection.outcome import FinalFit, Outcome, PathScores
from proxflow.selection.path import FittedPath
from proxflow.selection.problem import Problem
from proxflow.selection.solving import path_tolerance, polish
from proxflow.selection.validation import score_source, validate

_PATH_ENTRIES = 1_000_000


def conclude(problem: Problem, path: FittedPath, cv: CvConfig) -> Outcome:
    before, steps = problem.sweep.passes, path.steps
    metrics = validate(problem, steps) if problem.design.folds.fits > 1 else {}
    curves = {name: summarize(by_fold) for name, by_fold in metrics.items()}
    allowed = _allowed(problem, steps)
    chosen = (
        choose(curves[cv.metric], higher_is_better(cv.metric), cv.rule, allowed) if curves else 0
    )

    rough, relaxed = steps[chosen].fits[-1], problem.model.relax
    penalty = 0.0 if relaxed else steps[chosen].penalty
    goal = Goal(penalty, path_tolerance(problem), rough, rough if relaxed else None, relaxed)
    final = polish(problem, goal)
    if final.nonzeros > (problem.model.max_features or np.inf):
        # Polishing may let in a feature on the very edge of entering, which the limit forbids.
        final = polish(problem, Goal(penalty, goal.tolerance, rough, rough, True))
    weights = np.zeros((problem.design.features, problem.outputs))
    weights[final.rows - 1] = _weights(problem, final)

    def table(name: str) -> Array:
        return np.array([[getattr(fit, name) for fit in step.fits] for step in steps])

    scores = PathScores(
        lambdas=np.array([step.penalty for step in steps]),
        objective=table("objective"),
        nonzeros=table("nonzeros"),
        converged=table("converged"),
        optimality=table("optimality"),
        train_loss=table("train_loss"),
        metrics=metrics,
    )
    full = [step.fits[-1] for step in steps]
    return Outcome(
        task=problem.task,
        lambda_max=path.lambda_max,
        scores=scores,
        chosen=chosen,
        final=FinalFit(
            weights, _intercept(problem, final), final.objective, final.converged, rough.history
        ),
        path_weights=_path_weights(problem, full, final),
        path_intercepts=np.array([_intercept(problem, fit) for fit in full]),
        cv={name: float(curve.mean[chosen]) for name, curve in curves.items()},
        cv_error={name: float(curve.error[chosen]) for name, curve in curves.items()},
        passes=path.passes + round(problem.sweep.passes - before),
        warnings=_warnings(problem, steps, final),
    )


def validation_scores(problem: Problem, path: FittedPath, outcome: Outcome) -> ScoreSource:
    """Out-of-fold margins at the chosen lambda."""
    return score_source(problem, [path.steps[outcome.chosen]])


def _allowed(problem: Problem, steps: Sequence[Step]) -> Mask:
    sizes = np.array([step.fits[-1].nonzeros for step in steps])
    most = problem.model.max_features or np.inf
    if sizes.min() > most:
        raise ConfigError(
            "model.max_features",
            f"the smallest model on the path has {sizes.min()} non-zeros. Add larger lambdas, or "
            "use a penalty that selects, such as lasso.",
        )
    return np.asarray(sizes <= most)


def _weights(problem: Problem, fit: Fit) -> Floats:
    return np.asarray(fit.theta * problem.scaling.multiplier[fit.rows - 1, -1:])


def _intercept(problem: Problem, fit: Fit) -> Floats:
    if not problem.model.intercept:
        return np.zeros(problem.outputs)
    intercept = fit.intercept - problem.scaling.mean[fit.rows - 1, -1] @ _weights(problem, fit)
    # Classes' intercepts are only defined up to a common shift.
    return np.asarray(intercept - intercept.mean() if problem.outputs > 1 else intercept)


def _path_weights(problem: Problem, fits: Sequence[Fit], final: Fit) -> csr_array:
    outputs, shown = problem.outputs, _shown_rows(problem, fits, final)
    columns, values = [], []
    for fit in fits:
        weights = _weights(problem, fit) * shown[fit.rows, None]
        row, output = np.nonzero(weights)
        columns.append((fit.rows[row].astype(np.int64) - 1) * outputs + output)
        values.append(weights[row, output])
    starts: Ints = np.cumsum([0, *map(len, values)])
    shape = len(fits), problem.design.features * outputs
    return csr_array((np.concatenate(values), np.concatenate(columns), starts), shape=shape)


def _shown_rows(problem: Problem, fits: Sequence[Fit], final: Fit) -> Mask:
    """All, or where the path would be huge, those that move the final model's margins most."""
    shown = np.ones(len(problem.all_rows), np.bool_)
    if sum(fit.nonzeros for fit in fits) > _PATH_ENTRIES:
        deviation = np.sqrt(problem.scaling.variance[final.rows - 1, -1])
        strength = np.abs(_weights(problem, final)).max(axis=1) * deviation
        most = max(_PATH_ENTRIES // (4 * len(fits) * problem.outputs), 1)
        shown[:] = False
        shown[final.rows[np.argsort(-strength)[:most]]] = True
    return shown


def _warnings(problem: Problem, steps: Sequence[Step], final: Fit) -> tuple[str, ...]:
    fits = [fit for step in steps for fit in step.fits]
    cause = "separate the classes" if problem.task.classes else "single out rows of zero counts"
    faults: dict[str, Callable[[Fit], bool]] = {
        f"no optimum exists, since unpenalized features {cause}, wholly or in part, and their "
        "coefficients grow without end. A penalty on them gives one.": lambda fit: fit.unbounded,
        f"the solver did not converge within solver.max_passes ({problem.solver.max_passes}). "
        "Raise it.": lambda fit: not (fit.converged or fit.unbounded),
    }
    warnings = []
    for fault, afflicts in faults.items():
        count = sum(map(afflicts, fits))
        where = [f"{count} of {len(fits)} fits"] * (count > 0) + ["the chosen model"] * afflicts(
            final
        )
        if where:
            warnings.append(f"For {' and '.join(where)}, {fault}")
    return tuple(warnings)

"""What must be said aloud about a finished path."""

from collections.abc import Callable, Sequence

import numpy as np

from proxflow.config import CvConfig
from proxflow.selection.outcome import PathScores
from proxflow.selection.path import FittedPath
from proxflow.solvers import Fit, Problem

_OUTLYING_FOLD = 100
"""Times the median fold's loss."""


def solver_warnings(problem: Problem, fits: Sequence[Fit], final: Fit) -> tuple[str, ...]:
    """One for each reason why a fit has not converged."""
    cause = "separate the classes" if problem.task.classes else "single out rows whose target is 0"
    limit = problem.solver.max_passes

    def is_short(fit: Fit, out_of_passes: bool) -> bool:
        return not (fit.converged or fit.unbounded) and (fit.steps >= limit) == out_of_passes

    reasons: dict[str, Callable[[Fit], bool]] = {
        f"no optimum exists, since unpenalized features {cause}, wholly or in part, and their "
        "coefficients grow without end. A penalty on them gives one.": lambda fit: fit.unbounded,
        f"the solver did not converge within solver.max_passes ({limit}). Raise it.": lambda fit: (
            is_short(fit, True)
        ),
        "rounding kept the solver from proving that it had converged. Look for extreme cells and "
        "near copies of columns.": lambda fit: is_short(fit, False),
    }
    warnings = []
    for reason, applies in reasons.items():
        if count := sum(map(applies, fits)):
            chosen = " (the chosen model is one)" if applies(final) else ""
            warnings.append(f"For {count} of {len(fits)} fits{chosen}, {reason}")
    return tuple(warnings)


def notices(
    problem: Problem, path: FittedPath, scores: PathScores, chosen: int, cv: CvConfig
) -> tuple[str, ...]:
    """Results that are right, but are more likely a mistake in the data or the settings."""
    found = _empty_model(problem, path, scores, chosen), _outlying_fold(problem, scores, chosen)
    return tuple(filter(None, (*found, _no_standard_error(scores, cv))))


def _no_standard_error(scores: PathScores, cv: CvConfig) -> str | None:
    if cv.rule != "1se" or scores.full != 1 or len(scores.lambdas) == 1:
        return None
    return "One validation split gives no standard error, so the rule 1se chose the best lambda."


def _empty_model(problem: Problem, path: FittedPath, scores: PathScores, chosen: int) -> str | None:
    if scores.nonzeros[chosen, problem.design.folds.full] or not problem.design.features:
        return None
    empty = "The chosen model has no coefficient, so it gives every row the same prediction."
    if not path.lambda_max:
        return f"{empty} No feature varies with the target; one of the two may be constant."
    if scores.lambdas[-1] >= path.lambda_max:
        return f"{empty} Features enter only below lambda {path.lambda_max:.3g}. Give smaller ones."
    return (
        f"{empty} No feature helped on the validation rows. Check the target, and how each column "
        "was read."
    )


def _outlying_fold(problem: Problem, scores: PathScores, chosen: int) -> str | None:
    """Such a fold pulls the choice to a large lambda, so the rest of the path is looked at too."""
    folds = problem.design.folds
    rows = problem.scaling.totals.rows @ folds.validates[:, folds.validated]
    if len(rows) < 3 or rows.min() < 10:
        return None
    floor = problem.training.floor[folds.full]
    losses = np.nan_to_num(scores.metrics["loss"][chosen:] - floor, nan=np.inf, posinf=np.inf)
    typical = np.median(losses, axis=1)
    best = int(np.argmin(typical))
    fold, noise = int(np.argmax(losses[best])), 1e-6 * problem.training.null_excess[folds.full]
    if not (typical[best] > 0 and losses[best, fold] > _OUTLYING_FOLD * max(typical[best], noise)):
        return None
    return (
        f"The validation loss of fold {fold} is {losses[best, fold] / typical[best]:,.0f} times "
        "that of the others, so it alone chooses lambda. The likely cause is an extreme value in "
        "one of its rows, such as a code for missing; data.missing names those."
    )

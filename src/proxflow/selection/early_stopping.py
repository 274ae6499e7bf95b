"""Whether the rest of an automatic path could still hold a better model.

A flat validation curve is no reason to stop: where columns are nearly collinear, the signal can
lie decades lower. What counts is how much training loss the rest of the path can still remove.
"""

from collections.abc import Sequence

import numpy as np

from proxflow.arrays import Floats
from proxflow.config import CvConfig
from proxflow.metrics import higher_is_better
from proxflow.selection.cache import Step
from proxflow.selection.choice import Curve, summarize
from proxflow.selection.path_solver import PathSolver
from proxflow.selection.validation import score
from proxflow.solvers import Problem

_STEPS_PAST_BEST = 3
_RISE, _STEEP_RISE = 1e-3, 0.05
_FLAT_STEPS = 6
_NEGLIGIBLE = 5e-4
"""Of the loss above that of a perfect fit."""
_SLIVER = 0.25
"""Of a standard error."""
_ROWS_PER_COEFFICIENT = 5
"""With fewer, the end of the path is dear to fit, and is sure to overfit."""


def can_stop(
    solver: PathSolver, cv: CvConfig, steps: Sequence[Step], end: float, search: int
) -> bool:
    """`end` is the smallest lambda that the path could go on to.

    Only the fits of one of the design's `searches` have a say.
    """
    problem = solver.problem
    most, (folds, full) = problem.model.max_features, problem.design.folds.searches[search]
    if most is not None and steps[-1].fits[full].nonzeros > 1.5 * most + 2:
        return True
    if not _loss_is_spent(solver, steps, end, search):
        return False
    if cv.metric == "loss":
        return True
    curve = score(problem, steps, [cv.metric], folds, cv.metric).curves[cv.metric]
    return not _still_improving(curve, higher_is_better(cv.metric))


def validation_losses(steps: Sequence[Step], search: int = 0) -> Floats:
    """(lambdas, folds)"""
    return np.array([step.validation_loss for step in steps])[:, search]


def _loss_is_spent(solver: PathSolver, steps: Sequence[Step], end: float, search: int) -> bool:
    problem, last = solver.problem, steps[-1]
    _, full = problem.design.folds.searches[search]
    losses = validation_losses(steps, search) - problem.training.floor[full]
    curve = summarize(losses).mean
    # Where the fit is near perfect, gains are measured against a thousandth of the first loss.
    negligible = _NEGLIGIBLE * max(np.nanmin(curve), 1e-3 * curve[0])
    flat = len(curve) > _FLAT_STEPS and curve[:-_FLAT_STEPS].min() - curve.min() <= negligible
    if flat and _training_excess(problem, last, search) <= negligible:
        return True
    if not _is_narrow(problem):
        return _has_risen(losses, deep=last.strength <= solver.start.least_depth)
    risen = _has_risen(losses, deep=True)
    if not (risen or flat):
        return False
    # A look at the end of the path shows what is left. Fitting noise raises the validation loss
    # by about as much as it lowers the training loss, and fitting signal lowers both.
    final = solver.glimpse(end)
    left = _training_excess(problem, last, search) - _training_excess(problem, final, search)
    rise = np.diff(summarize(validation_losses([last, final], search)).mean)[0]
    return bool(left <= negligible or (risen and rise >= left / 2))


def _is_narrow(problem: Problem) -> bool:
    size = len(problem.coordinates)
    tall = problem.sweep.rows >= _ROWS_PER_COEFFICIENT * size * problem.outputs
    return tall and problem.memory.holds_hessian(size)


def _training_excess(problem: Problem, step: Step, search: int) -> float:
    folds, full = problem.design.folds.searches[search]
    fits = [step.fits[fit] for fit in (*folds, full)]
    return float(np.mean([fit.train_loss - problem.training.floor[fit.fold] for fit in fits]))


def _has_risen(losses: Floats, deep: bool) -> bool:
    """Whether the last lambda is clearly worse than the best, some steps back.

    Until the path is `deep`, columns in small units have yet to enter, and may change
    everything. Then only a steep rise after an equal gain counts.
    """
    curve = summarize(losses).mean
    best = int(np.nanargmin(curve))
    if len(curve) - 1 - best < _STEPS_PAST_BEST:
        return False
    margin = (_RISE if deep else _STEEP_RISE) * curve[best]
    gained = deep or _is_above(losses[0], losses[best], margin)
    return gained and _is_above(losses[-1], losses[best], margin)


def _is_above(high: Floats, low: Floats, margin: float) -> bool:
    """Fold by fold, by `margin` and by two standard errors."""
    rise = summarize((high - low)[None])
    return not rise.mean[0] <= max(2 * np.nan_to_num(rise.error[0]), margin)


def _still_improving(curve: Curve, higher_is_better: bool) -> bool:
    """Whether the last lambdas beat all before them, by more than a sliver of the noise."""
    gain = np.nan_to_num(curve.mean if higher_is_better else -curve.mean, nan=-np.inf)
    recent, earlier = gain[-_STEPS_PAST_BEST:].max(), gain[:-_STEPS_PAST_BEST].max()
    return bool(recent > earlier + _SLIVER * np.nan_to_num(curve.error[-1]))

"""How near to its optimum each kind of fit must be."""

from proxflow.solvers import Accuracy, Problem

_PATH = Accuracy(proven=1e-3, estimated=1e-5)
CHOSEN = Accuracy(proven=1e-5, estimated=1e-8)
_WITH_A_CORNER = 1e-3
_CHEAP, _LAST_DIGITS = 1e-9, 1e-19
"""Estimated, where Newton's steps make them nearly free."""
_NEWTON_FEATURES = 400


def path_accuracy(problem: Problem) -> Accuracy:
    asked = problem.solver.tolerance
    if not problem.family.is_smooth:
        gap = _WITH_A_CORNER if asked == "auto" else asked
        return Accuracy(gap, gap)
    if asked != "auto":
        return Accuracy(max(_PATH.proven, asked), asked)
    cheap = problem.is_small and problem.solver.method == "auto"
    narrow = problem.design.features * problem.outputs < _NEWTON_FEATURES
    return Accuracy(_PATH.proven, _CHEAP) if cheap and narrow else _PATH


def null_accuracy(problem: Problem) -> Accuracy:
    """Of the models without penalized features, whose gradient gives lambda_max."""
    if not problem.family.is_smooth:
        return Accuracy(_WITH_A_CORNER / 10, _WITH_A_CORNER / 10)
    return Accuracy(CHOSEN.proven, _LAST_DIGITS)


def chosen_accuracy(problem: Problem, strength: float, features: int) -> Accuracy:
    """A small or unpenalized model is compared with other tools digit by digit."""
    path = path_accuracy(problem)
    if not problem.family.is_smooth:
        return path
    narrow = features < _NEWTON_FEATURES and problem.outputs == 1
    to_digits = narrow and (problem.is_small or not strength)
    estimated = _LAST_DIGITS if to_digits else CHOSEN.estimated
    return Accuracy(CHOSEN.proven, min(path.estimated, estimated))

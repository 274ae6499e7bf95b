"""Read a validation curve, and choose a lambda by it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from proxflow.arrays import Floats, Mask


@dataclass(frozen=True)
class Curve:
    """A metric along the path, largest lambda first. NaN where too few folds define it."""

    mean: Floats
    error: Floats


def summarize(by_fold: Floats) -> Curve:
    """From (lambdas, folds): the mean over the folds that define it, and its standard error."""
    known = ~np.isnan(by_fold)
    count = known.sum(axis=1)
    with np.errstate(all="ignore"):
        mean = np.where(known, by_fold, 0).sum(axis=1) / count
        squares = np.where(known, by_fold - mean[:, None], 0) ** 2
        error = np.sqrt(squares.sum(axis=1) / (count * (count - 1)))
    return Curve(mean, error)


def mean_scores(folds: Sequence[Mapping[str, float | None]]) -> dict[str, float]:
    """Each metric's mean over the folds that define it."""
    by_name = {name: [fold.get(name) for fold in folds] for fold in folds for name in fold}
    return {
        name: float(summarize(np.array([values], np.float64)).mean[0])
        for name, values in by_name.items()
    }


def choose(
    curve: Curve, higher_is_better: bool, rule: Literal["best", "1se"], allowed: Mask
) -> int:
    """The largest allowed lambda that is best, or within one standard error of the best."""
    cost = np.where(
        allowed & ~np.isnan(curve.mean), -curve.mean if higher_is_better else curve.mean, np.inf
    )
    best = int(np.argmin(cost))
    if not np.isfinite(cost[best]):
        return int(np.argmax(allowed))
    slack = np.nan_to_num(curve.error[best]) if rule == "1se" else 0
    return int(np.argmax(cost <= cost[best] + slack))

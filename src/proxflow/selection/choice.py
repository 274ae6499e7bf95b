"""Read a validation curve: which lambda to choose, and whether the path has gone far enough."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from proxflow.arrays import Floats, Mask

_STEPS_PAST_BEST = 3
_RISE, _STEEP_RISE = 1e-3, 0.05
_FLAT_STEPS = 6
_SLIVER = 0.25
_FLAT = 5e-4


@dataclass(frozen=True)
class Curve:
    """A metric along the path, largest lambda first. NaN where no fold defines it."""

    mean: Floats
    error: Floats


def summarize(by_fold: Floats) -> Curve:
    """From (lambdas, folds): the mean over the folds that define it, and its standard error."""
    known = ~np.isnan(by_fold)
    count = known.sum(axis=1)
    with np.errstate(all="ignore"):
        mean = np.where(known, by_fold, 0).sum(axis=1) / count
        squares = np.where(known, by_fold - mean[:, None], 0) ** 2
        error = np.sqrt(squares.sum(axis=1) / (count * np.maximum(count - 1, 1)))
    return Curve(mean, error)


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
    return best if rule == "best" else int(np.argmax(cost <= cost[best] + curve.error[best]))


def still_improving(curve: Curve, higher_is_better: bool) -> bool:
    """Whether the last lambdas beat all before them, by more than a sliver of the noise."""
    gain = np.nan_to_num(curve.mean if higher_is_better else -curve.mean, nan=-np.inf)
    recent, earlier = gain[-_STEPS_PAST_BEST:].max(), gain[:-_STEPS_PAST_BEST].max()
    return bool(recent > earlier + _SLIVER * np.nan_to_num(curve.error[-1]))


def is_slowing(losses: Floats) -> bool:
    """Whether the last step gained under half of what the best one did."""
    gains = -np.diff(summarize(losses).mean)
    return len(gains) > 0 and bool(gains[-1] < gains.max() / 2)


def has_turned(losses: Floats, floor: float, awake: bool) -> bool:
    """Whether the validation loss (lambdas, folds) has clearly risen or gone flat.

    Until the path is `awake`, columns in small units have yet to enter, and may change all. Then
    only a steep rise from a clear gain counts.
    """
    curve = summarize(losses - floor).mean
    best = int(np.nanargmin(curve))
    if len(curve) - 1 - best >= _STEPS_PAST_BEST:
        margin = (_RISE if awake else _STEEP_RISE) * curve[best]
        gained = awake or _is_above(losses[0], losses[best], margin)
        if gained and _is_above(losses[-1], losses[best], margin):
            return True
    if len(curve) <= _FLAT_STEPS or not awake:
        return False
    gain = curve[:-_FLAT_STEPS].min() - curve[best]
    return bool(gain <= _FLAT * max(curve[best], 1e-3 * curve[0]))


def _is_above(high: Floats, low: Floats, margin: float) -> bool:
    """Fold by fold, by `margin` and by two standard errors."""
    rise = summarize((high - low)[None])
    return not rise.mean[0] <= max(2 * np.nan_to_num(rise.error[0]), margin)

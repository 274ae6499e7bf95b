"""ROC, precision-recall and calibration curves, from one model's counts of ranked scores."""

from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats

CURVE_POINTS = 200
CALIBRATION_BINS = 12


@dataclass(frozen=True)
class Curve:
    x: list[float]
    y: list[float]


@dataclass(frozen=True)
class Calibration:
    """Bins of predicted probability, each with the share of its rows that were positive."""

    predicted: list[float]
    observed: list[float]
    weight: list[float]


def roc_curve(counts: Floats) -> Curve:
    """False against true positive rate. `counts` is (bins, 2) and has both classes."""
    negatives, positives = _from_the_top(counts)
    return _thinned(np.r_[0, negatives / negatives[-1]], np.r_[0, positives / positives[-1]])


def precision_recall_curve(counts: Floats) -> Curve:
    """Recall against precision. Each precision holds from the recall before it."""
    negatives, positives = _from_the_top(counts)
    precision = positives / (positives + negatives)
    return _thinned(np.r_[0, positives / positives[-1]], np.r_[precision[0], precision])


def calibration(probabilities: Floats, counts: Floats) -> Calibration:
    """Pool fine bins (bins,), (bins, 2) into a few.

    Bins of equal width would lump a rare class's rows together, and bins of equal weight would
    lump its high probabilities together. These are halfway between the two.
    """
    order = np.argsort(probabilities)
    order = order[counts[order].any(axis=1)]
    probabilities, weight = probabilities[order], counts[order].sum(axis=1)
    lower = (weight.cumsum() - weight)[np.searchsorted(probabilities, probabilities)]
    position = (probabilities + lower / weight.sum()) / 2
    _, bins = np.unique((position * CALIBRATION_BINS).astype(np.intp), return_inverse=True)
    total = np.bincount(bins, weight)
    return Calibration(
        predicted=(np.bincount(bins, weight * probabilities) / total).tolist(),
        observed=(np.bincount(bins, counts[order, 1]) / total).tolist(),
        weight=total.tolist(),
    )


def bin_centres(edges: Floats) -> Floats:
    """(edges,) -> (2 * edges,): the value on each edge, and midway between neighbours."""
    between = (np.r_[edges[0], edges[:-1]] + edges) / 2
    return np.stack([between, edges], axis=1).ravel()


def _from_the_top(counts: Floats) -> Floats:
    return counts[counts.any(axis=1)][::-1].cumsum(axis=0).T


def _thinned(x: Floats, y: Floats) -> Curve:
    """Keep the points on either side of evenly spaced marks along the curve, and so its corners."""
    if len(x) > CURVE_POINTS:
        length = np.r_[0, np.hypot(np.diff(x), np.diff(y)).cumsum()]
        after = np.searchsorted(length, np.linspace(0, length[-1], CURVE_POINTS // 2))
        kept = np.unique(np.r_[after - 1, after].clip(0, len(x) - 1))
        x, y = x[kept], y[kept]
    return Curve(x.tolist(), y.tolist())

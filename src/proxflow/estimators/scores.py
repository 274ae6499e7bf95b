"""`score` on Dask data. scikit-learn's metrics would gather every target and prediction."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from proxflow.arrays import Array, Floats
from proxflow.errors import ProxflowError

Terms = Callable[[Array, Array, Floats], list[Any]]
"""(targets, predictions, weights that sum to 1) -> a few means."""


def lazy_accuracy(estimator: Any, X: Any, y: Any, weight: Any) -> float:
    shares, (hits,) = _by_partition(_hits, estimator, X, y, weight)
    return float(shares @ hits)


def lazy_r2(estimator: Any, X: Any, y: Any, weight: Any) -> float:
    shares, (errors, means, variances) = _by_partition(_moments, estimator, X, y, weight)
    error, variance = shares @ errors, shares @ (variances + (means - shares @ means) ** 2)
    return float(1 - error / variance if variance else error == 0)


def _hits(y: Array, predicted: Array, weight: Floats) -> list[Any]:
    return [weight @ (y == predicted)]


def _moments(y: Array, predicted: Array, weight: Floats) -> list[Any]:
    return [weight @ (y - predicted) ** 2, mean := weight @ y, weight @ (y - mean) ** 2]


def _by_partition(terms: Terms, estimator: Any, X: Any, y: Any, weight: Any) -> tuple[Array, Array]:
    """Each partition's share of the weight, and (terms, partitions)."""
    from proxflow.cluster.collections import summaries

    check_is_fitted(estimator)
    beside = {"y": y} | ({} if weight is None else {"weight": weight})
    found = list(filter(None, summaries(partial(_summary, terms, estimator), X, beside)))
    if not found:
        raise ProxflowError("There is no row with weight to score.")
    table = np.array(found).T
    return table[0] / table[0].sum(), table[1:]


def _summary(terms: Terms, estimator: Any, X: Any, y: Any, weight: Any = None) -> list[float]:
    weight = np.ones(len(y)) if weight is None else np.asarray(weight, np.float64)
    check_consistent_length(X, y, weight)
    if not (total := weight.sum()):
        return []
    return [total, *terms(np.asarray(y), estimator.predict(X), weight / total)]

"""The Python front: scikit-learn estimators and `minimize`, on the workflow's own stages."""

from proxflow.estimators.minimization import Minimum, minimize
from proxflow.estimators.models import (
    ProxClassifier,
    ProxClassifierCV,
    ProxRegressor,
    ProxRegressorCV,
)

__all__ = [
    "Minimum",
    "ProxClassifier",
    "ProxClassifierCV",
    "ProxRegressor",
    "ProxRegressorCV",
    "minimize",
]

"""Lets scikit-learn's `SelectFromModel` see that a fitted lasso has chosen its own features.

By default it keeps the coefficients above their mean, unless the estimator's `penalty` equals
"l1". Then it keeps the non-zeros. No tag or method offers another way to say so.
"""

from typing import Any

from proxflow.config.effects import DEFAULTS, LASSOS


class _AlsoL1(str):
    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return str(self) == other or other == "l1"


class PenaltyParameter:
    """An attribute that holds what it was given. After `fit`, a lasso also equals "l1"."""

    def __set__(self, estimator: Any, penalty: str | None) -> None:
        vars(estimator)["penalty"] = penalty

    def __get__(self, estimator: Any, owner: type | None = None) -> str | None:
        if estimator is None:
            return DEFAULTS.model.penalty
        penalty: str | None = vars(estimator)["penalty"]
        selects = "model_" in vars(estimator) and penalty in LASSOS
        return _AlsoL1(penalty) if selects else penalty

"""A classifier and a regressor, each for one lambda or cross-validated."""

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from proxflow.arrays import Array
from proxflow.config import Config
from proxflow.config.effects import DEFAULTS, LOSSES, REGRESSION_LOSSES, with_settings
from proxflow.data.executor import Executor
from proxflow.errors import ConfigError
from proxflow.estimators.base import ProxEstimator
from proxflow.estimators.coefficients import arrange
from proxflow.estimators.reporting import Plot
from proxflow.estimators.samples import Samples, class_names, is_lazy
from proxflow.estimators.scores import lazy_accuracy, lazy_r2
from proxflow.estimators.stages import Prepared
from proxflow.families import Family, automatic_loss, family_named
from proxflow.model import Model
from proxflow.selection import Outcome

_DIVIDING_KEYS = {
    "data.fold", "data.time", "data.fraction", "cv.repeats", "cv.outer", "cv.stability",
}  # fmt: skip


@dataclass(kw_only=True, eq=False, repr=False)
class _OneLambda(ProxEstimator):
    _lambda_parameter = "alpha"

    alpha: float | str = "auto"

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, exposure: Any = None
    ) -> Self:
        """After `y`, each argument has a value for every row, or names a column of `X`."""
        return self._fit(X, y, sample_weight=sample_weight, offset=offset, exposure=exposure)

    def _overrides(self, samples: Samples) -> dict[str, Any]:
        is_number = isinstance(self.alpha, float | Integral | np.floating)
        if not (0 <= float(self.alpha) < np.inf if is_number else self._is_automatic):
            raise ConfigError("alpha", f"expected auto or a number from 0 up, not {self.alpha!r}.")
        # A config needs folds for `auto`, so any one lambda stands in for it until it is checked.
        stand_in = {"model.lambdas": 1} if self._is_automatic else {}
        return super()._overrides(samples) | {"cv.folds": 0} | stand_in

    def _completed(self, config: Config) -> Config:
        return with_settings(config, {"model.lambdas": "auto"}) if self._is_automatic else config

    @property
    def _is_automatic(self) -> bool:
        return isinstance(self.alpha, str) and self.alpha == "auto"


@dataclass(kw_only=True, eq=False, repr=False)
class _CrossValidated(ProxEstimator):
    _lambda_parameter = "alphas"

    alphas: Any = DEFAULTS.model.lambdas
    cv: Any = DEFAULTS.cv.folds
    metric: str = DEFAULTS.cv.metric
    rule: str = DEFAULTS.cv.rule
    random_state: int | np.random.RandomState | np.random.Generator | None = DEFAULTS.cv.seed

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> Self:
        """After `y`, each argument has a value for every row, or names a column of `X`."""
        beside = {"sample_weight": sample_weight, "offset": offset, "exposure": exposure}
        return self._fit(X, y, self._splitter, groups=groups, **beside)

    def plot_path(self) -> Plot:
        """The validation scores and the coefficients against lambda, for a notebook to show."""
        check_is_fitted(self)
        return self._described.plot_path()

    @property
    def _splitter(self) -> Any:
        return None if isinstance(self.cv, Integral | None) else self.cv

    def _overrides(self, samples: Samples) -> dict[str, Any]:
        overrides = super()._overrides(samples)
        if not is_lazy(samples.y) and len(samples.y) == 1:
            raise ConfigError("cv", "one sample cannot be divided into folds.")
        if isinstance(self.alphas, Integral):
            overrides["model.lambdas"] = {"count": self.alphas}
        if isinstance(self.random_state, np.random.RandomState | np.random.Generator):
            overrides["cv.seed"] = int.from_bytes(self.random_state.bytes(4))
        if self._splitter is not None:
            overrides["cv.folds"] = None
            for key in _DIVIDING_KEYS & set(self.settings or ()):
                raise ConfigError("cv", f"with {key}, it must be a number of folds.")
        return overrides

    def _describe(self, prepared: Prepared, outcome: Outcome, executor: Executor) -> None:
        super()._describe(prepared, outcome, executor)
        self.alphas_, self.best_index_ = outcome.scores.lambdas, outcome.chosen
        self.coef_path_ = arrange(prepared, self.n_features_in_).path(outcome, self.coef_.shape)
        self.intercept_path_ = self._per_output(outcome.path_intercepts, axis=1)
        self.cv_scores_ = dict(outcome.scores.metrics)
        self.cv_results_ = _results(outcome)
        self.nested_scores_ = outcome.nested
        self.stability_ = None
        if outcome.stability is not None:
            places = arrange(prepared, self.n_features_in_).places
            shown = places < self.coef_.shape[-1]
            self.stability_ = np.zeros(self.coef_.shape[-1])
            self.stability_[places[shown]] = outcome.stability[shown]


@dataclass(kw_only=True, eq=False, repr=False)
class _Classifier(ClassifierMixin, ProxEstimator):  # type: ignore[misc]
    class_weight: Any = None

    @property
    def threshold_(self) -> float:
        """With two classes, the probability above which a row is called `classes_[1]`."""
        return self.model_.task.threshold

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """The label of each row."""
        check_is_fitted(self)
        return self._apply(partial(_labels, self.classes_), self.classes_, X, offset=offset)

    def decision_function(self, X: Any, *, offset: Any = None) -> Any:
        """(rows,) margins in favour of `classes_[1]`, or (rows, classes) with more than two."""
        check_is_fitted(self)
        like = np.empty((0, len(self.classes_)) if len(self.classes_) > 2 else 0)
        return self._apply(Model.decision_function, like, X, offset=offset)

    @available_if(lambda self: _gives_probabilities(self.loss))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """(rows, classes). The hinge losses give no probabilities."""
        check_is_fitted(self)
        return self._apply(Model.predict_proba, np.empty((0, len(self.classes_))), X, offset=offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy."""
        if not is_lazy(X):
            return float(super().score(X, y, sample_weight))
        return lazy_accuracy(self, X, y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = not _is_binary(self.loss)
        return tags

    def _overrides(self, samples: Samples) -> dict[str, Any]:
        assert samples.classes is not None
        if self.loss in REGRESSION_LOSSES:
            raise ConfigError("loss", f"{self.loss} has no classes. Use a regressor.")
        overrides, count = super()._overrides(samples), len(samples.classes)
        if count > 2 and _is_binary(self.loss):
            raise ConfigError(
                "loss",
                f"y has {count} classes. Only binary classification is supported. Use multinomial.",
            )
        if count > 2 and self.loss == "auto":
            overrides["model.loss"] = automatic_loss(count)
        if isinstance(self.class_weight, dict):
            names = dict(zip(samples.classes.tolist(), class_names(samples.classes), strict=True))
            for label in self.class_weight.keys() - names.keys():
                raise ConfigError("class_weight", f"{label!r} is not one of the classes of y.")
            overrides["model.class_weight"] = {names[k]: w for k, w in self.class_weight.items()}
        return overrides


@dataclass(kw_only=True, eq=False, repr=False)
class _Regressor(RegressorMixin, ProxEstimator):  # type: ignore[misc]
    loss: str = "squared"

    def predict(self, X: Any, *, offset: Any = None, exposure: Any = None) -> Any:
        """The expected value of each row."""
        return self._apply(Model.predict, np.empty(0), X, offset=offset, exposure=exposure)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R^2."""
        if not is_lazy(X):
            return float(super().score(X, y, sample_weight))
        return lazy_r2(self, X, y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        family = _family(self.loss)
        tags.target_tags.positive_only = family is not None and family.link.multiplies
        return tags

    def _overrides(self, samples: Samples) -> dict[str, Any]:
        if self.loss not in REGRESSION_LOSSES:
            raise ConfigError(
                "loss", f"expected one of {', '.join(REGRESSION_LOSSES)}, not {self.loss!r}."
            )
        return super()._overrides(samples)


@dataclass(kw_only=True, eq=False, repr=False)
class ProxClassifier(_Classifier, _OneLambda):
    """A penalized linear classifier that minimizes mean loss + alpha penalty.

    alpha: a number, or "auto" for a fixed share of the largest useful one, `alpha_max_`.
    loss: auto, logistic, multinomial, hinge or squared_hinge.
    penalty: lasso, ridge, elastic_net (mixed by `l1_ratio`), group_lasso or None.
    class_weight: None, "balanced" or {label: weight}.
    settings: any other config key, as in {"features.ngrams": 2}.
    temp_folder: where Dask data is stored during `fit`.

    X is a NumPy, SciPy or Dask array, or a pandas or Dask frame, which may hold categories and
    text. Numeric columns are standardized for the penalty; `coef_` is in their own units.
    """


@dataclass(kw_only=True, eq=False, repr=False)
class ProxRegressor(_Regressor, _OneLambda):
    """A penalized linear regression that minimizes mean loss + alpha penalty.

    loss: squared or poisson. The other parameters, and X, are as in `ProxClassifier`.
    """


@dataclass(kw_only=True, eq=False, repr=False)
class ProxClassifierCV(_Classifier, _CrossValidated):
    """`ProxClassifier`, with `alpha_` chosen by cross-validation along a path.

    alphas: "auto" follows the validation curve past its best point; or a count, or a list.
    cv: a number of stratified folds, shuffled by `random_state`; or a scikit-learn splitter.
    metric, rule: the best value of the metric wins, or with "1se" the simplest model near it.
    """


@dataclass(kw_only=True, eq=False, repr=False)
class ProxRegressorCV(_Regressor, _CrossValidated):
    """`ProxRegressor`, with `alpha_` chosen by cross-validation as in `ProxClassifierCV`."""

    def predict_interval(
        self, X: Any, level: float = 0.9, *, offset: Any = None, exposure: Any = None
    ) -> Any:
        """(rows, 2): low and high, between which the share `level` of new targets falls."""
        method = partial(Model.predict_interval, level=level)
        return self._apply(method, np.empty((0, 2)), X, offset=offset, exposure=exposure)


def _family(loss: object) -> Family | None:
    """None for `auto`, and for a mistake, which `fit` reports."""
    return family_named(loss) if isinstance(loss, str) and loss in LOSSES else None


def _gives_probabilities(loss: object) -> bool:
    return (family := _family(loss)) is None or family.gives_probabilities


def _is_binary(loss: object) -> bool:
    return (family := _family(loss)) is not None and family.kind == "binary"


def _labels(classes: Array, model: Model, X: Any, offset: Any) -> Array:
    """The caller's own labels, whose type a saved model does not keep."""
    scores = model.decision_function(X, offset=offset)
    indices = scores.argmax(axis=1) if scores.ndim == 2 else scores > model.task.cut
    return classes[indices.astype(np.intp)]


def _results(outcome: Outcome) -> dict[str, Array]:
    """Columns of a table with a row for each lambda."""
    scores = outcome.scores
    columns: dict[str, Array] = {
        "alpha": scores.lambdas,
        "nonzeros": scores.nonzeros[:, scores.full],
        "converged": np.asarray(scores.converged.all(axis=1)),
        "gap": scores.gap.max(axis=1),
        "train_loss": scores.train_loss[:, scores.full],
    }
    for name, curve in scores.curves.items():
        columns |= {f"mean_{name}": curve.mean, f"se_{name}": curve.error}
    return columns

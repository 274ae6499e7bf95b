"""What the four estimators share: fitting through the workflow's stages, and the fitted model."""

import logging
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from proxflow.arrays import Array, Floats, Ints
from proxflow.config import Config
from proxflow.config.effects import DEFAULTS
from proxflow.data.executor import Executor
from proxflow.errors import ConfigError
from proxflow.estimators.coefficients import arrange, arranged_names
from proxflow.estimators.parameters import check_settings, make_config, named_as
from proxflow.estimators.reporting import Described
from proxflow.estimators.samples import (
    ROLES,
    Samples,
    check_features,
    check_samples,
    is_lazy,
    total_offset,
)
from proxflow.estimators.selectors import PenaltyParameter
from proxflow.estimators.stages import Prepared, final_model, prepare
from proxflow.estimators.workspace import Folder, open_workspace
from proxflow.families import Family, family_named
from proxflow.ingest.anndata.memory import is_anndata
from proxflow.ingest.frames import is_dicts
from proxflow.ingest.notes import doubts
from proxflow.model import Model
from proxflow.model.model import REASON
from proxflow.model.reasons import check_count
from proxflow.results.examination import examine, finished_model
from proxflow.results.experiment import inference_table
from proxflow.scoring.out_of_fold import as_table
from proxflow.selection import Outcome, conclude, fit_path, pose, resolve_task, validation_scores
from proxflow.selection.out_of_fold import OutOfFold, out_of_fold

_PARAMETERS = {
    "model.loss": "loss",
    "model.penalty": "penalty",
    "model.l1_ratio": "l1_ratio",
    "model.intercept": "fit_intercept",
    "model.class_weight": "class_weight",
    "cv.folds": "cv",
    "cv.metric": "metric",
    "cv.rule": "rule",
    "cv.seed": "random_state",
}
_ARGUMENTS = {"data.target": "y"} | {f"data.{role}": name for name, role in ROLES.items()}


@dataclass(kw_only=True, eq=False, repr=False)
class ProxEstimator(BaseEstimator):  # type: ignore[misc]
    """scikit-learn reads the parameters from the signature that the dataclass writes."""

    _lambda_parameter: ClassVar[str]

    loss: str = DEFAULTS.model.loss
    penalty: PenaltyParameter = PenaltyParameter()  # noqa: RUF009
    l1_ratio: float = DEFAULTS.model.l1_ratio
    fit_intercept: bool = DEFAULTS.model.intercept
    settings: Mapping[str, Any] | None = None
    temp_folder: Folder | None = None

    @property
    def feature_names_(self) -> Array:
        """What each coefficient multiplies: `age`, `city=Paris`, `body:awesome`."""
        if self._names is None:
            return np.array([str(index) for index in range(self.n_features_in_)], object)
        return self._names

    @property
    def aliased_(self) -> Array:
        """The unpenalized features that stay at 0, because others add up to them."""
        named: Ints = self._aliased[self._aliased < self.coef_.shape[-1]]
        return self.feature_names_[named]

    def explain(self, X: Any, count: int = 5, **offsets: Any) -> Any:
        """(rows, count), with the fields `reason` and `contribution`: the largest terms of each
        row's margin, against the average training row. `offsets` are as for `predict`."""
        check_count(count)
        return self._apply(
            partial(Model.explain, count=count), np.empty((0, count), REASON), X, **offsets
        )

    def save(self, folder: Folder) -> None:
        """Write a model folder for `proxflow.load`, `proxflow predict` and `proxflow evaluate`."""
        check_is_fitted(self)
        self.model_.save(folder)

    def write_report(self, path: Folder) -> None:
        """Write the HTML report that `proxflow run` would, as one file."""
        check_is_fitted(self)
        self._described.write_report(path)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, each exactly as it was given."""
        return dict(super().get_params(deep), penalty=vars(self)["penalty"])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _fit(self, X: Any, y: Any, splitter: Any = None, **beside: Any) -> Self:
        if hasattr(self, "model_"):
            del self.model_  # A failed fit must not leave the old model half replaced.
        if hasattr(self, "cv_predictions_"):
            del self.cv_predictions_
        keys = {key: name for key, name in _PARAMETERS.items() if hasattr(self, name)}
        keys["model.lambdas"] = self._lambda_parameter
        settings = check_settings(self.settings, keys | _ARGUMENTS)
        samples = check_samples(self._checked(X, True), y, is_classifier(self), **beside)
        samples = replace(samples, prunes=True)
        with named_as(keys | _ARGUMENTS):
            values = {key: getattr(self, name) for key, name in keys.items()}
            config = make_config({**settings, **values, **self._overrides(samples)})
            if "exposure" in samples.beside:
                _check_exposure(None if is_classifier(self) else family_named(config.model.loss))
            outcome = self._run(samples, self._completed(config), splitter)
        for warning in outcome.warnings:
            warnings.warn(warning, ConvergenceWarning, stacklevel=3)
        for notice in outcome.notices:
            logging.getLogger("proxflow").warning("%s", notice)
        return self

    def _overrides(self, samples: Samples) -> dict[str, Any]:
        """Config values that differ from the parameters as they were given."""
        return {"model.penalty": self.penalty or "none", **samples.named_columns}

    def _completed(self, config: Config) -> Config:
        """With what a config file could not ask for."""
        return config

    def _run(self, samples: Samples, config: Config, splitter: Any) -> Outcome:
        with open_workspace(config.cluster, is_lazy(samples.X), self.temp_folder) as space:
            prepared = prepare(samples, config, space, splitter)
            for line in doubts(prepared.table.notes, "column_roles_"):
                logging.getLogger("proxflow").warning("%s", line)
            design, scaling, executor = prepared.design, prepared.scaling, space.executor
            task = resolve_task(design.labels, config.data, config.model)
            problem = pose(design, scaling, task, config.model, config.solver, executor)
            path = fit_path(problem, config.cv)
            outcome = conclude(problem, path, config.cv)
            self._describe(prepared, outcome, executor)
            model = final_model(prepared, samples, config.data, outcome)
            fitted = prepared.beside(model, outcome.final.weights)
            names = partial(arrange(prepared, self.n_features_in_).names, self._names)
            findings = examine(fitted, problem, path, outcome, names)
            self.inference_ = inference_table(findings)
            model = finished_model(fitted, problem, path, outcome, names)
            if config.cv.predictions:
                scores = validation_scores(problem, path, outcome)
                pieces = out_of_fold(problem, scores, prepared.table, prepared.split)
                self.cv_predictions_ = _as_columns(model, pieces, samples.classes)
        self._described = Described.of(type(self).__name__, config, model, findings)
        if samples.classes is not None:
            self.classes_ = samples.classes
        self._offset_vectors = sorted(samples.vectors.keys() & {"offset", "exposure"})
        self.model_: Model = model
        return outcome

    def _describe(self, prepared: Prepared, outcome: Outcome, executor: Executor) -> None:
        order, final = arrange(prepared, self.n_features_in_), outcome.final
        self._names: Array | None = arranged_names(prepared, order.places, executor)
        self.coef_ = self._per_output(order.coefficients(outcome))
        self.missing_coef_ = self._per_output(order.coefficients(outcome, apart=True))
        self.intercept_ = self._per_output(final.intercept)
        self.column_roles_ = {
            note.name: note.role for note in prepared.table.notes if note.role != "target"
        }
        self.alpha_, self.alpha_max_ = (
            float(outcome.scores.lambdas[outcome.chosen]),
            outcome.lambda_max,
        )
        self.objective_, self.gap_, self.converged_ = final.objective, final.gap, outcome.converged
        self._aliased = order.places[outcome.aliased]
        self.loss_parameters_ = outcome.task.parameters
        self.n_passes_ = outcome.passes

    def _per_output(self, values: Floats, axis: int = 0) -> Any:
        """As in scikit-learn, only classifiers have an axis of outputs."""
        return values if is_classifier(self) else values.take(0, axis)

    def _checked(self, X: Any, fitting: bool) -> Any:
        if not fitting and is_dicts(X):
            return X  # Keys have no order to check. The model looks its columns up by name.
        if is_anndata(X):
            if fitting:
                self.feature_names_in_ = np.array(X.var_names, object)
                self.n_features_in_ = len(X.var_names)
            return X
        X = check_features(X)
        # A Dask frame would count its rows for the check; a row of its types has the same columns.
        columns = X.dtypes.to_frame().T if is_lazy(X) and hasattr(X, "columns") else X
        validate_data(self, columns, reset=fitting, skip_check_array=True)
        return X

    def _apply(self, method: Callable[..., Array], like: Array, X: Any, **beside: Any) -> Any:
        """`method(model, X, offset=...)`; lazily on Dask data, where `like` gives the type."""
        check_is_fitted(self)
        if beside.get("exposure") is not None:
            _check_exposure(self.model_.task.family)
        X, function = self._checked(X, False), partial(_with_offset, method, self.model_)
        given = {name: values for name, values in beside.items() if values is not None}
        if given and self._reads_offsets:
            raise ConfigError(next(iter(given)), "the model reads it from a column of X.")
        for name in (name for name in self._offset_vectors if name not in given):
            raise ConfigError(
                name,
                "fit was given one for each row, so predicting needs it too. For score and "
                "GridSearchCV, make it a column of X and give fit the column's name.",
            )
        if not is_lazy(X):
            return function(X, **given)
        from proxflow.cluster.collections import map_rows

        return map_rows(function, X, given, like)

    @property
    def _reads_offsets(self) -> bool:
        schema, names = self.model_.description.schema, getattr(self, "feature_names_in_", ())
        return schema.offset in names or schema.exposure in names


def _as_columns(
    model: Model, pieces: Iterable[OutOfFold], classes: Array | None
) -> dict[str, Array]:
    labels = model.classes if classes is None else classes
    table = pa.concat_tables(as_table(model, lines, labels) for lines in pieces)
    # A target without a name of its own goes by one that no column of X is likely to have.
    return {"y" if name == "(y)" else name: table[name].to_numpy() for name in table.column_names}


def _check_exposure(family: Family | None) -> None:
    if family is None or not family.link.multiplies:
        raise ConfigError("exposure", "it needs a loss with a log link, such as loss='poisson'.")


def _with_offset(
    method: Callable[..., Array], model: Model, X: Any, offset: Any = None, exposure: Any = None
) -> Array:
    return method(model, X, offset=total_offset(offset, exposure))

"""Which settings matter beside which others, and which cannot be combined."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from proxflow.config.settings import Config, LambdaGrid, LossName, ModelConfig, RegressionLoss
from proxflow.errors import ConfigError

DEFAULTS = Config()
LOSSES, REGRESSION_LOSSES = get_args(LossName), get_args(RegressionLoss)
LASSOS = ("lasso", "group_lasso", "adaptive_lasso")
_LIPSCHITZ_LOSSES = ("auto", "squared", "logistic", "multinomial", "squared_hinge", "huber")


@dataclass(frozen=True)
class Condition:
    """`key` has an effect only where `holds`; `needs` says the same in words."""

    key: str
    needs: str
    holds: Callable[[Config], bool]


def _penalized(config: Config) -> bool:
    return config.model.penalty != "none"


def _of_loss(key: str, loss: str) -> Condition:
    return Condition(f"model.{key}", f"loss: {loss}", lambda c: c.model.loss == loss)


CONDITIONS = (
    _of_loss("power", "tweedie"),
    _of_loss("dispersion", "negative_binomial"),
    _of_loss("delta", "huber"),
    _of_loss("quantile", "quantile"),
    Condition("model.l1_ratio", "penalty: elastic_net", lambda c: c.model.penalty == "elastic_net"),
    Condition("model.groups", "penalty: group_lasso", lambda c: c.model.penalty == "group_lasso"),
    Condition("model.lambdas", "a penalty", _penalized),
    Condition("model.penalty_factors", "a penalty", _penalized),
    Condition("model.max_features", "a penalty", _penalized),
    Condition("model.relax", "a penalty", _penalized),
    Condition("model.errors", "penalty: none", lambda c: not _penalized(c)),
    Condition(
        "model.class_weight",
        "a loss for classes",
        lambda c: c.model.loss not in REGRESSION_LOSSES,
    ),
    Condition("model.threshold", "loss: logistic", lambda c: c.model.loss in ("auto", "logistic")),
    Condition(
        "features.idf", "text_weighting: tfidf", lambda c: c.features.text_weighting == "tfidf"
    ),
    Condition("solver.step", "method: fista, ista or gd", lambda c: c.solver.method != "auto"),
    Condition("cv.rule", "a penalty", _penalized),
    Condition(
        "cv.stability",
        "a penalty that selects, such as lasso",
        lambda c: c.model.penalty not in ("ridge", "none"),
    ),
)


def setting(config: Config, key: str) -> Any:
    section, name = key.split(".")
    return getattr(getattr(config, section), name)


def default(key: str) -> Any:
    return setting(DEFAULTS, key)


def with_settings(config: Config, values: Mapping[str, Any]) -> Config:
    """A copy with these dotted keys set to values that are already valid."""
    changes: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in values.items():
        section, name = key.split(".")
        changes[section][name] = value
    sections = {name: getattr(config, name).model_copy(update=changes[name]) for name in changes}
    return config.model_copy(update=sections)


def without_effect(config: Config) -> list[str]:
    return [condition.key for condition in CONDITIONS if not condition.holds(config)]


def effective(config: Config) -> Config:
    """The one spelling of all the configs that ask for the same work."""
    values = {key: default(key) for key in without_effect(config)}
    if config.features.drop_first == "auto":
        values["features.drop_first"] = not _penalized(config)
    if isinstance(config.model.lambdas, tuple) and _penalized(config):
        values["model.lambdas"] = tuple(sorted(set(config.model.lambdas), reverse=True))
    for role in ("features", "numeric", "categorical", "text", "ignore", "missing"):
        values[f"data.{role}"] = tuple(sorted(set(getattr(config.data, role))))
    return with_settings(config, values)


def refusal(config: Config) -> ConfigError | None:
    """Why these settings cannot be fitted, as far as that is known without the data."""
    model, solver = config.model, config.solver
    if model.loss == "hinge" and (key := _lifts_the_penalty(model)):
        return ConfigError(
            key, "the hinge loss has no unique optimum without a penalty. Keep one, such as ridge."
        )
    if solver.step == "fixed" and model.loss not in _LIPSCHITZ_LOSSES:
        return ConfigError(
            "solver.step",
            f"the gradient of the {model.loss} loss has no Lipschitz constant L, so there is no "
            "fixed step 1/L. Use backtracking.",
        )
    smooth = model.penalty in ("ridge", "none") or (
        model.penalty == "elastic_net" and model.l1_ratio == 0
    )
    if solver.method == "gd" and not smooth:
        return ConfigError(
            "solver.method",
            f"gd needs a smooth penalty, and {model.penalty} is not. Use ista, fista or auto.",
        )
    if config.cv.folds == 0 and _penalized(config) and not _one_lambda(config):
        return ConfigError(
            "cv.folds",
            "with 0 folds nothing can choose lambda. Give model.lambdas one value, or use folds.",
        )
    return _validation_refusal(config)


def _validation_refusal(config: Config) -> ConfigError | None:
    cv, is_tuned = config.cv, config.model.threshold == "auto"
    needs_folds = {
        "cv.repeats": cv.repeats > 1,
        "cv.outer": cv.outer > 0,
        "cv.predictions": cv.predictions,
        "model.threshold": is_tuned,
    }
    for key, is_set in needs_folds.items():
        if is_set and not cv.folds:
            return ConfigError(key, f"{setting(config, key)} needs cross-validation, with folds.")
    if is_tuned and cv.metric in ("precision", "recall", "fdr"):
        return ConfigError(
            "model.threshold",
            f"the best {cv.metric} comes from calling all rows positive, or almost none. Set "
            "cv.metric to f1, or give a threshold.",
        )
    return None


def _lifts_the_penalty(model: ModelConfig) -> str | None:
    """The key that asks for a fit with no penalty."""
    if model.penalty == "none":
        return "model.penalty"
    if isinstance(model.lambdas, tuple) and 0 in model.lambdas:
        return "model.lambdas"
    return "model.relax" if model.relax else None


def _one_lambda(config: Config) -> bool:
    lambdas = config.model.lambdas
    if isinstance(lambdas, LambdaGrid):
        return lambdas.count == 1
    return lambdas != "auto" and len(set(lambdas)) == 1

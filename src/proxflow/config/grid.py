"""A config's grid, expanded into the experiments that differ in effect."""

import hashlib
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from proxflow.config import effects
from proxflow.config.settings import Config
from proxflow.config.validation import KEYS, unknown_key, validate
from proxflow.errors import ConfigError

MAX_COMBINATIONS = 10_000
MAX_EXPERIMENTS = 1_000

_FREE_SECTIONS = ("features.", "model.", "solver.")
_FREE_KEYS = (
    *(f"data.{role}" for role in ("features", "numeric", "categorical", "text", "ignore")),
    *("data.offset", "data.exposure", "data.fraction", "cv.rule"),
)
_READABLE_ID = 120


@dataclass(frozen=True)
class Experiment:
    id: str
    """A folder name that follows from `choices` alone."""
    config: Config
    """In its effective form, with no grid."""
    choices: dict[str, Any]
    """The grid's keys that have an effect here, with their values as JSON would hold them."""
    refusal: str | None = None
    """Why this combination is not run."""


def expand(config: Config) -> tuple[Experiment, ...]:
    """Raises unless at least one experiment can run."""
    combinations = list(_combinations(config))
    _check_effects(config, combinations)
    _check_one_task(combinations)
    refusals = [effects.refusal(combination) for combination in combinations]
    if refusals[0] is not None and all(refusals):
        raise refusals[0]
    experiments: dict[str, Experiment] = {}
    for combination, refusal in zip(combinations, refusals, strict=True):
        experiment = _experiment(combination, tuple(config.grid), refusal)
        identity = _canonical([experiment.config.model_dump(exclude={"cluster"}), str(refusal)])
        experiments.setdefault(identity, experiment)
    if len(experiments) > MAX_EXPERIMENTS:
        raise _too_large(len(experiments), MAX_EXPERIMENTS, "experiments")
    return tuple(experiments.values())


def _combinations(config: Config) -> Iterator[Config]:
    count = math.prod(map(len, config.grid.values()))
    if count > MAX_COMBINATIONS:
        raise _too_large(count, MAX_COMBINATIONS, "combinations")
    axes = [_axis(config, key) for key in config.grid]
    base = config.model_copy(update={"grid": {}})
    for values in product(*axes):
        yield effects.with_settings(base, dict(zip(config.grid, values, strict=True)))


def _too_large(count: int, limit: int, what: str) -> ConfigError:
    return ConfigError("grid", f"{count:,} {what}; the limit is {limit:,}. Use fewer values.")


def _axis(config: Config, key: str) -> list[Any]:
    if key not in KEYS:
        raise ConfigError(f"grid.{key}", unknown_key(key, KEYS))
    if not key.startswith(_FREE_SECTIONS) and key not in _FREE_KEYS:
        raise ConfigError(
            f"grid.{key}",
            "experiments share their rows, folds and metric, so a grid cannot vary this key. "
            "Use a second config.",
        )
    if not config.grid[key]:
        raise ConfigError(f"grid.{key}", "no values. List at least one.")
    section, name = key.split(".")
    values = []
    for value in config.grid[key]:
        settings: dict[str, dict[str, Any]] = {"data": {"path": config.data.path}}
        settings.setdefault(section, {})[name] = value
        try:
            values.append(effects.setting(validate(settings), key))
        except ConfigError as error:
            raise ConfigError(f"grid.{key}", error.problem) from None
    return values


def _check_effects(config: Config, combinations: list[Config]) -> None:
    for condition in effects.CONDITIONS:
        key = condition.key
        if not key.startswith("model.") or any(map(condition.holds, combinations)):
            continue
        # Other defaults ask for nothing, but any l1_ratio asks for an elastic net.
        asked = key == "model.l1_ratio" and "l1_ratio" in combinations[0].model.model_fields_set
        if asked or any(effects.setting(c, key) != effects.default(key) for c in combinations):
            raise ConfigError(
                f"grid.{key}" if key in config.grid else key,
                f"has no effect without {condition.needs}. Remove the key, or change the model.",
            )


def _check_one_task(combinations: list[Config]) -> None:
    losses = {combination.model.loss for combination in combinations} - {"auto"}
    if len({loss in effects.REGRESSION_LOSSES for loss in losses}) > 1:
        raise ConfigError(
            "grid.model.loss",
            "no metric compares regression with classification. Use a config for each.",
        )


def _experiment(config: Config, keys: tuple[str, ...], refusal: ConfigError | None) -> Experiment:
    idle = () if refusal else effects.without_effect(config)
    choices = {key: _plain(config, key) for key in keys if key not in idle}
    reason = str(refusal) if refusal else None
    return Experiment(identifier(choices), effects.effective(config), choices, reason)


def _plain(config: Config, key: str) -> Any:
    section, name = key.split(".")
    return getattr(config, section).model_dump(mode="json", include={name})[name]


def identifier(choices: dict[str, Any]) -> str:
    """Such as `penalty=ridge,ngrams=2`, with a digest where that would be long or unsafe."""
    words = ",".join(
        f"{key.partition('.')[2]}={value if isinstance(value, str) else json.dumps(value)}"
        for key, value in choices.items()
    )
    if len(words) <= _READABLE_ID and re.fullmatch(r"[a-z0-9_=,.-]*", words):
        return words or "main"
    digest = hashlib.sha256(_canonical(choices).encode()).hexdigest()[:8]
    start = re.sub(r"[^A-Za-z0-9_=,.-]+", "", words)[:_READABLE_ID]
    return f"{start}-{digest}"


def _canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True)

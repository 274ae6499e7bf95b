"""From an estimator's parameters to a `Config`, and from a config key back to the parameter."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from proxflow.config import Config
from proxflow.config.effects import effective, refusal
from proxflow.config.validation import KEYS, SECTIONS, unknown_key, validate
from proxflow.errors import ConfigError, ProxflowError

_KEY = re.compile(r"\b[a-z]+\.\w+")
_FILE_KEYS = ("path", "target", "format", "test", "holdout", "positive", "columns", "samples")
_SPELLING_KEYS = ("delimiter", "decimal", "quote", "escape", "encoding", "sheet")
_WORKFLOW_ONLY = {
    *(f"data.{key}" for key in (*_FILE_KEYS, *_SPELLING_KEYS)),
    *(key for key in KEYS if key.startswith("cluster.")),
} - {"cluster.workers", "cluster.memory"}


def make_config(values: Mapping[str, Any]) -> Config:
    """Checked like a config file. Keys are dotted, and None stands for the default."""
    sections: dict[str, dict[str, Any]] = defaultdict(dict, data={"path": "X"})
    for key, value in values.items():
        section, name = key.split(".")
        sections[section][name] = _plain(value)
    config = effective(validate(sections))
    if problem := refusal(config):
        raise problem
    return config


def check_settings(settings: Any, parameters: Mapping[str, str]) -> Mapping[str, Any]:
    """`parameters` maps the keys that have a parameter of their own to its name."""
    if not isinstance(settings, Mapping | None):
        raise ConfigError("settings", "expected a dict such as {'features.ngrams': 2}.")
    for key in settings or {}:
        place = f"settings[{key!r}]"
        if key in parameters:
            raise ConfigError(place, f"use the parameter {parameters[key]}.")
        if key in _WORKFLOW_ONLY:
            raise ConfigError(place, "this key has an effect in the workflow only.")
        if key in SECTIONS:
            raise ConfigError(place, "keys are dotted, as in {'features.ngrams': 2}.")
        if key not in KEYS:
            raise ConfigError(place, unknown_key(str(key), KEYS))
        if key.startswith("cv.") and "cv.folds" not in parameters:
            raise ConfigError(place, "this key needs a cross-validated estimator.")
    return settings or {}


@contextmanager
def named_as(parameters: Mapping[str, str]) -> Iterator[None]:
    """Errors name the parameter that the caller set, not the config key behind it."""

    def reworded(text: str) -> str:
        return _KEY.sub(lambda key: parameters.get(key[0], key[0]), text)

    try:
        yield
    except ConfigError as error:
        raise ConfigError(reworded(error.key), reworded(error.problem)) from None
    except ProxflowError as error:
        error.args = tuple(reworded(part) if isinstance(part, str) else part for part in error.args)
        raise


def _plain(value: Any) -> Any:
    """Without NumPy's and pandas' types."""
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return np.asarray(value).tolist() if hasattr(value, "dtype") else value

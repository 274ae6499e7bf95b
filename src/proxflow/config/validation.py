"""From nested settings to a `Config`, or to a message that names the key and the remedy."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import starmap
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from proxflow.config.settings import Config, LambdaGrid, Section
from proxflow.errors import ConfigError
from proxflow.suggestions import nearest_name

SECTIONS: dict[str, type[Section]] = {
    name: type(field.default)
    for name, field in Config.model_fields.items()
    if isinstance(field.default, Section)
}
KEYS = tuple(f"{name}.{key}" for name, section in SECTIONS.items() for key in section.model_fields)

_SAFE_NAME = re.compile(r"\w[\w .+=,@()-]{0,99}(?<![ .])")
_MEGABYTE = 10**6
_OUR_WORDS = {
    **dict.fromkeys(("alpha", "alphas", "c"), "lambdas"),
    **dict.fromkeys(("nfolds", "n_splits"), "folds"),
    "max_iter": "max_passes",
    "random_state": "seed",
    "family": "loss",
    "l1": "lasso",
    "l2": "ridge",
    "gaussian": "squared",
    "binomial": "logistic",
    "roc_auc": "auc",
}
"""For those who come from scikit-learn or glmnet."""


class ConfigErrors(ConfigError):
    """Mistakes in several settings. It reads as the first of them."""

    def __init__(self, first: ConfigError, *others: ConfigError) -> None:
        super().__init__(first.key, first.problem)
        self.args = self.mistakes = (first, *others)


def validate(settings: Mapping[str, Any]) -> Config:
    """An empty value stands for the default."""
    stated = {
        name: _without_empty(value) if name in SECTIONS else value
        for name, value in _without_empty(settings).items()
    }
    try:
        config = Config.model_validate(stated)
    except ValidationError as error:
        by_key = defaultdict(list)
        for each in sorted(error.errors(), key=lambda each: each["type"] != "extra_forbidden"):
            by_key[".".join(map(str, each["loc"][:2]))].append(each)
        raise ConfigErrors(*starmap(_explained, by_key.items())) from None
    _check_name(config.name)
    _check_data(config)
    _check_bounds(config)
    _check_memory(config.cluster.memory)
    return config


def unknown_key(key: str, valid: Iterable[str] = (*KEYS, *Config.model_fields)) -> str:
    """Words for a key that does not exist, with the nearest one that does."""
    section, _, name = key.rpartition(".")
    beside = {k.rpartition(".")[2]: k for k in valid if k.rpartition(".")[0] == section}
    anywhere = {k.rpartition(".")[2]: k for k in valid} | beside
    if name in anywhere:
        return f"unknown key. Did you mean {anywhere[name]}?"
    for names in (beside, anywhere):
        if nearest := _nearest(name, names):
            return f"unknown key. Did you mean {names[nearest]}?"
    return f"unknown key. The keys are {', '.join(beside or valid)}."


def _nearest(word: str, valid: Iterable[str]) -> str | None:
    word = word.lower()
    return nearest_name(_OUR_WORDS.get(word, word), valid)


def _without_empty(section: Any) -> Any:
    if not isinstance(section, Mapping):
        return section
    return {key: value for key, value in section.items() if value is not None}


def _explained(key: str, forms: list[ErrorDetails]) -> ConfigError:
    """A key that takes several forms has one error for each of them."""
    first = forms[0]
    if first["type"] == "extra_forbidden":
        if key != "model.lambdas":
            return ConfigError(key, unknown_key(key))
        key = f"{key}.{first['loc'][-1]}"
        return ConfigError(
            key, unknown_key(key, [f"model.lambdas.{name}" for name in LambdaGrid.model_fields])
        )
    if key == "model.lambdas":
        expected = "auto, up to 1000 numbers from 0 up, or {count: 1 to 1000, min_ratio: 0 to 1}"
        return ConfigError(key, f"expected {expected}.")
    depth = max(len(error["loc"]) for error in forms)
    return ConfigError(key, _wrong_value([e for e in forms if len(e["loc"]) == depth]))


def _wrong_value(forms: list[ErrorDetails]) -> str:
    value = forms[0]["input"]
    expected = " or ".join(dict.fromkeys(map(_expectation, forms)))
    if isinstance(value, Mapping | list) or forms[0]["loc"][:2] == ("cluster", "options"):
        return f"expected {expected}."
    nearest = _nearest(str(value), re.findall(r"'(\w+)'", expected))
    hint = f" Did you mean {nearest}?" if nearest else ""
    return f"expected {expected}, not {value!r}.{hint}"


def _expectation(error: ErrorDetails) -> str:
    match error["type"]:
        case "model_type" | "dict_type":
            return "keys and values"
        case "tuple_type":
            return "a list"
        case "missing" | "too_long":
            return "[low, high]"
        case "byte_size" | "byte_size_unit" | "byte_size_type":
            return "a size such as 2GB"
    words = error["msg"].removeprefix("Input should be ").replace("a valid number", "a number")
    words = words.partition(", unable")[0]
    return f"a number {words}" if words.startswith(("greater", "less")) else words


def _check_name(name: str) -> None:
    if not _SAFE_NAME.fullmatch(name):
        raise ConfigError(
            "name",
            f"{name!r} cannot name a folder under results/. Set name to at most 100 letters, "
            "digits, spaces and . _ + -, starting with a letter or a digit.",
        )


def _check_data(config: Config) -> None:
    data = config.data
    if not data.path or not all(data.path):
        raise ConfigError("data.path", "missing. Name the file, glob or folder to train on.")
    if data.test and data.holdout is not None:
        raise ConfigError("data.holdout", "data.test is set too. Keep one of them.")


def _check_bounds(config: Config) -> None:
    for column, (low, high) in config.model.bounds.items():
        if not (float("-inf") if low is None else low) <= (float("inf") if high is None else high):
            raise ConfigError(f"model.bounds.{column}", "expected [low, high], with low <= high.")


def _check_memory(memory: int | str) -> None:
    if isinstance(memory, int) and memory < _MEGABYTE:
        raise ConfigError(
            "cluster.memory", f"{memory:d} bytes is too little. Add a unit, as in 2GB."
        )

"""A study is a checked config with its experiments: all that one run is asked to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from proxflow.config.grid import Experiment, expand
from proxflow.config.settings import Config
from proxflow.config.validation import ConfigErrors, validate
from proxflow.config.yaml_file import ConfigFile, read_file
from proxflow.errors import ConfigError, ProxflowError

MISTAKES_SHOWN = 4


@dataclass(frozen=True)
class Study:
    config: Config
    experiments: tuple[Experiment, ...]

    @property
    def named_metric(self) -> str | None:
        cv = self.config.cv
        return cv.metric if "metric" in cv.model_fields_set else None


def study_of(settings: Mapping[str, Any]) -> Study:
    """Relative data paths start at the working folder."""
    config = validate(settings)
    return Study(config, expand(config))


def load_study(paths: Sequence[Path], overrides: Mapping[str, Any] | None = None) -> Study:
    """Later files, and then `overrides`, replace single keys of earlier ones."""
    files = [read_file(path) for path in paths]
    settings: dict[str, Any] = {}
    for layer in (*(file.settings for file in files), overrides or {}):
        settings = _merged(settings, layer)
    if settings.get("name") is None:
        settings["name"] = paths[0].stem
    try:
        return study_of(settings)
    except ConfigError as error:
        mistakes = error.mistakes if isinstance(error, ConfigErrors) else (error,)
        lines = (f"{_place(files, each.key)}: {each}" for each in mistakes[:MISTAKES_SHOWN])
        raise ProxflowError("\n".join(lines)) from None


def _place(files: Sequence[ConfigFile], key: str) -> str:
    for file in reversed(files):
        if key in file.lines:
            return f"{file.path}, line {file.lines[key]}"
    return str(files[0].path)


def read_settings(path: str | Path) -> dict[str, Any]:
    """A config file as nested settings, for the `config` of a Snakemake `module`."""
    return {"name": Path(path).stem} | read_file(Path(path)).settings


def _merged(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(lower)
    for name, value in upper.items():
        both = isinstance(value, Mapping) and isinstance(lower.get(name), Mapping)
        merged[name] = {**lower[name], **value} if both else value
    return merged

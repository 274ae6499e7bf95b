"""Reading a config file as YAML 1.2, with labels and column names kept as they were typed."""

import glob
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from proxflow.errors import ProxflowError

MAX_VALUES = 1_000_000
MAX_DEPTH = 20

_SUFFIXES = (".yaml", ".yml", ".json")
_SMALL_BYTES = 1 << 16
"""A larger file with another suffix is the data, given by mistake. Parsing it would take hours."""
_NULL = "tag:yaml.org,2002:null"
_NUMBERS_IN_DATA = ("data.holdout", "data.fraction")


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    settings: dict[str, Any]
    """Nested as in the file, with data paths made absolute."""
    lines: dict[str, int]
    """The line of each dotted key."""


def read_file(path: Path) -> ConfigFile:
    reader = _Reader(path)
    try:
        is_data = path.suffix not in _SUFFIXES and path.stat().st_size > _SMALL_BYTES
        root = None if is_data else reader.yaml.compose(path.read_text(encoding="utf-8-sig"))
        if not isinstance(root, MappingNode):
            raise ProxflowError(
                f"{path} is not a config: a .yaml file of keys and values, starting with `data:`. "
                "`proxflow init DATA --target COLUMN` writes one."
            )
        settings = reader.value(root, "", 0)
    except OSError as error:
        raise ProxflowError(f"Cannot read the config {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ProxflowError(f"The config {path} is not UTF-8 text.") from None
    except (YAMLError, RecursionError) as error:
        raise ProxflowError(_syntax_message(path, error)) from None
    _anchor_paths(settings.get("data"), path.absolute().parent)
    return ConfigFile(path, settings, reader.lines)


def _syntax_message(path: Path, error: Exception) -> str:
    # The parser's own text quotes the line, which may hold a password.
    if isinstance(error, MarkedYAMLError) and error.problem_mark is not None:
        return f"{path}, line {error.problem_mark.line + 1}: not valid YAML: {error.problem}."
    return f"{path} is not valid YAML."


@dataclass
class _Reader:
    path: Path
    yaml: YAML = field(default_factory=lambda: YAML(typ="safe", pure=True))
    lines: dict[str, int] = field(default_factory=dict)
    values: int = 0

    def value(self, node: Node, key: str, depth: int, *, listed: bool = False) -> Any:
        self.values += 1
        if self.values > MAX_VALUES or depth > MAX_DEPTH:
            raise self._mistake(node, "the config is too large or too deeply nested")
        if isinstance(node, MappingNode):
            return self._mapping(node, key, depth)
        if isinstance(node, SequenceNode):
            # In a grid, the outer list holds the alternatives, and null is one of them.
            names = not key.startswith("grid.") or depth > 2
            return [self.value(item, key, depth + 1, listed=names) for item in node.value]
        if _holds_text(key) and (listed or node.tag != _NULL):
            return node.value
        try:
            return self.yaml.constructor.construct_object(node)
        except ValueError:
            raise self._mistake(node, f"cannot read the value of {key}") from None

    def _mapping(self, node: MappingNode, prefix: str, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for name, value in node.value:
            if not isinstance(name, ScalarNode):
                raise self._mistake(name, "a key must be a plain name")
            key = f"{prefix}.{name.value}" if prefix else name.value
            if name.value in mapping:
                raise self._mistake(name, f"{key} is given twice; keep one")
            self.lines[key] = name.start_mark.line + 1
            mapping[name.value] = self.value(value, key, depth + 1)
        return mapping

    def _mistake(self, node: Node, problem: str) -> ProxflowError:
        return ProxflowError(f"{self.path}, line {node.start_mark.line + 1}: {problem}.")


def _holds_text(key: str) -> bool:
    """Whether `007`, `1.50` and `true` under this key are names rather than values."""
    key = key.removeprefix("grid.")
    return key == "name" or (
        key.startswith(("data.", "model.groups.")) and key not in _NUMBERS_IN_DATA
    )


def _anchor_paths(data: object, folder: Path) -> None:
    if not isinstance(data, dict):
        return
    for key in ("path", "test", "samples"):
        if isinstance(data.get(key), str | list):
            paths = data[key] if isinstance(data[key], list) else [data[key]]
            data[key] = [_anchored(p, folder) if isinstance(p, str) else p for p in paths]


def _anchored(path: str, folder: Path) -> str:
    if "://" in path or not path:
        return path
    local = Path(path).expanduser()
    if glob.escape(path) != path and not (folder / local).exists():
        # A pattern. Brackets in the name of the folder are no part of it.
        folder = Path(glob.escape(str(folder)))
    return str(folder / local)

"""Errors that are shown as a message, without a traceback."""

import re
from pathlib import Path

HIDDEN = "***"
# A secret key may hold slashes, so after a colon the user part runs to the last @.
_USER = re.compile(r"(?<=://)(?:[^/\s:]*:\S*|[^/\s]*)@")
_QUERY = re.compile(r"(://[^\s?]*\?)[^\s=]*=\S*")


class ProxflowError(ValueError):
    """Something that the user can put right. The message names the place and the remedy."""


class DamagedStoreError(ProxflowError):
    """A stored chunk is missing or fails its checksum."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.path} {self.reason}."


class ConfigError(ProxflowError):
    """A mistake in one setting. The dotted `key` lets the reader of a file add its line."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key = key
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}"


def redact(text: str) -> str:
    """Hide the user, password and query of every URL in the text."""
    return _QUERY.sub(rf"\1{HIDDEN}", _USER.sub(f"{HIDDEN}@", text))

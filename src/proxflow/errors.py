"""Errors that are shown as a message, without a traceback."""

import re
from pathlib import Path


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
    """Text without the user names, passwords and query strings of the URLs in it."""
    text = re.sub(r"(?<=://)[^\s/]*@", "", text)
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*=[^\s'\"]*", r"\1", text)

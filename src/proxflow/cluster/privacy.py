"""Keeps credentials in `cluster.options` out of messages. Dask's errors quote their arguments."""

from collections.abc import Iterator, Mapping
from typing import Any

from proxflow.errors import HIDDEN, redact

HARMLESS_KEYS = frozenset(
    {"account", "host", "hosts", "interface", "memory", "port", "project", "queue", "walltime"}
)
_SHORTEST_SECRET = 4


def without_secrets(message: str, options: Mapping[str, Any]) -> str:
    """Any value may be a secret, as a line of a job script may, unless its key is harmless."""
    secrets = {form for value in _values(options) for form in (value, repr(value)[1:-1])}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            message = message.replace(secret, HIDDEN)
    return redact(message)


def _values(option: Any) -> Iterator[str]:
    if isinstance(option, Mapping):
        for key, value in option.items():
            if key not in HARMLESS_KEYS:
                yield from _values(value)
    elif isinstance(option, list | tuple):
        for value in option:
            yield from _values(value)
    elif option is not None and not isinstance(option, bool):
        yield str(option)

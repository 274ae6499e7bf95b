"""Keeps dashboards off the network, and credentials in `cluster.options` out of messages."""

from collections.abc import Iterator, Mapping
from typing import Any

from proxflow.errors import HIDDEN, redact

LOOPBACK = "127.0.0.1"
PRIVATE_ADDRESS = f"{LOOPBACK}:0"
"""Dask's own default is every interface."""

HARMLESS_KEYS = frozenset(
    {"account", "host", "hosts", "interface", "memory", "port", "project", "queue", "walltime"}
)
_SHORTEST_SECRET = 4


def without_secrets(message: str, options: Mapping[str, Any]) -> str:
    """Dask's errors quote their arguments. Any value may be secret unless its key is harmless."""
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

"""Messages that name a config key, for a user who has typed a flag."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from proxflow.errors import ProxflowError


@contextmanager
def as_flags(section: str, names: Iterable[str]) -> Iterator[None]:
    """Errors say `--name` in place of `section.name`."""
    try:
        yield
    except ProxflowError as error:
        message = re.sub(rf"\b{section}\.({'|'.join(names)})\b", r"--\1", str(error))
        raise ProxflowError(message) from None

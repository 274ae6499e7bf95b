"""The valid name that a mistyped one was probably meant to be."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches

_ALIKE = 0.6
_NEARLY_THE_SAME = 0.8


def nearest_name(name: str, valid: Iterable[str]) -> str | None:
    """One that differs by a slip of the keys, or by a missing or extra ending or word."""
    by_spelling = {known.casefold(): known for known in valid}
    word = name.casefold()
    for known in get_close_matches(word, by_spelling, n=5, cutoff=_ALIKE):
        if _is_slip(word, known) or _is_part(*sorted((word, known), key=len)):
            return by_spelling[known]
    return None


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    """A sentence to append, or nothing."""
    nearest = nearest_name(name, valid)
    return "" if nearest is None else f" Did you mean {nearest!r}?"


def _is_slip(word: str, known: str) -> bool:
    """One wrong or two swapped characters; in a long name, up to two wrong ones."""
    matcher = SequenceMatcher(None, word, known)
    edits = sum(
        max(stop - start, known_stop - known_start)
        for tag, start, stop, known_start, known_stop in matcher.get_opcodes()
        if tag != "equal"
    )
    swapped = sorted(word) == sorted(known)
    return edits <= 1 or (edits == 2 and (swapped or matcher.ratio() >= _NEARLY_THE_SAME))


def _is_part(short: str, long: str) -> bool:
    return long.startswith(short) or short in re.split(r"[\W_]+", long)

"""The names of the columns that `predict` and the exports give."""

from collections.abc import Collection, Iterable

PREDICTION = "prediction"
SCORE = "score"


def probability_name(label: str) -> str:
    return f"p_{label}"


def kept_names(kept: Iterable[str], outputs: Collection[str]) -> list[str]:
    """An input column that is copied beside the outputs gives way to them."""
    names: list[str] = []
    for name in kept:
        while name in outputs or name in names:
            name = f"input_{name}"
        names.append(name)
    return names

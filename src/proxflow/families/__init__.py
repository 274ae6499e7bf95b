"""The losses, each with all of its mathematics. The module `<name>` holds the loss `<name>`."""

from dataclasses import replace
from functools import cache
from importlib import import_module

from proxflow.families.base import Family, TargetMoments
from proxflow.families.links import IDENTITY, LOG, Link

__all__ = ["IDENTITY", "LOG", "Family", "Link", "TargetMoments", "automatic_loss", "family_named"]


@cache
def family_named(name: str, shape: float | None = None) -> Family:
    """`name` is a value of `model.loss`, other than `auto`."""
    family: Family = import_module(f"{__name__}.{name}").FAMILY
    return family if shape is None else replace(family, shape=shape)


def automatic_loss(classes: int) -> str:
    """What `loss: auto` means for a target of so many classes, or with 0, of numbers."""
    return {0: "squared", 2: "logistic"}.get(classes, "multinomial")

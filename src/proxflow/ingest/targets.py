"""Targets of numbers that may be no amounts: classes, or a code for a missing value."""

import re
from collections.abc import Sequence

from proxflow.data.table import Schema
from proxflow.errors import ConfigError

FEW_VALUES = 10
_NINES = (9, 99, 999, 9999, 99999)
_EVENT = re.compile("status|event|death|dead|died|censor|relapse|recur|fail", re.IGNORECASE)
_DURATION = re.compile("time(?!stamp)|days|months|years|duration|surv|follow|stop", re.IGNORECASE)


def missing_code(values: Sequence[float]) -> int | None:
    """The -9, 99 or their kin that stands far from the other sorted, distinct values."""
    if len(values) < 3:
        return None
    lowest, highest = values[0], values[-1]
    if -lowest in _NINES and (values[1] >= 0 or values[1] - lowest > highest - values[1]):
        return int(lowest)
    if highest in _NINES and highest - values[-2] > 5 * (values[-2] - lowest):
        return int(highest)
    return None


def may_be_classes(values: Sequence[float]) -> bool:
    return 2 < len(values) <= FEW_VALUES and all(value.is_integer() for value in values)


def as_text(values: Sequence[float]) -> str:
    return ", ".join(f"{value:.15g}" for value in values)


def doubt_about_survival(schema: Schema, classes: int) -> str:
    """For a target that may say whether an event was seen, beside the time until it."""
    target, time = schema.target or "", schema.time or ""
    is_date = any(date.name == time for date in schema.dates)
    if classes != 2 or is_date or not (_EVENT.search(target) and _DURATION.search(time)):
        return ""
    return (
        f"data.time only orders the folds. If {time!r} is the time until {target!r}, this is "
        "survival data, which a classifier misreads. It calls for a Cox model, which this version "
        f"lacks; model.loss: poisson with data.exposure: {time} fits a constant hazard."
    )


def doubt_about_target(values: Sequence[float]) -> str:
    """For someone who leaves the loss to proxflow, which takes these values for amounts."""
    if (code := missing_code(values)) is not None:
        return (
            f"The target's value {code} lies apart from its others. "
            f"If it stands for a missing value, data.missing: [{code}] says so."
        )
    if may_be_classes(values):
        return (
            f"The target has only {len(values)} values ({as_text(values)}), and is fitted as an "
            "amount. If they are classes, set model.loss: multinomial; if counts, poisson."
        )
    return ""


def refuse_missing_code(values: Sequence[float]) -> None:
    """Among a few classes, it would decide both the loss and the fit."""
    if (code := missing_code(values)) is not None and may_be_classes(values):
        raise ConfigError(
            "data.target",
            f"it holds only {as_text(values)}, and {code} looks like a code for a missing value. "
            f"If it is one, set data.missing: [{code}]. "
            "If not, set model.loss: multinomial for classes, or squared for amounts.",
        )

"""A numeric column's effect, with the actual and expected means along it."""

import numpy as np

from proxflow.report.chart import (
    BLUE,
    INK,
    ORANGE,
    Axis,
    Chart,
    Layer,
    dots,
    line,
    spanning,
    tooltips,
)
from proxflow.report.scale import Scale
from proxflow.results.documents import ColumnEffect

_MOST_TICKS = 6


def effect_chart(effect: ColumnEffect, scale: Scale) -> Chart | None:
    """None for a category, whose levels have no place on an axis, and for a mere pair."""
    if len(x := effect.positions) < 3:
        return None
    # A missing value comes last, and has no position.
    actual, expected = effect.actual[: len(x)], effect.expected[: len(x)]
    figures = tooltips(actual=actual, expected=expected)
    tips = [f"{level}: {tip}" for level, tip in zip(effect.levels, figures, strict=False)]
    layers = [
        *_effect_alone(effect, scale),
        line(x, expected, BLUE).labelled("expected"),
        dots(x, actual, INK, tips).labelled("actual"),
    ]
    return Chart(effect.column, "", _axis(effect), Axis(scale.mean), layers)


def _effect_alone(effect: ColumnEffect, scale: Scale) -> list[Layer]:
    """What the average row would get, if it differed from the others in this column only."""
    if scale.link is None:
        return []
    weight, coefficient = np.array(effect.weight), np.array(effect.coefficient, float)
    mean = np.nansum(weight * np.array(effect.expected, float)) / weight.sum()
    with np.errstate(divide="ignore"):
        base = scale.link.margin(mean) - np.average(coefficient, weights=weight)
    alone = scale.link.mean(base + coefficient[: len(effect.positions)]).tolist()
    return [line(effect.positions, alone, ORANGE).labelled("this column's effect alone")]


def _axis(effect: ColumnEffect) -> Axis:
    if effect.edges is None:
        low, high = effect.positions[0], effect.positions[-1]
        return spanning("year" if effect.is_date else "value", low, high, widest=100)
    ticks = list(enumerate(effect.edges))[:: len(effect.edges) // _MOST_TICKS + 1]
    labels = [(rank + 0.5, f"{edge:.{6 if effect.is_date else 5}g}") for rank, edge in ticks]
    return Axis("bins, with their edges", ticks=labels)

"""Charts as plain data, which BokehJS draws when the page opens.

Building them with Bokeh's Python models would add a second to every run. Users' text goes only
into legends, which are escaped HTML, and tooltip values, which Bokeh inserts as text. It never
goes on an axis, where Bokeh would read `$$` as mathematics.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import floor, log10

from proxflow.results.documents import Number
from proxflow.results.wording import number

BLUE, ORANGE, GREY, RED, INK = "#2563c9", "#e07b1a", "#9aa3af", "#c92a2a", "#1f2933"
PALETTE = (
    *(BLUE, ORANGE, "#2b9a66", "#c2417d", "#7c55c7"),
    *("#0e9fb5", "#a8860b", "#d6452f", "#6b8e23", "#8a5a44"),
)


@dataclass(frozen=True)
class Layer:
    glyph: str
    """A method of Bokeh's figure."""
    columns: Mapping[str, Sequence[Number]]
    """The glyph's coordinates, in the order in which that method takes them."""
    color: str
    style: Mapping[str, object] = field(default_factory=dict)
    label: str | None = None
    """Its entry in the legend."""
    tips: Sequence[str] = ()
    """A tooltip for each point."""

    def labelled(self, label: str | None) -> "Layer":
        return replace(self, label=label)


@dataclass(frozen=True)
class Axis:
    label: str
    log: bool = False
    flipped: bool = False
    limits: tuple[float, float] | None = None
    ticks: Sequence[tuple[float, str]] = ()
    """Places with their labels, in place of round numbers."""


def log_axis(label: str, low: float, high: float) -> Axis:
    if high > 300 * low:
        return Axis(label, log=True)
    # Over so few decades, Bokeh would space its ticks as on a linear axis, and they would collide.
    ticks = [digit * 10.0 ** (floor(log10(low)) + k) for k in range(4) for digit in (1, 3)]
    ticks = ticks if high > 10 * low else [low, high]
    return Axis(label, log=True, ticks=[(tick, f"{tick:.5g}") for tick in ticks])


def spanning(label: str, low: float, high: float, widest: float) -> Axis:
    """Logarithmic if `high` is over `widest` times `low`."""
    return log_axis(label, low, high) if high > widest * low > 0 else Axis(label)


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    x: Axis
    y: Axis
    layers: Sequence[Layer]


Values = Sequence[Number]


def line(x: Values, y: Values, color: str, tips: Sequence[str] = (), width: float = 2) -> Layer:
    return Layer("line", {"x": x, "y": y}, color, {"line_width": width}, tips=tips)


def dots(x: Values, y: Values, color: str, tips: Sequence[str] = (), size: float = 6) -> Layer:
    return Layer("scatter", {"x": x, "y": y}, color, {"size": size}, tips=tips)


def error_bars(x: Values, mean: Values, error: Values, color: str) -> Layer:
    bars = [(at, m, e) for at, m, e in zip(x, mean, error, strict=True) if m is not None and e]
    at, low, high = [b[0] for b in bars], [m - e for _, m, e in bars], [m + e for _, m, e in bars]
    columns: dict[str, Values] = {"x0": at, "y0": low, "x1": at, "y1": high}
    return Layer("segment", columns, color, {"line_width": 1.5, "line_alpha": 0.55})


def guide(glyph: str, color: str = GREY, **columns: Values) -> Layer:
    """A dashed `line`, `hspan` or `vspan` to read the data against."""
    return Layer(glyph, columns, color, {"line_width": 1.5, "line_dash": "dashed"})


def tooltips(prefix: str = "", /, **figures: Values) -> list[str]:
    """Such as `age: lambda 0.1000, effect 2.000`, for each point."""
    names = [name.replace("_", " ").strip() for name in figures]
    return [
        (f"{prefix}: " if prefix else "")
        + ", ".join(f"{name} {number(value)}" for name, value in zip(names, point, strict=True))
        for point in zip(*figures.values(), strict=True)
    ]


def shortened(text: str, length: int = 60) -> str:
    """Names that share a long start stay distinct, because the middle is what goes."""
    return text if len(text) <= length else f"{text[: length // 2]}\u2026{text[-length // 2 + 1 :]}"

"""Charts of the chosen model's predictions."""

from collections.abc import Iterator
from itertools import cycle

from proxflow.metrics.curves import Calibration
from proxflow.metrics.diagnostics import Diagnostics, Ranking
from proxflow.metrics.residuals import Residuals
from proxflow.report.chart import (
    BLUE,
    ORANGE,
    PALETTE,
    Axis,
    Chart,
    Layer,
    dots,
    error_bars,
    guide,
    line,
    shortened,
    tooltips,
)
from proxflow.results.wording import number

UNIT = (-0.02, 1.02)
DIAGONAL = guide("line", x=[0, 1], y=[0, 1])


def prediction_charts(diagnostics: Diagnostics) -> Iterator[Chart]:
    if diagnostics.rankings:
        yield _roc(diagnostics.rankings)
        yield _precision_recall(diagnostics.rankings)
    if diagnostics.calibration:
        yield _calibration(diagnostics.calibration, pooled=len(diagnostics.classes) > 2)
    if diagnostics.residuals:
        yield _actual_against_predicted(diagnostics.residuals)
        yield _residuals_against_predicted(diagnostics.residuals)
        yield _histogram(diagnostics.residuals)


def _roc(rankings: list[Ranking]) -> Chart:
    layers = [DIAGONAL]
    for ranking, color in zip(rankings, cycle(PALETTE)):
        name, curve = shortened(ranking.name, 30), ranking.roc
        tips = tooltips(name, false_positive_rate=curve.x, true_positive_rate=curve.y)
        label = _label(rankings, f"{name}: AUC {number(ranking.auc, 3)}")
        layers.append(line(curve.x, curve.y, color, tips, _width(rankings)).labelled(label))
    x, y = Axis("false positive rate", limits=UNIT), Axis("true positive rate", limits=UNIT)
    return Chart("ROC curve", _caption(rankings), x, y, layers)


def _precision_recall(rankings: list[Ranking]) -> Chart:
    layers = [guide("hspan", y=[rankings[0].prevalence])] if len(rankings) == 1 else []
    for ranking, color in zip(rankings, cycle(PALETTE)):
        name, curve = shortened(ranking.name, 30), ranking.precision_recall
        tips = tooltips(name, recall=curve.x, precision=curve.y)
        label = _label(rankings, f"{name}: PR AUC {number(ranking.pr_auc, 3)}")
        layers.append(line(curve.x, curve.y, color, tips, _width(rankings)).labelled(label))
    x, y = Axis("recall", limits=UNIT), Axis("precision", limits=UNIT)
    return Chart("Precision-recall curve", _caption(rankings), x, y, layers)


def _label(rankings: list[Ranking], label: str) -> str | None:
    """A legend is of no use once colours repeat."""
    return label if len(rankings) <= len(PALETTE) else None


def _width(rankings: list[Ranking]) -> float:
    return 2 if len(rankings) <= len(PALETTE) else 1.25


def _caption(rankings: list[Ranking]) -> str:
    if len(rankings) == 1:
        return "Over every threshold. The dashed line is a guess."
    return "Each class against the rest. Point at a line for its name."


def _calibration(bins: Calibration, pooled: bool) -> Chart:
    figures = tooltips(predicted=bins.predicted, observed=bins.observed)
    total = sum(bins.weight)
    tips = [f"{tip}, {w / total:.1%} of all" for tip, w in zip(figures, bins.weight, strict=True)]
    top = min(1.0, 1.1 * max(*bins.predicted, *bins.observed)) or 1.0
    limits = (UNIT[0] * top, UNIT[1] * top)
    sizes = {"size": [3 + 11 * (w / max(bins.weight)) ** 0.5 for w in bins.weight]}
    return Chart(
        "Calibration",
        f"{'All classes together. ' if pooled else ''}Points on the dashed line mean that "
        "the probabilities can be taken at face value. Larger points hold more rows.",
        Axis("predicted probability", limits=limits),
        Axis("observed share", limits=limits),
        [
            DIAGONAL,
            line(bins.predicted, bins.observed, BLUE, width=0.75),
            Layer("scatter", {"x": bins.predicted, "y": bins.observed}, BLUE, sizes, tips=tips),
        ],
    )


def _cloud(x: list[float], y: list[float]) -> Layer:
    return Layer("scatter", {"x": x, "y": y}, BLUE, {"size": 5, "alpha": 0.35, "line_width": 0})


def _actual_against_predicted(residuals: Residuals) -> Chart:
    predicted, actual = residuals.sample_predicted, residuals.sample_actual
    ends = [min(predicted), max(predicted)]
    return Chart(
        "Actual against predicted",
        f"{len(actual):,} rows, drawn at random where there are more.",
        Axis("predicted"),
        Axis("actual"),
        [_cloud(predicted, actual), guide("line", "#1f2933", x=ends, y=ends)],
    )


def _residuals_against_predicted(residuals: Residuals) -> Chart:
    predicted, actual = residuals.sample_predicted, residuals.sample_actual
    x, mean, deviation = residuals.trend_predicted, residuals.trend_mean, residuals.trend_deviation
    tips = tooltips(predicted=x, mean=mean, standard_deviation=deviation)
    return Chart(
        "Residuals against predicted",
        "A trend in the means is something that the model misses.",
        Axis("predicted"),
        Axis("actual \u2212 predicted"),
        [
            _cloud(predicted, [a - p for a, p in zip(actual, predicted, strict=True)]),
            guide("hspan", "#1f2933", y=[0]),
            error_bars(x, mean, deviation, ORANGE),
            dots(x, mean, ORANGE, tips, size=7).labelled("mean and deviation of all rows"),
        ],
    )


def _histogram(residuals: Residuals) -> Chart:
    edges, shares = residuals.histogram_edges, residuals.histogram_shares
    bars = {"left": edges[:-1], "right": edges[1:], "bottom": [0.0] * len(shares), "top": shares}
    tips = tooltips(**{"from": edges[:-1], "to": edges[1:], "share": shares})
    return Chart(
        "Distribution of residuals",
        "All rows. The end bars also hold the few that lie beyond them.",
        Axis("actual \u2212 predicted"),
        Axis("share of rows"),
        [Layer("quad", bars, BLUE, {"line_color": "white", "fill_alpha": 0.8}, tips=tips)],
    )

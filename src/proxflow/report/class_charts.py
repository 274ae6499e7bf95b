"""Charts of a classifier's predictions."""

from collections.abc import Iterator
from itertools import cycle

from proxflow.metrics.curves import Calibration
from proxflow.metrics.diagnostics import Diagnostics, Ranking
from proxflow.report.chart import (
    BLUE,
    PALETTE,
    Axis,
    Chart,
    Layer,
    guide,
    line,
    shortened,
    tooltips,
)
from proxflow.results.wording import number

UNIT = (-0.02, 1.02)
DIAGONAL = guide("line", x=[0, 1], y=[0, 1])


def class_charts(diagnostics: Diagnostics) -> Iterator[Chart]:
    if diagnostics.rankings:
        yield _roc(diagnostics.rankings)
        yield _precision_recall(diagnostics.rankings)
    if diagnostics.calibration:
        yield _calibration(diagnostics.calibration, pooled=len(diagnostics.classes) > 2)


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

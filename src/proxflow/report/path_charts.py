"""Charts against lambda."""

from collections.abc import Iterator
from dataclasses import replace

from proxflow.report.chart import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALETTE,
    RED,
    Axis,
    Chart,
    Layer,
    dots,
    error_bars,
    guide,
    line,
    log_axis,
    shortened,
    tooltips,
)
from proxflow.report.page import Page
from proxflow.results import wording
from proxflow.results.documents import Details, Summary

NAMED_PATHS = 8
FAINT = "#cdd3db"


def path_charts(page: Page) -> list[Chart]:
    summary, details = page.summary, page.details
    if len(details.lambdas) == 1:
        return []
    return [*_validation_charts(summary, details), *_coefficient_chart(summary, details)]


def _validation_charts(summary: Summary, details: Details) -> Iterator[Chart]:
    """The loss, and then the metric that chose the model or else the task's most telling one."""
    if not details.folds:
        return
    second = summary.config["cv"]["metric"]
    if second == "loss":
        leading = next(iter(wording.score_names(summary)), None)
        second = "auc" if len(summary.classes) == 2 else "accuracy" if summary.classes else leading
    mean = details.training.mean
    tips = tooltips("training", lambda_=details.lambdas, loss=mean)
    training = line(_positions(details), mean, ORANGE, tips).labelled("training")
    yield _validation_chart(details, "loss", "Training and validation loss", [training])
    if second in details.validation:
        yield _validation_chart(details, second, f"Validation {second}", [])


def _validation_chart(details: Details, metric: str, title: str, beneath: list[Layer]) -> Chart:
    curve, x = details.validation[metric], _positions(details)
    figures = tooltips(lambda_=details.lambdas, **{metric: curve.mean})
    tips = [
        f"{tip}, {count:,} non-zero" for tip, count in zip(figures, details.nonzeros, strict=True)
    ]
    layers = [
        *beneath,
        error_bars(x, curve.mean, curve.error, BLUE),
        dots(x, curve.mean, BLUE, tips).labelled("validation"),
        _chosen(details),
    ]
    if short := [index for index, converged in enumerate(details.converged) if not converged]:
        marks = dots([x[i] for i in short], [curve.mean[i] for i in short], RED, size=9)
        layers.append(marks.labelled("not converged"))
    caption = f"Means over the folds, with bars of one standard error.{_zero_note(details)}"
    return Chart(title, caption, _lambda_axis(details), Axis(metric), layers)


def _coefficient_chart(summary: Summary, details: Details) -> Iterator[Chart]:
    if not details.paths:
        return
    x, named, others = _positions(details), [], []
    for index, path in enumerate(details.paths):
        name = shortened(path.feature, 40)
        if isinstance(summary.intercept, list):
            name += f" ({shortened(summary.classes[path.output], 24)})"
        tips = tooltips(name, lambda_=details.lambdas, effect=path.effects)
        if index < NAMED_PATHS:
            named.append(line(x, path.effects, PALETTE[index], tips).labelled(name))
        else:
            others.append(line(x, path.effects, FAINT, tips, width=1.25))
    yield Chart(
        "Coefficient paths",
        f"The strongest {len(details.paths)}, fitted on all training rows. "
        f"Point at a line for its name.{_zero_note(details)}",
        _lambda_axis(details),
        Axis("coefficient \u00d7 standard deviation"),
        [guide("hspan", GREY, y=[0]), *others, *named, _chosen(details)],
    )


def _chosen(details: Details) -> Layer:
    return guide("vspan", INK, x=[_positions(details)[details.chosen]]).labelled("chosen")


def _lambda_axis(details: Details) -> Axis:
    x = _positions(details)
    return replace(log_axis("lambda (weaker to the right)", min(x), max(x)), flipped=True)


def _positions(details: Details) -> list[float]:
    smallest = min((value for value in details.lambdas if value > 0), default=1.0)
    return [value or smallest / 10 for value in details.lambdas]


def _zero_note(details: Details) -> str:
    return " The last point is lambda 0." if 0 in details.lambdas else ""

"""Charts of a regression's predictions."""

from collections.abc import Iterator

from proxflow.metrics.bands import Bands
from proxflow.metrics.residuals import Residuals
from proxflow.report.chart import (
    BLUE,
    INK,
    ORANGE,
    Axis,
    Chart,
    Layer,
    dots,
    error_bars,
    guide,
    line,
    spanning,
    tooltips,
)
from proxflow.report.page import Page
from proxflow.report.scale import Scale, scale_of
from proxflow.results.wording import number


def regression_charts(page: Page) -> Iterator[Chart]:
    found, multiplies = page.details.diagnostics, page.family.link.multiplies
    if found.by_prediction:
        yield _ratios(found.by_prediction) if multiplies else _means(found.by_prediction)
        yield _lift(found.by_rate or found.by_prediction, scale_of(page), page.details.weighted_by)
    # Under a log link, differences hide errors of any factor among the small predictions.
    if found.residuals and not (multiplies and found.by_prediction):
        yield _actual_against_predicted(found.residuals)
        yield _residuals_against_predicted(found.residuals)
        yield _histogram(found.residuals)


def _ratios(bands: Bands) -> Chart:
    x = bands.expected
    ratios = list(map(Scale.ratio, bands.actual, x))
    errors = [Scale.ratio(2 * error, mean) for error, mean in zip(bands.error, x, strict=True)]
    tips = tooltips(expected=x, actual=bands.actual, ratio=ratios)
    return Chart(
        "Calibration",
        "Rows in bands by their prediction. A ratio of 1 is right, and 2 means twice what the "
        "model expects. Bars are two standard errors.",
        spanning("prediction", x[0], x[-1], widest=10),
        Axis("actual / expected"),
        [
            guide("hspan", INK, y=[1]),
            error_bars(x, ratios, errors, BLUE),
            dots(x, ratios, BLUE, tips),
        ],
    )


def _means(bands: Bands) -> Chart:
    x, actual = bands.expected, bands.actual
    return Chart(
        "Calibration",
        "Rows in bands by their prediction. Points on the dashed line mean that predictions are "
        "right on average. Bars are two standard errors.",
        Axis("mean prediction"),
        Axis("actual mean"),
        [
            guide("line", INK, x=[x[0], x[-1]], y=[x[0], x[-1]]),
            error_bars(x, actual, [2 * error for error in bands.error], BLUE),
            dots(x, actual, BLUE, tooltips(expected=x, actual=actual)),
        ],
    )


def _lift(bands: Bands, scale: Scale, weighted_by: str) -> Chart:
    x = list(range(1, len(bands.weight) + 1))
    caption = f"Bands of about equal {'size' if weighted_by == 'rows' else weighted_by}."
    if len(x) > 1 and (lift := scale.ratio(bands.actual[-1], bands.actual[0])):
        caption += f" The highest turns out at {number(lift, 3)} times the lowest."
    tips = tooltips(actual=bands.actual, expected=bands.expected)
    return Chart(
        "Lift",
        caption,
        Axis("band, from the lowest prediction", ticks=[(band, str(band)) for band in x]),
        Axis(scale.mean),
        [
            line(x, bands.expected, BLUE).labelled("expected"),
            dots(x, bands.actual, INK, tips).labelled("actual"),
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
        [_cloud(predicted, actual), guide("line", INK, x=ends, y=ends)],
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
            guide("hspan", INK, y=[0]),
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

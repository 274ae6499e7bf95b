"""Charts that set the winner beside the experiments that differ from it in one respect."""

from collections.abc import Iterator
from typing import Any

from proxflow.report.chart import (
    BLUE,
    PALETTE,
    Axis,
    Chart,
    dots,
    error_bars,
    line,
    tooltips,
)
from proxflow.report.page import Page
from proxflow.results.documents import Summary
from proxflow.results.wording import number, validation_name

SOLVERS = {"auto": "proximal Newton", "fista": "FISTA", "ista": "ISTA", "gd": "gradient descent"}


def convergence_chart(page: Page) -> Iterator[Chart]:
    rivals = _alike(page, "solver.")[: len(PALETTE)]
    histories = [page.details_of(each).history for each in rivals]
    lowest: dict[float | None, float] = {}
    for summary, history in zip(rivals, histories, strict=True):
        seen = [summary.objective, lowest.get(summary.lambda_), *(value for _, value in history)]
        lowest[summary.lambda_] = min((value for value in seen if value is not None), default=0)
    layers = []
    for summary, history, color in zip(rivals, histories, PALETTE, strict=False):
        best = lowest[summary.lambda_]
        # Below rounding there is no gap to speak of, and a log axis has no place for 0.
        points = [
            (step, max((value - best) / (abs(best) or 1), 1e-16))
            for step, value in history
            if value is not None
        ]
        above = [(step, gap) for step, gap in points if gap > 1e-16]
        if points:
            passes, gaps = zip(*(above if len(above) > 1 else points), strict=True)
            tips = tooltips(gap=gaps)
            tips = [f"pass {step:,}: {tip}" for step, tip in zip(passes, tips, strict=True)]
            layers.append(line(passes, gaps, color, tips).labelled(_solver(summary, rivals)))
            if len(passes) <= 40:
                layers.append(dots(passes, gaps, color, tips, size=5))
    if layers:
        most = max(step for history in histories for step, _ in history)
        whole = [(step, str(step)) for step in range(1, most + 1)] if most < 6 else []
        yield Chart(
            "Convergence",
            "The full-data fit at the chosen lambda, against the lowest objective found.",
            Axis("passes", ticks=whole),
            Axis("relative excess of the objective", log=True),
            layers,
        )


def _solver(summary: Summary, rivals: list[Summary]) -> str:
    solver = summary.config["solver"]
    differences = [
        f"{key} {value}"
        for key, value in solver.items()
        if key != "method" and any(each.config["solver"][key] != value for each in rivals)
    ]
    if any(each.lambda_ != summary.lambda_ for each in rivals):
        differences.append(f"lambda {number(summary.lambda_, 3)}")
    return ", ".join([SOLVERS.get(solver["method"], solver["method"]), *differences])


def learning_curve(page: Page) -> Iterator[Chart]:
    board = page.board
    sizes = sorted(_alike(page, "data.fraction"), key=lambda summary: summary.rows)
    if len(sizes) < 2 or board.metric is None:
        return
    rows = [summary.rows for summary in sizes]
    mean = [summary.cv.get(board.metric) for summary in sizes]
    error = [summary.cv_error.get(board.metric) for summary in sizes]
    tips = tooltips(**{board.metric: mean})
    tips = [f"{count:,} rows: {tip}" for count, tip in zip(rows, tips, strict=True)]
    yield Chart(
        "Learning curve",
        "The winning settings at each data.fraction, each with its own choice of lambda.",
        Axis("training rows", log=rows[-1] > 30 * rows[0]),
        Axis(f"{validation_name(page.details, board)} {board.metric}"),
        [error_bars(rows, mean, error, BLUE), line(rows, mean, BLUE), dots(rows, mean, BLUE, tips)],
    )


def _alike(page: Page, free: str) -> list[Summary]:
    """The winner, and the experiments that share its settings but for keys starting with `free`."""

    def fixed(settings: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in settings.items() if not key.startswith(free)}

    if not (page.is_top and page.is_in_grid):
        return [page.summary]
    winner, *others = page.board.standings
    alike = (each.summary for each in others if fixed(each.settings) == fixed(winner.settings))
    return [page.summary, *filter(None, alike)]

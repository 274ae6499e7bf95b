"""The phrases that the terminal and the report share."""

import math

from proxflow.families import family_named
from proxflow.results.documents import Details, Leaderboard, Summary

_ALIASED_SHOWN = 8


def number(value: float | None, digits: int = 4) -> str:
    if value is None or not math.isfinite(value):
        return "n/a"
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}".replace(".e", "e").rstrip(".") if value else "0"


def counted(count: int, noun: str) -> str:
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def model_name(summary: Summary) -> str:
    model = family_named(summary.loss).title
    if not summary.lambda_:
        return f"{model} with no penalty"
    penalty = summary.penalty.replace("_", " ")
    return f"{model} with the {penalty} penalty at lambda {number(summary.lambda_, 3)}"


def model_size(summary: Summary) -> str:
    outputs = len(summary.intercept) if isinstance(summary.intercept, list) else 1
    per_class = f" for each of {outputs} classes" if outputs > 1 else ""
    dropped = f" ({summary.rows_dropped:,} more had no target)" if summary.rows_dropped else ""
    return (
        f"{counted(summary.nonzeros, 'non-zero coefficient')}, "
        f"from {counted(summary.features, 'feature')}{per_class} "
        f"and {counted(summary.rows, 'training row')}{dropped}."
    )


def choice(summary: Summary, details: Details) -> str:
    if not details.folds:
        return "Fitted without validation."
    if len(details.lambdas) == 1:
        return f"Validated on {counted(details.folds, 'fold')}."
    cv = summary.config["cv"]
    rule = "the best" if cv["rule"] == "best" else "the one-standard-error rule on"
    limit = summary.config["model"]["max_features"]
    return (
        f"Chosen among {len(details.lambdas)} lambdas by {rule} {cv['metric']} "
        f"over {counted(details.folds, 'fold')}"
        f"{f', with at most {limit:,} non-zeros' if limit else ''}."
    )


def proof(summary: Summary) -> str:
    """Empty for results from before gaps were recorded, and where nothing was proven."""
    if summary.gap is None or summary.gap > 0.1:
        return ""
    return f"Its objective is proven to be within {max(summary.gap, 1e-16):.0e} of the optimum."


def aliased(summary: Summary) -> str:
    if not summary.aliased:
        return ""
    more = len(summary.aliased) - _ALIASED_SHOWN
    rest = f" and {more:,} more, all in summary.json" if more > 0 else ""
    names = ", ".join(summary.aliased[:_ALIASED_SHOWN])
    return (
        f"Left at 0, as reference levels or because other features add up to them: {names}{rest}."
    )


def contest(board: Leaderboard) -> str:
    failed = sum(standing.summary is None for standing in board.standings)
    experiments = counted(len(board.standings), "experiment")
    place = (
        f"Best of {experiments} by validation {board.metric}"
        if board.metric
        else f"First of {experiments}, which have no validation to rank them by"
    )
    return f"{place}: {board.standings[0].id}.{f' {failed} failed.' if failed else ''}"


def warnings(summary: Summary) -> list[str]:
    if summary.converged or summary.warnings:
        return summary.warnings
    return ["Some fits did not converge. cv.csv marks them."]

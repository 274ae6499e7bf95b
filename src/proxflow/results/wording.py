"""The phrases that the terminal and the report share."""

import math

from proxflow.results.documents import Details, Leaderboard, Summary

_MODELS = {
    "squared": "Linear regression",
    "logistic": "Logistic regression",
    "multinomial": "Multinomial regression",
    "hinge": "Linear SVM",
    "squared_hinge": "Squared-hinge SVM",
    "poisson": "Poisson regression",
}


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
    model = _MODELS.get(summary.loss, f"A model of the {summary.loss} loss")
    if summary.penalty == "none":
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

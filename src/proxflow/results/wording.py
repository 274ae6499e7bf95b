"""The phrases that the terminal and the report share."""

import math

from proxflow.families import family_named
from proxflow.results.documents import Details, Leaderboard, Summary
from proxflow.results.leaderboard import places

_ALIASED_SHOWN = 8
_ANY_REGRESSION = ("r2", "rmse", "mae", "mse", "loss")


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
    model += "".join(f" ({key} {value:g})" for key, value in summary.parameters.items())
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


def score_names(summary: Summary) -> list[str]:
    """A regression leads with its family's own metrics, such as the deviance."""
    names = list(summary.cv | summary.test)
    if summary.classes:
        return names
    own = [name for name in names if name not in _ANY_REGRESSION]
    return own + [name for name in _ANY_REGRESSION if name in names]


def is_tuned(details: Details, board: Leaderboard) -> bool:
    """Whether the validation rows chose among lambdas, thresholds or experiments."""
    rivals = sum(standing.error is None for standing in board.standings)
    best = board.standings[0].summary
    has_tuned_threshold = best is not None and best.config["model"].get("threshold") == "auto"
    return details.folds > 0 and (max(len(details.lambdas), rivals) > 1 or has_tuned_threshold)


def validation_name(details: Details, board: Leaderboard) -> str:
    return "tuned validation" if is_tuned(details, board) else "validation"


def caveats(summary: Summary, details: Details, board: Leaderboard) -> list[str]:
    """How far the scores can be trusted."""
    sentences = []
    if is_tuned(details, board):
        sentences.append("Tuned scores lean to the good side, as the same folds chose the model.")
    if summary.nested:
        outer = counted(len(summary.outer_folds), "outer fold")
        sentences.append(f"Nested scores come from {outer}, each left out of the choice it scores.")
    if summary.test:
        rows = counted(summary.test_rows, "test row") if summary.test_rows else "test rows"
        sentences.append(f"The {rows} had no part in any choice.")
    return sentences


def contest(summary: Summary, details: Details, board: Leaderboard) -> str:
    """Where the summary's experiment stands in the grid."""
    by_id = places(board)
    place, failed = by_id[summary.experiment], len(board.standings) - len(by_id)
    experiments = counted(len(board.standings), "experiment")
    if board.metric:
        rank = "Best" if place.rank == 1 else f"Rank {place.rank}"
        standing = f"{rank} of {experiments} by {validation_name(details, board)} {board.metric}"
    else:
        rank = "First" if place.rank == 1 else f"Number {place.rank}"
        standing = f"{rank} of {experiments}, which have no validation to rank them by"
    sentences = [f"{standing}: {summary.experiment}."]
    if place.is_tied:
        others = counted(sum(each.is_tied for each in by_id.values()) - 1, "other")
        rivals = others if place.rank == 1 else "the best"
        sentences.append(f"It ties with {rivals}, within one standard error.")
    return " ".join(sentences + [f"{failed} failed."] * bool(failed))


def warnings(summary: Summary) -> list[str]:
    if summary.converged or summary.warnings:
        return summary.warnings
    return ["Some fits did not converge. cv.csv marks them."]

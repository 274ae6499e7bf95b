"""The order of a grid's experiments, by one validation metric that they have in common."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from proxflow.errors import ConfigError
from proxflow.metrics import higher_is_better
from proxflow.results.documents import Leaderboard, Standing, Summary
from proxflow.spreadsheet import write_csv


def rank(standings: Sequence[Standing], named: str | None) -> Leaderboard:
    """`named` is the user's own `cv.metric`. Ties keep the order of the grid."""
    summaries = [each.summary for each in standings if each.summary]
    _check_one_task(summaries)
    metric = _common_metric(summaries, named)

    def place(standing: Standing) -> tuple[bool, float]:
        summary = standing.summary
        return summary is None, _cost(summary.cv if summary else {}, metric or "")

    return Leaderboard(metric=metric, standings=sorted(standings, key=place))


def nested_scores(board: Leaderboard) -> dict[str, float]:
    """Each outer fold scores the experiment that its own inner folds rank first."""
    from proxflow.selection.choice import mean_scores  # Reading results needs no compiler.

    metric = board.metric or ""
    # In the order of their ids, since the board's own order has seen every outer fold's rows.
    standings = sorted(board.standings, key=lambda each: each.id)
    rivals = zip(*(each.summary.outer_folds for each in standings if each.summary), strict=True)
    winners = (min(folds, key=lambda fold: _cost(fold.inner, metric)) for folds in rivals)
    return mean_scores([fold.outer for fold in winners])


def _cost(scores: Mapping[str, float | None], metric: str) -> float:
    if (score := scores.get(metric)) is None:
        return math.inf
    return -score if higher_is_better(metric) else score


def _check_one_task(summaries: Sequence[Summary]) -> None:
    """The config alone does not tell which task `loss: auto` stands for."""
    if len({bool(summary.classes) for summary in summaries}) > 1:
        losses = " and ".join(sorted({summary.loss for summary in summaries}))
        raise ConfigError(
            "grid.model.loss",
            f"it gives {losses} on this target, and no metric compares regression with "
            "classification. Use a config for each.",
        )


def _common_metric(summaries: Sequence[Summary], named: str | None) -> str | None:
    if not any(summary.cv for summary in summaries):
        return None
    if named not in (None, "loss"):
        return named
    one_loss = len({summary.loss for summary in summaries}) == 1
    weightings = [summary.config["model"]["class_weight"] for summary in summaries]
    if one_loss and (named or all(weighting == weightings[0] for weighting in weightings)):
        return "loss"
    return {0: "rmse", 2: "auc"}.get(len(summaries[0].classes), "accuracy")


@dataclass(frozen=True)
class Place:
    rank: int
    """Equal scores share one."""
    is_tied: bool
    """Whether it is one of several that are within the best one's standard error of it."""


def places(board: Leaderboard) -> dict[str, Place]:
    """Of the experiments that finished, by their ids."""
    summaries = {each.id: each.summary for each in board.standings if each.summary}
    metric = board.metric or ""
    scores = [summary.cv.get(metric) for summary in summaries.values()]
    error = next(iter(summaries.values())).cv_error.get(metric) or 0
    near = [score is not None and abs(score - (scores[0] or 0)) <= error for score in scores]
    return {
        name: Place(
            1 + (index if score is None else scores.index(score)), is_near and sum(near) > 1
        )
        for index, (name, score, is_near) in enumerate(zip(summaries, scores, near, strict=True))
    }


def setting_keys(board: Leaderboard) -> list[str]:
    return list(dict.fromkeys(key for each in board.standings for key in each.settings))


def setting_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def write_leaderboard(folder: Path, board: Leaderboard) -> None:
    board.write(folder)
    rows = [_row(place, each, board.metric) for place, each in enumerate(board.standings, 1)]
    figures = dict.fromkeys(key for row in rows for key in row)
    names = dict.fromkeys(["rank", "experiment", *setting_keys(board), *figures, "error"])
    write_csv(folder / "leaderboard.csv", {name: [row.get(name) for row in rows] for name in names})


def _row(place: int, standing: Standing, metric: str | None) -> dict[str, Any]:
    row = {"experiment": standing.id} | {k: setting_text(v) for k, v in standing.settings.items()}
    if (summary := standing.summary) is None:
        return row | {"error": standing.error}
    return row | {
        "rank": place,
        "metric": metric,
        "score": summary.cv.get(metric or ""),
        "score_error": summary.cv_error.get(metric or ""),
        "loss": summary.loss,
        "penalty": summary.penalty,
        "lambda": summary.lambda_,
        "nonzeros": summary.nonzeros,
        "rows": summary.rows,
        "converged": summary.converged,
        **{name: value for name, value in summary.cv.items() if name != "loss"},
    }

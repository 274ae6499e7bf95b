"""What the terminal says last: what was chosen, how good it is, and where the files are."""

from collections.abc import Iterator
from pathlib import Path

from proxflow.results import wording
from proxflow.results.documents import Details, Leaderboard, Summary
from proxflow.results.wording import number

FAILURES_SHOWN = 5


def closing_summary(folder: Path) -> str:
    summary, details, board = Summary.read(folder), Details.read(folder), Leaderboard.read(folder)
    paragraphs = [
        _model(summary, details, board),
        _scores(summary, details, board),
        _troubles(summary, board),
        _files(folder),
    ]
    texts = ("\n".join(map(_printable, lines)) for lines in paragraphs)
    return "\n\n".join(filter(None, texts))


def _model(summary: Summary, details: Details, board: Leaderboard) -> Iterator[str]:
    yield f"{summary.name}: {wording.model_name(summary)}"
    yield f"  {wording.model_size(summary)}"
    yield f"  {wording.choice(summary, details)}"
    yield from (f"  {line}" for line in (wording.proof(summary), wording.aliased(summary)) if line)
    if len(board.standings) > 1:
        yield f"  {wording.contest(summary, details, board)}"
    if summary.positive is not None:
        yield f"  The positive class is {summary.positive!r}."
    if summary.config["model"].get("threshold") == "auto":
        yield f"  The tuned threshold is {number(summary.threshold)}."


def _scores(summary: Summary, details: Details, board: Leaderboard) -> Iterator[str]:
    names = wording.score_names(summary)
    columns = [["", *names]]
    if summary.cv:
        scores = (
            f"{number(summary.cv.get(name))} +- {number(summary.cv_error.get(name), 2)}"
            for name in names
        )
        heading = wording.validation_name(details, board)
        columns.append([heading, *(score.removesuffix(" +- n/a") for score in scores)])
    if summary.nested:
        columns.append(["nested", *(number(summary.nested.get(name)) for name in names)])
    if summary.test:
        columns.append(["test", *(number(summary.test.get(name)) for name in names)])
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    for row in zip(*padded, strict=True):
        yield f"  {'   '.join(row)}".rstrip()
    yield from (f"  {caveat}" for caveat in wording.caveats(summary, details, board))


def _troubles(summary: Summary, board: Leaderboard) -> Iterator[str]:
    for warning in wording.warnings(summary):
        yield f"Warning: {warning}"
    others = [each.summary for each in board.standings[1:] if each.summary]
    if short := sum(not other.converged for other in others):
        experiments = wording.counted(short, "other experiment")
        yield f"Warning: fits did not converge in {experiments}; see leaderboard.csv."
    failures = [each for each in board.standings if each.error is not None]
    for failure in failures[:FAILURES_SHOWN]:
        yield f"Failed: {failure.id}: {failure.error}"
    if len(failures) > FAILURES_SHOWN:
        yield f"leaderboard.csv lists {len(failures) - FAILURES_SHOWN} more that failed."


def _files(folder: Path) -> Iterator[str]:
    yield f"Report   {folder / 'report.html'}"
    yield f"Model    {folder / 'model'}"
    yield f"Tables   {folder} (summary.json, coefficients.csv, effects.csv, cv.csv and others)"


def _printable(line: str) -> str:
    """Names come from the user's data, and must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in line)

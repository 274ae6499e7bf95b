"""Every metric of a task, for many models and folds at once."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from proxflow.arrays import Floats
from proxflow.data.executor import Executor
from proxflow.errors import ProxflowError
from proxflow.metrics.decisions import DecisionSums
from proxflow.metrics.names import DECISIONS, ERRORS, RANKINGS, metric_names
from proxflow.metrics.ranking import CONTEST_BYTES, EdgeSearch, Entries, RankCounts
from proxflow.metrics.scores import Scored, ScoreSource, Task
from proxflow.metrics.sums import ErrorSums, LossSums, Sums
from proxflow.metrics.tally import tally, tally_all

_SUMS: dict[type[Sums], tuple[str, ...]] = {
    LossSums: ("loss", "log_loss", "pinball", "deviance"),
    DecisionSums: DECISIONS,
    ErrorSums: ERRORS,
}


def measure(
    task: Task,
    source: ScoreSource,
    executor: Executor,
    folds: int = 1,
    models: int = 1,
    names: Sequence[str] | None = None,
) -> dict[str, Floats]:
    """Each of `names` (by default all that apply) as (models, folds); NaN where undefined.

    It takes one pass, and one more for `auc` or `pr_auc`.
    """
    names = _checked(task, names)
    starts: list[Callable[[], Sums | RankCounts]] = [
        partial(kind, task, folds, models) for kind, gives in _SUMS.items() if {*gives} & {*names}
    ]
    if {*RANKINGS} & {*names}:
        enter = partial(_enter_fold, task)
        edges = tally("rank", source, executor, partial(EdgeSearch, enter, folds, models)).edges()
        starts.append(partial(RankCounts, enter, edges))
    found: dict[str, Floats] = {}
    for filled in tally_all("measure", source, executor, starts):
        found |= filled.metrics()
    return {name: found[name] for name in names}


def bytes_per_model(task: Task, folds: int, names: Sequence[str] | None = None) -> int:
    """What `measure` holds in each task for one model, whatever the number of rows.

    The block in hand comes on top: allow four times the size of its margins.
    """
    ranks = CONTEST_BYTES if {*RANKINGS} & {*_checked(task, names)} else 0
    return folds * (ranks + 64 * (1 + len(task.classes)))


def _checked(task: Task, names: Sequence[str] | None) -> Sequence[str]:
    known = metric_names(task)
    for name in names or ():
        if name not in known:
            raise ProxflowError(
                f"The metric {name} does not apply to the {task.loss} loss on this target. "
                f"Set cv.metric to one of {', '.join(known)}."
            )
    return known if names is None else names


def _enter_fold(task: Task, block: Scored) -> Iterator[Entries]:
    yield Entries(block.fold, task.score(block.margins), block.y == task.positive)

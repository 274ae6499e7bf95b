"""What each rule does: load its inputs from the cache, call the library, and store the result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from proxflow.config import Config
from proxflow.data.design import Design, Scaling
from proxflow.data.table import Labels, Table
from proxflow.effects import Fitted
from proxflow.errors import ProxflowError
from proxflow.features import Featurizer, featurize, idle_keys, scale
from proxflow.features.names import remembering
from proxflow.ingest import format_notes, ingest, ingest_like
from proxflow.ingest.targets import doubt_about_survival, doubt_about_target, refuse_missing_code
from proxflow.metrics import ScoreSource
from proxflow.model import Model, build_model
from proxflow.ownership import checksum
from proxflow.penalties.kinds import penalty_kind
from proxflow.pipeline.cache import FILES, files_in
from proxflow.pipeline.names import names_of
from proxflow.pipeline.neighbours import Origin, earlier_path
from proxflow.pipeline.parsed import parsed_files
from proxflow.pipeline.plan import fits_entry
from proxflow.pipeline.work import Made, Work
from proxflow.results import write_experiment
from proxflow.results.examination import examine, finished_model
from proxflow.results.wording import counted, number
from proxflow.scoring import score_table
from proxflow.scoring.out_of_fold import write_predictions
from proxflow.selection import (
    FitCache,
    FittedPath,
    Problem,
    check_metric,
    conclude,
    fit_path,
    pose,
    resolve_task,
    validation_scores,
)
from proxflow.selection.out_of_fold import out_of_fold
from proxflow.split import Split, split


def _ingest(work: Work) -> Made:
    files = {"path": work.plan.train.paths, "samples": work.plan.study.config.data.samples}
    data = work.job.config.data.model_copy(update=files)
    with parsed_files(work, work.plan.train) as caches:
        table = ingest(data, work.sink, work.executor, caches)
    work.save(table)
    work.say(format_notes(table.notes))
    return Made(_size(table))


def _ingest_test(work: Work) -> Made:
    schema, test = work.load("ingest", Table).schema, work.plan.test
    data = work.job.config.data
    with parsed_files(work, test) as caches:
        table = ingest_like(schema, test.paths, data, work.sink, work.executor, caches)
    work.save(table)
    return Made(_size(table))


def _size(table: Table) -> str:
    dropped = f"; {table.rows_dropped:,} with no target dropped" if table.rows_dropped else ""
    panel = table.schema.panel
    columns = f" of {counted(len(panel.names), panel.kind)}" if panel else ""
    return f"{sum(chunk.rows for chunk in table.chunks):,} rows{columns}{dropped}"


def _split(work: Work) -> Made:
    table, config = work.load("ingest", Table), work.job.config
    _check_tasks(work, table.labels)
    if doubt := doubt_about_survival(table.schema, len(table.labels.names) if table.labels else 0):
        work.say(doubt)
    parts = split(table, config.data, config.cv, work.sink, work.executor)
    work.save(parts)
    held = f"; {parts.holdout_rows:,} rows held out" if parts.holdout_rows else ""
    return Made(f"{len(parts.folds.validated) or 'no'} folds{held}")


def _featurize(work: Work) -> Made:
    table, parts = work.load("ingest", Table), work.load("split", Split)
    _check_tasks(work, table.labels)
    featurizer, design = featurize(table, parts, work.job.config.features, work.sink, work.executor)
    work.save(featurizer, design)
    for key in sorted(idle_keys(featurizer)):
        if f"features.{key}" in work.plan.study.config.grid:
            work.say(f"The grid varies features.{key}, which has no effect on these columns.")
    return Made(f"{design.features:,} features")


def _scale(work: Work) -> Made:
    featurizer, design = work.load("featurize", Featurizer), work.load("featurize", Design)
    features = work.job.config.features
    work.save(scale(featurizer, design, features, work.sink, work.executor))
    return Made(f"scaling: {features.scaling}")


def _check_tasks(work: Work, labels: Labels | None) -> None:
    """Refuse at once if the labels suit none of the models that wait for this job."""
    refusals = []
    experiments = work.plan.served_by(work.job)
    for config in (experiment.config for experiment in experiments):
        try:
            refuse_missing_code(_unexplained_values(labels, config))
            check_metric(resolve_task(labels, config.data, config.model), config.cv)
        except ProxflowError as refusal:
            refusals.append(refusal)
    if len(refusals) == len(experiments):
        raise refusals[0]


def _unexplained_values(labels: Labels | None, config: Config) -> tuple[float, ...]:
    """The target's distinct numbers, unless the config says what to make of them."""
    if config.model.loss != "auto" or config.data.target in config.data.numeric:
        return ()
    return (labels and labels.values) or ()


@dataclass(frozen=True)
class Effort:
    passes: int


@dataclass(frozen=True)
class _Fitted:
    problem: Problem
    path: FittedPath


def _fit(work: Work) -> Made:
    fitted = _fitted(work)
    fits, passes = fitted.path.fits_computed, fitted.path.passes
    work.save(Effort(passes))
    handover = replace(fitted, path=replace(fitted.path, fits_computed=0, passes=0))
    return Made(f"{counted(fits, 'new fit')}, {counted(passes, 'pass')}", fits, handover=handover)


def _fitted(work: Work) -> _Fitted:
    """Fits that are stored already cost no pass."""
    config = work.job.config
    design, scaling = work.load("featurize", Design), work.load("scale", Scaling)
    task = resolve_task(design.labels, config.data, config.model)
    if config.model.loss == "auto":
        kind = f"{len(task.classes)} classes" if task.classes else "numbers"
        work.say(f"The target holds {kind}, so the loss is {task.loss}. model.loss changes that.")
    values = _unexplained_values(design.labels, config)
    refuse_missing_code(values)
    if doubt := doubt_about_target(values):
        work.say(doubt)
    idle = idle_keys(work.load("featurize", Featurizer))
    entry = fits_entry(work.job.inputs["scale"], config, task.loss, task.positive, idle)
    fits, penalty = work.use(entry), penalty_kind(config.model)
    shrinking = bool(penalty.l1_share), penalty.is_adaptive
    meaning = (task.loss, config.data.target, *task.classes, task.positive, *shrinking)
    origin = Origin.of(work.job.lineage["fit"], tuple(map(str, meaning)))
    if work.job.stage == "fit":
        origin.note_in(fits)
    if isinstance(work.handed, _Fitted) and work.handed.problem.model == config.model:
        check_metric(task, config.cv)
        return work.handed
    cache = FitCache(fits)
    problem = pose(design, scaling, task, config.model, config.solver, work.executor, cache)
    find_earlier = partial(earlier_path, work.cache, origin, entry, work.executor)
    return _Fitted(problem, fit_path(problem, config.cv, cache, find_earlier))


def _aggregate(work: Work) -> Made:
    config, folder = work.job.config, work.folder / FILES
    fitted = _fitted(work)
    problem, path = fitted.problem, fitted.path
    passes = path.passes + work.load("fit", Effort).passes
    outcome = conclude(problem, replace(path, passes=passes), config.cv)
    table, featurizer = work.load("ingest", Table), work.load("featurize", Featurizer)
    design, scaling, task, final = problem.design, problem.scaling, outcome.task, outcome.final
    model = build_model(
        featurizer, design, scaling, table.schema, config.data, task, final.weights, final.intercept
    )
    parts = work.load("split", Split)
    trained = Fitted(model, final.weights, table, parts, featurizer, design, scaling)
    names = remembering(partial(names_of, work, featurizer, design, table))
    test = _test_scores(work, model, table)
    write_experiment(folder, examine(trained, problem, path, outcome, names, test))
    finished_model(trained, problem, path, outcome, names).save(folder / "model")
    if config.cv.predictions:
        scores = validation_scores(problem, path, outcome)
        write_predictions(folder, model, out_of_fold(problem, scores, table, parts))
    sums = {str(file.relative_to(folder)): checksum(file) for file in files_in(folder)}
    chosen = f"lambda {number(outcome.scores.lambdas[outcome.chosen], 3)}"
    if (metric := config.cv.metric) in outcome.cv:
        tuned = "tuned " if len(outcome.scores.lambdas) > 1 else ""
        chosen += f", {tuned}validation {metric} {number(outcome.cv[metric])}"
    return Made(chosen, path.fits_computed, sums)


def _test_scores(work: Work, model: Model, table: Table) -> ScoreSource | None:
    if "ingest_test" in work.job.inputs:
        return score_table(model, work.load("ingest_test", Table), work.executor, sink=work.sink)
    parts = work.load("split", Split)
    if not parts.holdout_rows:
        return None
    return score_table(model, table, work.executor, only=parts, sink=work.sink)


STAGES: dict[str, Callable[[Work], Made]] = {
    "ingest": _ingest,
    "ingest_test": _ingest_test,
    "split": _split,
    "featurize": _featurize,
    "scale": _scale,
    "fit": _fit,
    "aggregate": _aggregate,
}

"""The jobs of a study. A key is a digest of all that can change a job's output, and no more."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from proxflow.config import Config
from proxflow.config.effects import DEFAULTS, setting, with_settings
from proxflow.config.grid import Experiment
from proxflow.config.study import Study
from proxflow.config.validation import KEYS
from proxflow.data.groups import FORMAT
from proxflow.pipeline.cache import FITS, key_of
from proxflow.pipeline.inputs import Inputs

VERSIONS = {
    "ingest": 6,
    "ingest_test": 6,
    "split": 3,
    "featurize": 5,
    "scale": 2,
    "fit": 3,
    "aggregate": 7,
    "leaderboard": 3,
}
"""Raise a stage's version with any change to what it writes. Later stages follow by themselves."""
STAGES = tuple(stage for stage in VERSIONS if stage != "leaderboard")
"""Those whose jobs write a cache entry."""


def _section(name: str, *, but: Iterable[str] = ()) -> tuple[str, ...]:
    left_out = {f"{name}.{key}" for key in but}
    return tuple(key for key in KEYS if key.startswith(f"{name}.") and key not in left_out)


_READING = _section("data", but=("path", "samples", "test", "holdout", "fraction", "positive"))
_SPLITTING = (
    "data.holdout",
    "data.fraction",
    *_section("cv", but=("metric", "rule", "predictions")),
)
_FEATURIZING = _section("features", but=("scaling", "idf"))
_ONE_FIT = (
    *_section("model", but=("lambdas", "threshold", "max_features", "relax", "errors")),
    *_section("solver"),
)
_PATH = (*_ONE_FIT, "data.positive", "model.lambdas", "model.max_features", "model.relax")
_CHOICE = (*_PATH, "model.threshold", "model.errors", *_section("cv"))


@dataclass(frozen=True)
class Job:
    stage: str
    key: str
    config: Config
    """Only settings that the key covers. The rest are defaults, so none can leak into a cache."""
    inputs: Mapping[str, "Job"]
    """By stage."""

    @property
    def entry(self) -> str:
        return f"{self.stage}/{self.key}"

    @property
    def entries(self) -> list[str]:
        return [job.entry for job in self.lineage.values()]

    @cached_property
    def lineage(self) -> dict[str, "Job"]:
        """This job and all that it rests on, by stage, earliest first."""
        earlier = {s: j for job in self.inputs.values() for s, j in job.lineage.items()}
        jobs = earlier | {self.stage: self}
        return {stage: jobs[stage] for stage in VERSIONS if stage in jobs}


@dataclass(frozen=True)
class Plan:
    study: Study
    train: Inputs
    test: Inputs
    outcomes: Mapping[str, Job]
    """The `aggregate` job of each experiment that can run, by its id."""

    @cached_property
    def jobs(self) -> dict[str, Job]:
        """By entry. A job comes after its inputs."""
        return {job.entry: job for last in self.outcomes.values() for job in last.lineage.values()}

    @cached_property
    def key(self) -> str:
        """Changes whenever the files under results/<name>/ would."""
        experiments = [(e.id, e.refusal) for e in self.study.experiments]
        outcomes = [job.key for job in self.outcomes.values()]
        record = (self.digests, self.study.named_metric)
        return key_of(VERSIONS["leaderboard"], experiments, outcomes, record)

    @property
    def digests(self) -> dict[str, str]:
        return self.train.digests | self.test.digests

    @property
    def local_files(self) -> list[Path]:
        given = (*self.train.files, *self.test.files)
        return [file.local for each in given for file in (each, *each.members) if file.local]

    def served_by(self, job: Job) -> list[Experiment]:
        lineages = {name: last.lineage for name, last in self.outcomes.items()}
        served = {name for name, jobs in lineages.items() if jobs[job.stage].key == job.key}
        return [experiment for experiment in self.study.experiments if experiment.id in served]


def plan_jobs(study: Study, train: Inputs, test: Inputs) -> Plan:
    runnable = (experiment for experiment in study.experiments if experiment.refusal is None)
    return Plan(study, train, test, {e.id: _chain(e.config, train, test) for e in runnable})


def fits_entry(scale: Job, config: Config, loss: str, positive: int, idle: set[str]) -> str:
    """Where the single fits go. Every path over the same objective shares them.

    `idle` names the `features` keys that have no effect on this data.
    """
    resolved = with_settings(config, {"model.loss": loss})
    features = scale.config.features.model_dump(exclude=idle)
    more = (positive, features, VERSIONS["featurize"], VERSIONS["scale"])
    return f"{FITS}/{_job('fit', resolved, _ONE_FIT, [scale.lineage['split']], more).key}"


def _chain(config: Config, train: Inputs, test: Inputs) -> Job:
    ingest = _job("ingest", config, _READING, [], train.identity)
    split = _job("split", config, (*_READING, *_SPLITTING), [ingest])
    featurize = _job("featurize", config, _FEATURIZING, [ingest, split])
    scale = _job("scale", config, _section("features"), [featurize])
    fit = _job("fit", config, (*_READING, *_path_keys(config)), [featurize, scale])
    inputs = [ingest, split, featurize, scale, fit]
    if test.files:
        inputs.append(_job("ingest_test", config, _READING, [ingest], test.identity))
    return _job("aggregate", config, (*_READING, *_SPLITTING, *_CHOICE), inputs)


def _path_keys(config: Config) -> tuple[str, ...]:
    """An automatic path goes on while its metric is still best at the end."""
    follows_metric = config.model.lambdas == "auto" and config.cv.metric != "loss"
    return (*_PATH, "cv.metric", "model.threshold") if follows_metric else _PATH


def _job(
    stage: str, config: Config, keys: tuple[str, ...], inputs: list[Job], more: object = None
) -> Job:
    seen = with_settings(DEFAULTS, {key: setting(config, key) for key in keys})
    settings = seen.model_dump(include={key.partition(".")[0] for key in keys})
    key = key_of(stage, VERSIONS[stage], FORMAT, [job.key for job in inputs], settings, more)
    return Job(stage, key, seen, {job.stage: job for job in inputs})

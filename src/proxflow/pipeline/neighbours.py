"""The stored path that is nearest to one about to be fitted, under other settings."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from proxflow.config.effects import DEFAULTS, setting
from proxflow.config.validation import KEYS
from proxflow.data.design import Design, Scaling
from proxflow.data.executor import Executor
from proxflow.data.store import load_record, save_record
from proxflow.data.table import Table
from proxflow.errors import DamagedStoreError
from proxflow.features import Featurizer
from proxflow.features.matching import Vocabulary, match_features
from proxflow.features.unhash import Naming
from proxflow.pipeline.cache import FITS, Cache
from proxflow.pipeline.plan import Job
from proxflow.selection import FitCache
from proxflow.selection.earlier import EarlierPath

T = TypeVar("T")

_RECORD = "origin"


@dataclass(frozen=True)
class Origin:
    """What the fits in one entry were made from."""

    task: tuple[str, ...]
    """The loss, the target, its classes, and whether the penalty selects or adapts. Under others,
    a coefficient means something else, or a start has far too many."""
    settings: Mapping[str, str]
    """Those that are not at their defaults."""
    entries: Mapping[str, str]
    """By stage. They say which feature each coefficient belongs to, and how it is scaled."""

    @classmethod
    def of(cls, fit: Job, task: tuple[str, ...]) -> "Origin":
        settings = {
            key: repr(value)
            for job in fit.lineage.values()
            for key in KEYS
            if (value := setting(job.config, key)) != setting(DEFAULTS, key)
        }
        entries = {stage: job.entry for stage, job in fit.lineage.items() if job is not fit}
        return cls(task, settings, entries)

    def serves(self, wanted: "Origin") -> bool:
        """The folds must be the very same. Where several models are equally good, a start that
        has seen a fold's validation rows would pick the one that suits them."""
        return self.task == wanted.task and self.entries["split"] == wanted.entries["split"]

    def distance(self, other: "Origin") -> int:
        """The number of settings that differ."""
        return len({key for key, _ in self.settings.items() ^ other.settings.items()})

    def note_in(self, fits: Path) -> None:
        save_record(fits, _RECORD, self)


@dataclass(frozen=True)
class StoredPath:
    entry: str
    origin: Origin


def nearest_path(cache: Cache, wanted: Origin, own_entry: str) -> StoredPath | None:
    """Of those that serve and have a fit, and whose features are still in the cache."""
    found = []
    for folder in cache.root.glob(f"{FITS}/*/"):
        with suppress(DamagedStoreError):
            path = StoredPath(f"{FITS}/{folder.name}", load_record(folder, _RECORD, Origin))
            whole = all(cache.receipt_path(e).exists() for e in path.origin.entries.values())
            alike = path.origin.serves(wanted) and path.entry != own_entry
            if alike and whole and any(folder.glob("lambda-*")):
                found.append(path)
    return min(found, key=lambda path: (wanted.distance(path.origin), path.entry), default=None)


def earlier_path(
    cache: Cache, wanted: Origin, own_entry: str, executor: Executor
) -> EarlierPath | None:
    """The nearest path, with its features matched to the wanted ones. None if it is damaged."""
    if (nearest := nearest_path(cache, wanted, own_entry)) is None:
        return None
    origin = nearest.origin
    try:
        design = _load(cache, origin, "featurize", Design)
        scaling, known = (
            _load(cache, origin, "scale", Scaling),
            _vocabulary(cache, origin, executor),
        )
    except DamagedStoreError:
        return None
    matches = match_features(_vocabulary(cache, wanted, executor), known)
    return EarlierPath(FitCache(cache.folder(nearest.entry)), design, scaling, matches)


def _vocabulary(cache: Cache, origin: Origin, executor: Executor) -> Vocabulary:
    return Vocabulary(
        _load(cache, origin, "featurize", Featurizer),
        Naming(_load(cache, origin, "ingest", Table), executor),
        _load(cache, origin, "featurize", Design).addresses,
    )


def _load(cache: Cache, origin: Origin, stage: str, cls: type[T]) -> T:
    return load_record(cache.folder(origin.entries[stage]), cls.__name__.lower(), cls)

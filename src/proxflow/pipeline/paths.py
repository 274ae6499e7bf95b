"""The files that the rules declare."""

from dataclasses import dataclass
from pathlib import Path

from snakemake.io import local

from proxflow.config import DataConfig
from proxflow.pipeline.cache import Cache
from proxflow.pipeline.publication import Publication

NOTES = Path(".snakemake/proxflow")
"""Digests, logs and locks: all that is neither a result nor a job's output."""


@dataclass(frozen=True)
class Paths:
    """Each is `local`, so that neither a module's prefix nor a storage provider moves it."""

    cache: Cache
    publication: Publication
    is_module: bool

    def done(self, stage: str, key: str = "{key}") -> str:
        """Modules share the cache, but no two rules may have the same output."""
        entry = f"{stage}/{key}"
        if self.is_module:
            return _local(self.cache.marker_path(entry, self._name))
        return _local(self.cache.receipt_path(entry))

    def stamp(self, key: str = "{key}") -> str:
        return _local(self.publication.stamp(key))

    def result(self, file: str) -> str:
        return _local(self.publication.folder / file)

    def data(self, config: DataConfig) -> list[str]:
        """The data files that a rule of a surrounding workflow could make."""
        paths = (*config.path, *config.test)
        return [_local(p) for p in paths if "://" not in p and not set(p) & set("*?[{}")]

    def data_ready(self) -> str:
        return _local(NOTES / f"{self._name}.data")

    def log(self, job: str) -> str:
        return _local(NOTES / "logs" / self._name / f"{job}.log")

    @property
    def _name(self) -> str:
        return self.publication.folder.name


def _local(path: Path | str) -> str:
    return local(str(path))  # type: ignore[no-any-return]

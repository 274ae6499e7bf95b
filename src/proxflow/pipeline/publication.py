"""results/<name>/, and the notes in it that say which plan it shows."""

import json
import shutil
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from proxflow.pipeline.cache import Cache, files_in, write_json

REPORT = "report.html"
STAMP = ".shows-"
_MANIFEST = ".manifest.json"


@dataclass(frozen=True)
class Manifest:
    files: list[str]
    entries: list[str]
    """The cache entries behind them, which pruning keeps."""
    failed: list[str]
    """Experiments that the next run tries again."""


@dataclass(frozen=True)
class Publication:
    """The empty file `.shows-<plan key>` exists only while the folder holds that plan's results.

    It is the output that Snakemake knows. Snakemake deletes outputs before their job starts,
    so declaring the results themselves would lose them to a run that then fails.
    """

    folder: Path

    def stamp(self, key: str) -> Path:
        return self.folder / f"{STAMP}{key}"

    def manifest(self) -> Manifest | None:
        try:
            return Manifest(**json.loads((self.folder / _MANIFEST).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def replace(self, draft: Path, key: str, entries: Iterable[str], failed: list[str]) -> None:
        """Move the draft's files in. Files that the user has put in the folder stay."""
        files = [path.relative_to(draft).as_posix() for path in files_in(draft)]
        self._withdraw()
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / REPORT).unlink(missing_ok=True)
        for path in list(draft.iterdir()):
            old = self.folder / path.name
            if old.is_dir():
                old.rename(draft / f".old-{path.name}")
            path.replace(old)
        write_json(self.folder / _MANIFEST, asdict(Manifest(files, sorted(entries), failed)))
        shutil.rmtree(draft)
        self.stamp(key).touch()

    def withdraw_if_incomplete(self) -> None:
        """Have the next run publish again if an experiment failed or a file has gone."""
        manifest = self.manifest()
        if (
            manifest is None
            or manifest.failed
            or not all((self.folder / file).exists() for file in manifest.files)
        ):
            self._withdraw()

    def _withdraw(self) -> None:
        for stamp in list(self.folder.glob(f"{STAMP}*")):
            stamp.unlink()


def entries_in_use(cache: Cache) -> set[str]:
    manifests = (Publication(folder).manifest() for folder in cache.results.glob("*/"))
    return {entry for manifest in manifests if manifest for entry in manifest.entries}

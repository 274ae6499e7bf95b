"""results/<name>/, and the notes in it that say which plan it shows."""

import json
import shutil
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from proxflow.pipeline.cache import Cache, files_in, write_json

REPORT = "report.html"
_SUMMARY = "summary.json"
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
        """Move the draft's files in, and delete our earlier ones. The user's own files stay."""
        new = Manifest(_names_in(draft), sorted(entries), failed)
        ours = set((self.manifest() or new).files)
        ours |= {name.replace(_SUMMARY, REPORT) for name in ours}  # Drawn after publication.
        stale = ours.intersection(_names_in(self.folder)).difference(new.files)
        self._withdraw()
        # Until the stale files are gone they are listed too, in case this run is killed.
        write_json(self.folder / _MANIFEST, asdict(new) | {"files": [*new.files, *stale]})
        for name in new.files:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(self.folder / name)
        for name in stale:
            self._delete(Path(name))
        write_json(self.folder / _MANIFEST, asdict(new))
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

    def _delete(self, file: Path) -> None:
        """With the folders that it leaves empty."""
        (self.folder / file).unlink()
        for parent in file.parents[:-1]:
            if not any((self.folder / parent).iterdir()):
                (self.folder / parent).rmdir()


def _names_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in files_in(folder)]


def entries_in_use(cache: Cache) -> set[str]:
    """By a result, or by a run that can be resumed."""
    manifests = (Publication(folder).manifest() for folder in cache.results.glob("*/"))
    published = {entry for manifest in manifests if manifest for entry in manifest.entries}
    return published.union(*cache.held().values())

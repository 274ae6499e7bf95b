"""results/<name>/, and the notes in it that say what proxflow wrote and which plan it shows."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from proxflow.config.study import Study
from proxflow.errors import ProxflowError
from proxflow.ownership import ForeignFileError, Written, checksum
from proxflow.pipeline.cache import KEY_PATTERN, Cache, files_in
from proxflow.pipeline.journal import JOURNAL, last_run
from proxflow.pipeline.manifest import REMEDY, REPORT, SUMMARY, Manifest

STAMP = ".shows-"
_SNAKEMAKES = ".snakemake_timestamp"
_FILES = (
    REPORT,
    SUMMARY,
    "coefficients.csv",
    "effects.csv",
    "path.csv",
    "cv.csv",
    "columns.csv",
    "leaderboard.csv",
    "details.json",
    "model/model.json",
    "model/arrays.npz",
)
"""What every experiment has. Other files are checked once it is known that they were made."""


def result_names(study: Study) -> list[str]:
    """The files that a run of the study is sure to write."""
    places = ["", *(f"experiments/{e.id}/" for e in study.experiments if e.refusal is None)]
    return ["leaderboard.json", *(place + name for place in places for name in _FILES)]


@dataclass(frozen=True)
class Publication:
    """The empty file `.shows-<plan key>` tells Snakemake which plan the folder holds, or is about
    to. Timestamps cannot, since an earlier plan's entries are older than the results."""

    folder: Path

    def stamp(self, key: str) -> Path:
        return self.folder / f"{STAMP}{key}"

    def manifest(self) -> Manifest:
        return Manifest.read(self.folder)

    def check_replaceable(self, names: Iterable[str], inputs: Collection[Path] = ()) -> None:
        """Raises if writing these files would cost the user a file, or the run one of its own."""
        written, read = Written(self.folder, self.manifest().files), set(map(Path.resolve, inputs))
        for name in names:
            if (self.folder / name).resolve() in read:
                raise ProxflowError(
                    f"{self.folder / name} is an input of this run, and would be replaced by a "
                    f"result.\nMove it, or {REMEDY}."
                )
            written.check_replaceable(name, REMEDY)
        last_run(self.folder / JOURNAL)

    def check_all_ours(self, subfolder: str) -> None:
        found = (path.relative_to(self.folder) for path in files_in(self.folder / subfolder))
        self.check_replaceable(p.as_posix() for p in found if p.name != _SNAKEMAKES)

    def replace(
        self,
        draft: Path,
        key: str,
        entries: Iterable[str],
        failed: list[str],
        inputs: Collection[Path],
    ) -> None:
        """Move the draft's files in, and delete our earlier ones. The user's own files stay."""
        files = {p.relative_to(draft).as_posix(): [checksum(p)] for p in files_in(draft)}
        self.check_replaceable(files, inputs)
        old, new = self.manifest().files, Manifest(files, sorted(entries), failed, key)
        written, read = Written(self.folder, old), set(map(Path.resolve, inputs))
        stale = [name for name in old if name not in files and written.owns(name)]
        # Until the old files are gone they are listed too, in case this run is killed.
        both = {name: [*old.get(name, ()), *files.get(name, ())] for name in (*files, *stale)}
        replace(new, files=both, key=None).write(self.folder)
        for name in files:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(self.folder / name)
        for name in stale:
            if (self.folder / name).resolve() not in read:
                self._delete(Path(name))
        new.write(self.folder)

    def announce(self, key: str) -> None:
        self._withdraw()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.stamp(key).touch()

    def withdraw_if_incomplete(self) -> None:
        """Have the next run publish again if an experiment failed, a file has gone, or a run
        ended before it had published."""
        shown = None
        with suppress(ForeignFileError):
            manifest = self.manifest()
            if all((self.folder / name).exists() for name in manifest.files):
                shown = None if manifest.failed else manifest.key
        self._withdraw(but=shown)

    def _withdraw(self, but: str | None = None) -> None:
        for stamp in list(self.folder.glob(STAMP + KEY_PATTERN)):
            if stamp.name != f"{STAMP}{but}" and not stamp.stat().st_size:
                stamp.unlink()

    def _delete(self, file: Path) -> None:
        """With the folders that it leaves empty."""
        (self.folder / file).unlink()
        for parent in (self.folder / parent for parent in file.parents[:-1]):
            if not parent.is_symlink() and not any(parent.iterdir()):
                parent.rmdir()


def entries_in_use(cache: Cache) -> set[str]:
    """By a result, or by a run that can be resumed."""
    used = set[str]().union(*cache.held().values())
    for folder in cache.results.glob("*/"):
        with suppress(ForeignFileError):
            used.update(Manifest.read(folder).entries)
    return used

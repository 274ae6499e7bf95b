"""results/<name>/, and the notes in it that say what proxflow wrote and which plan it shows."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from proxflow.config.study import Study
from proxflow.errors import ProxflowError
from proxflow.ownership import ANY_CONTENT, ForeignFileError, Written, checksum
from proxflow.pipeline.cache import KEY_PATTERN, Cache, files_in
from proxflow.pipeline.manifest import REMEDY, REPORT, SUMMARY, Manifest

STAMP = ".shows-"
_FILES = (
    REPORT,
    SUMMARY,
    "coefficients.csv",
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
    """The empty file `.shows-<plan key>` exists only while the folder holds that plan's results.

    It is the output that Snakemake knows. Snakemake deletes outputs before their job starts,
    so declaring the results themselves would lose them to a run that then fails.
    """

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
        self.check_replaceable([*files, *_pages(files)], inputs)
        old, new = self.manifest().files, Manifest(files, sorted(entries), failed)
        written, read = Written(self.folder, old), set(map(Path.resolve, inputs))
        stale = [name for name in old if name not in files and written.owns(name)]
        self._withdraw()
        # Until the old files are gone they are listed too, in case this run is killed.
        both = {name: [*old.get(name, ()), *files.get(name, ())] for name in (*files, *stale)}
        replace(new, files=both).write(self.folder)
        for name in files:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(self.folder / name)
        for name in stale:
            if (self.folder / name).resolve() not in read:
                self._delete(Path(name))
        new.write(self.folder)
        self.stamp(key).touch()

    @contextmanager
    def amending(self, names: Collection[str]) -> Iterator[None]:
        """Whatever is written to these files in the meantime is recorded as ours."""
        self.check_replaceable(names)
        self._record(dict.fromkeys(names, ANY_CONTENT))
        try:
            yield
        finally:
            paths = {name: self.folder / name for name in names}
            self._record({name: checksum(p) if p.exists() else "" for name, p in paths.items()})

    def pages(self) -> list[str]:
        return _pages(self.manifest().files)

    def withdraw_if_incomplete(self) -> None:
        """Have the next run publish again if an experiment failed or a file has gone."""
        with suppress(ForeignFileError):
            manifest = self.manifest()
            whole = all((self.folder / name).exists() for name in manifest.files)
            if manifest.files and whole and not manifest.failed:
                return
        self._withdraw()

    def _record(self, checksums: dict[str, str]) -> None:
        manifest = self.manifest()
        files = manifest.files | {name: [content] for name, content in checksums.items()}
        replace(manifest, files=files).write(self.folder)

    def _withdraw(self) -> None:
        for stamp in list(self.folder.glob(STAMP + KEY_PATTERN)):
            if not stamp.stat().st_size:
                stamp.unlink()

    def _delete(self, file: Path) -> None:
        """With the folders that it leaves empty."""
        (self.folder / file).unlink()
        for parent in (self.folder / parent for parent in file.parents[:-1]):
            if not parent.is_symlink() and not any(parent.iterdir()):
                parent.rmdir()


def _pages(names: Iterable[str]) -> list[str]:
    """One is drawn beside each summary, after publication."""
    return [path.with_name(REPORT).as_posix() for path in map(Path, names) if path.name == SUMMARY]


def entries_in_use(cache: Cache) -> set[str]:
    """By a result, or by a run that can be resumed."""
    used = set[str]().union(*cache.held().values())
    for folder in cache.results.glob("*/"):
        with suppress(ForeignFileError):
            used.update(Manifest.read(folder).entries)
    return used

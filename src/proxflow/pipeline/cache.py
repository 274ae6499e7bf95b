"""The outputs of jobs, kept under keys and shared by every config in one results folder."""

import hashlib
import json
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from proxflow.errors import DamagedStoreError, ProxflowError
from proxflow.ownership import occupied, write_json, write_text

RECEIPT = "done.json"
FILES = "files"
"""The folder in an `aggregate` entry that holds its result files."""
FITS = "lambdas"
"""The stage whose entries hold single fits. No job stands for it."""
_FAILED = "failed"
_HELD = "unpublished"
_SEEN = "{}.done"
_KEY_DIGITS = 20
KEY_PATTERN = "[0-9a-f]" * _KEY_DIGITS
_STORES = ("*.zarr", ".*.tmp")
_MARKERS = (RECEIPT, _FAILED, ".*.draft", _SEEN.format("*"))


def key_of(*parts: object) -> str:
    """80 bits of a digest of JSON values. The order of a mapping's keys does not count."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:_KEY_DIGITS]


@dataclass(frozen=True)
class Receipt:
    """The last file that a job writes. An entry without one is unfinished."""

    run: str
    seconds: float = 0.0
    fits_computed: int = 0
    uses: list[str] = field(default_factory=list)
    """Every entry that this one was made from, at any distance."""
    checksums: dict[str, str] = field(default_factory=dict)
    """Of plain files. Stored chunks carry their own."""
    error: str | None = None
    """A failure lets the rest of a grid go on. It is forgotten when the run ends."""


@dataclass(frozen=True)
class Cache:
    """An entry is the folder `results/.cache/<stage>/<key>`, and is named `<stage>/<key>`."""

    results: Path

    @property
    def root(self) -> Path:
        return self.results / ".cache"

    def folder(self, entry: str) -> Path:
        return self.root / entry

    def receipt_path(self, entry: str) -> Path:
        return self.root / entry / RECEIPT

    def marker_path(self, entry: str, name: str) -> Path:
        """An empty file that says that the module of this name has seen the receipt."""
        return self.root / entry / _SEEN.format(name)

    def receipt(self, entry: str) -> Receipt | None:
        path = self.receipt_path(entry)
        try:
            return Receipt(**json.loads(path.read_bytes()))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError):
            raise DamagedStoreError(path, "cannot be read") from None

    def create(self) -> None:
        """A folder with another's files in it is not taken over, as all in the cache is ours."""
        others = sorted(self.root.glob("*"))
        if others and not self.exists():
            raise ProxflowError(
                f"{self.root}/ is where proxflow keeps its cache, but it holds {others[0].name}, "
                "which proxflow did not write.\nMove that, or run from another folder."
            )
        (self.root / _HELD).mkdir(parents=True, exist_ok=True)
        # It holds a copy of the data, which must not slip into a commit of the results.
        if not occupied(self.root / ".gitignore"):
            write_text(self.root / ".gitignore", "*\n")

    def exists(self) -> bool:
        """Other programs have folders named .cache too."""
        return (self.root / _HELD).is_dir()

    def entries(self) -> list[str]:
        folders = (f for f in self.root.glob(f"*/{KEY_PATTERN}/") if not f.is_symlink())
        return sorted(folder.relative_to(self.root).as_posix() for folder in folders)

    def hold(self, name: str, entries: Iterable[str]) -> None:
        """Keep entries from being pruned until the results of this name are published."""
        with (self.root / _HELD / f"{name}.txt").open("a", encoding="utf-8") as file:
            file.writelines(f"{entry}\n" for entry in entries)

    def held(self) -> dict[str, set[str]]:
        """By the name of each run that was started and has not published."""
        files = sorted(self.root.glob(f"{_HELD}/*.txt"))
        return {file.stem: set(file.read_text(encoding="utf-8").split()) for file in files}

    def release(self, name: str) -> None:
        (self.root / _HELD / f"{name}.txt").unlink(missing_ok=True)

    def failure(self, entries: Iterable[str]) -> str | None:
        """The first error that these entries record."""
        receipts = map(self.receipt, entries)
        return next((receipt.error for receipt in receipts if receipt and receipt.error), None)

    def begin(self, entry: str) -> Path:
        """The entry's folder, with nothing left of an earlier attempt."""
        folder = self.folder(entry)
        if folder.exists() and any(folder.iterdir()):
            self.discard(entry)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def finish(self, entry: str, receipt: Receipt) -> None:
        if receipt.error is not None:
            (self.begin(entry) / _FAILED).touch()
        write_json(self.receipt_path(entry), asdict(receipt))

    def discard(self, entry: str) -> None:
        """Its dependants are unfinished again, as a rebuilt entry may be cut into other chunks."""
        for path in self.root.glob(f"*/*/{RECEIPT}"):
            with suppress(FileNotFoundError):  # A job beside this one may have removed it.
                if f'"{entry}"'.encode() in path.read_bytes():
                    for marker in (path, *path.parent.glob(_SEEN.format("*"))):
                        marker.unlink()
        self.remove([entry])

    @contextmanager
    def dropping_damaged(self) -> Iterator[None]:
        """Discards the entry that holds a bad file, so that the next run rebuilds it."""
        try:
            yield
        except DamagedStoreError as damage:
            path, root = damage.path.resolve(), self.root.resolve()
            if not path.parent.parent.is_relative_to(root):
                raise
            self.discard("/".join(path.relative_to(root).parts[:2]))
            raise ProxflowError(
                f"The cache is damaged: {damage}\n"
                "That entry has been dropped. Run the same command again to rebuild it."
            ) from None

    def remove(self, entries: Iterable[str]) -> None:
        """A file that someone has left in an entry's folder stays there."""
        for entry in entries:
            folder, made = self.folder(entry), self._result_files(entry)
            for file in (*(f for pattern in _MARKERS for f in folder.glob(pattern)), *made):
                file.unlink(missing_ok=True)
            for store in [path for pattern in _STORES for path in folder.glob(f"{pattern}/")]:
                shutil.rmtree(store)
            for inner in sorted(folder.glob("**/"), reverse=True):
                with suppress(OSError):  # It is not empty.
                    inner.rmdir()

    def _result_files(self, entry: str) -> list[Path]:
        """Those that the receipt lists, or all that an unfinished job has left."""
        with suppress(DamagedStoreError):
            if receipt := self.receipt(entry):
                return [self.folder(entry) / FILES / name for name in receipt.checksums]
        return files_in(self.folder(entry) / FILES)

    def forget_failures(self) -> None:
        self.remove(entry for entry in self.entries() if (self.folder(entry) / _FAILED).exists())

    def forget(self, entries: Collection[str], parts: str, name: str, run: str) -> None:
        """Have these jobs compute everything again, unless this run already has.

        Their single fits or parsed files lie under `parts`, with those of unfinished runs.
        """
        known = self.held().get(name, set())
        for entry in entries:
            with suppress(DamagedStoreError):
                if (receipt := self.receipt(entry)) and receipt.run == run:
                    return
                known.update(receipt.uses if receipt else ())
        # Missing fits are made again when they are needed. Missing chunks are not.
        for part in (entry for entry in known if entry.startswith(f"{parts}/")):
            if parts == FITS:
                self.remove([part])
            elif not self.receipt_path(part).exists():
                self.discard(part)
        for entry in entries:
            self.receipt_path(entry).unlink(missing_ok=True)

    def size(self, entry: str) -> int:
        return sum(path.stat().st_size for path in files_in(self.folder(entry)))


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())

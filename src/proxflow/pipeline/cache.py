"""The outputs of jobs, kept under keys and shared by every config in one results folder."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from proxflow.errors import DamagedStoreError, ProxflowError

RECEIPT = "done.json"
FILES = "files"
"""The folder in an `aggregate` entry that holds its result files."""
FITS = "lambdas"
"""The stage whose entries hold single fits. No job stands for it."""
_FAILED = "failed"
_HELD = "unpublished"
_KEY_DIGITS = 20


def key_of(*parts: object) -> str:
    """80 bits of a digest of JSON values. The order of a mapping's keys does not count."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:_KEY_DIGITS]


def write_text(path: Path, text: str) -> None:
    """A reader finds the old file or the whole new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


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

    def receipt(self, entry: str) -> Receipt | None:
        path = self.receipt_path(entry)
        try:
            return Receipt(**json.loads(path.read_bytes()))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError):
            raise DamagedStoreError(path, "cannot be read") from None

    def create(self) -> None:
        """It holds a copy of the data, which must not slip into a commit of the results."""
        if not self.exists():
            write_text(self.root / ".gitignore", "*\n")
            (self.root / _HELD).mkdir(exist_ok=True)

    def exists(self) -> bool:
        """Other programs have folders named .cache too."""
        return (self.root / _HELD).is_dir()

    def entries(self) -> list[str]:
        folders = self.root.glob(f"*/{'[0-9a-f]' * _KEY_DIGITS}/")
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
        """An empty folder for the entry."""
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
            if f'"{entry}"'.encode() in path.read_bytes():
                path.unlink()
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
        for entry in entries:
            self.receipt_path(entry).unlink(missing_ok=True)
            if self.folder(entry).exists():
                shutil.rmtree(self.folder(entry))

    def forget_failures(self) -> None:
        self.remove(entry for entry in self.entries() if (self.folder(entry) / _FAILED).exists())

    def forget_fits(self, name: str, entries: Iterable[str]) -> None:
        """The single fits behind these entries, and those of the name's unfinished runs."""
        used = (receipt.uses for receipt in map(self.receipt, entries) if receipt)
        known = self.held().get(name, set()).union(*used)
        self.remove(entry for entry in known if entry.startswith(f"{FITS}/"))

    def size(self, entry: str) -> int:
        return sum(path.stat().st_size for path in files_in(self.folder(entry)))


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

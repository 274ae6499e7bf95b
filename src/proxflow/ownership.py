"""Which files proxflow may replace: those that it wrote, and that nobody has changed since."""

import hashlib
import json
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from proxflow.errors import ProxflowError

FORMAT_VERSION = 2
"""Version 1 is the manifest of a results folder, which lists names without their content."""
ANY_CONTENT = "*"
"""In place of a checksum, for a file that is being written."""


class ForeignFileError(ProxflowError):
    def __init__(self, path: Path, remedy: str) -> None:
        super().__init__(
            f"{path} would be replaced, but proxflow has no record of writing it as it is now.\n"
            f"Move or delete it, or {remedy}."
        )


@dataclass(frozen=True)
class Written:
    """The record of what proxflow has written in a folder."""

    folder: Path
    checksums: Mapping[str, Collection[str]]
    """By relative name. While a file is being replaced, its old and its new content both count."""

    def owns(self, name: str) -> bool:
        path, known = self.folder / name, self.checksums.get(name, ())
        if not known or path.is_symlink() or not path.is_file():
            return False
        return ANY_CONTENT in known or checksum(path) in known

    def check_replaceable(self, name: str, remedy: str) -> None:
        """Raises unless the file is absent or ours, and nothing stands where its folders go."""
        path = self.folder / name
        if occupied(path) and not self.owns(name):
            raise ForeignFileError(path, remedy)
        for parent in path.parents:
            if occupied(parent) and not parent.is_dir():
                raise ProxflowError(
                    f"Cannot write {path}, as {parent} would be replaced by a folder.\n"
                    f"Move it, or {remedy}."
                )


@contextmanager
def replacing(target: Path, remedy: str) -> Iterator[Path]:
    """Yield a draft, which becomes `target` when it is whole.

    The record is the hidden file `.<name>.proxflow` beside it.
    """
    record = target.with_name(f".{target.name}.proxflow")

    def check() -> list[str]:
        known = _read_record(record, remedy)
        Written(target.parent, {target.name: known}).check_replaceable(target.name, remedy)
        return known

    check()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}{target.suffix.lower()}")
    try:
        yield draft
        new = checksum(draft)
        # Checked again, since hours may have passed. The record goes first, in case of a kill.
        write_json(record, {"format_version": FORMAT_VERSION, "sha256": [*check(), new]})
        draft.replace(target)
        write_json(record, {"format_version": FORMAT_VERSION, "sha256": [new]})
    finally:
        draft.unlink(missing_ok=True)


def _read_record(record: Path, remedy: str) -> list[str]:
    if not occupied(record):
        return []
    with suppress(OSError, ValueError):
        match json.loads(record.read_bytes()):
            case {"format_version": version, "sha256": list(known)} if version == FORMAT_VERSION:
                return known
    raise ForeignFileError(record, remedy)


def occupied(path: Path) -> bool:
    """Also by a link that points nowhere."""
    return path.is_symlink() or path.exists()


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_text(path: Path, text: str) -> None:
    """A reader finds the old file or the whole new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")

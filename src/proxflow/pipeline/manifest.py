"""The record of the files that proxflow wrote in results/<name>/, and of what they rest on."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Self

from proxflow.errors import DamagedStoreError, ProxflowError
from proxflow.ownership import ANY_CONTENT, FORMAT_VERSION, ForeignFileError, occupied, write_json
from proxflow.pipeline.cache import Cache

MANIFEST = ".manifest.json"
REPORT = "report.html"
SUMMARY = "summary.json"
REMEDY = "give the run another `name`"


@dataclass(frozen=True)
class Manifest:
    files: dict[str, list[str]] = field(default_factory=dict)
    """The checksums that each may have."""
    entries: list[str] = field(default_factory=list)
    """The cache entries behind them, which pruning keeps."""
    failed: list[str] = field(default_factory=list)
    """Experiments that the next run tries again."""
    key: str | None = None
    """Of the plan, once all its files are in place."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Empty where nothing was published."""
        path = folder / MANIFEST
        content: Any = None
        if not occupied(path):
            return cls()
        with suppress(OSError, ValueError):
            content = json.loads(path.read_bytes())
        match content:
            case {"format_version": int(version), "entries": _} if version > FORMAT_VERSION:
                raise ProxflowError(f"A newer proxflow wrote {folder}/. Upgrade, or {REMEDY}.")
            case {"files": dict(files), "entries": list(entries), "failed": list(failed)}:
                return cls(files, entries, failed, content.get("key"))
            case {"files": list(names), "entries": list(entries), "failed": list(failed)}:
                return cls(_from_version_1(names, entries, Cache(folder.parent)), entries, failed)
        raise ForeignFileError(path, REMEDY)

    def write(self, folder: Path) -> None:
        write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, **asdict(self)})


def _from_version_1(names: list[str], entries: list[str], cache: Cache) -> dict[str, list[str]]:
    """It has no checksums, and leaves out the page beside each summary.

    While the cache lasts, its receipts have the checksums of the files that were copied from it.
    """
    copied: dict[str, list[str]] = {}
    with suppress(DamagedStoreError):
        receipts = [cache.receipt(entry) for entry in entries if entry.startswith("aggregate/")]
        for receipt in filter(None, receipts if all(receipts) else ()):
            for name, content in receipt.checksums.items():
                copied.setdefault(name, []).append(content)
    files = {}
    for path in map(PurePosixPath, names):
        if path.name == SUMMARY:  # The run's facts are added to the cache's copy.
            files[str(path)] = files[str(path.with_name(REPORT))] = [ANY_CONTENT]
        else:
            within = path.parts[2:] if path.parts[0] == "experiments" else path.parts
            files[str(path)] = copied.get("/".join(within), [ANY_CONTENT])
    return files

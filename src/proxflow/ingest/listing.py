"""From the paths, globs, folders and URLs in a config to the files that hold data."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from proxflow.errors import ProxflowError, redact
from proxflow.ingest.plink.files import as_cohort
from proxflow.ingest.sources import Source, filesystem_of, reporting

_MARKERS = {
    "zarr": r"(zarr\.json|\.zgroup)$",
    "delta": r"_delta_log(/|$)",
    "Hudi": r"\.hoodie(/|$)",
    "Iceberg": r"metadata/v?\d+(-[\w-]+)?(\.gz)?\.metadata\.json(\.gz)?$",
}
"""What shows that a folder is one data set, whose files must not be read one by one."""
_MARKER = re.compile("/(?:" + "|".join(f"(?P<{k}>{m})" for k, m in _MARKERS.items()) + ")")
_VERSION_KEYS = ("ETag", "etag", "md5Hash", "generation", "LastModified", "Last-Modified", "mtime")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_BOOKKEEPING = re.compile(r"_(SUCCESS|temporary|(common_|spark_)?metadata|(started|committed)_\d+)")


def list_sources(paths: Iterable[str | os.PathLike[str]]) -> tuple[Source, ...]:
    """The files of each path, glob, folder or URL, in the given order and then by name."""
    given = [os.fspath(path).removeprefix("file://") for path in paths]
    # A shell expands out/* before we see it.
    given = [path for path in given if not _BOOKKEEPING.fullmatch(Path(path).name)] or given
    found: dict[str, Source] = {}
    for path in given:
        with reporting(path):
            sources = list(_sources(_Remote(path) if "://" in path else _Local(path)))
        if not sources:
            raise ProxflowError(f"No data file was found at {redact(path)}. Check the path.")
        found |= {source.url: source for source in sources}
    if not found:
        raise ProxflowError("No data was given. Set data.path to a file, glob, folder or URL.")
    if cohort := as_cohort(list(found.values()), _Local("").source):
        return (cohort,)
    return tuple(source for source in found.values() if _has_bytes(source)) or (*found.values(),)


class _Local:
    def __init__(self, path: str) -> None:
        self.pattern = str(Path(path).expanduser())

    def matches(self) -> dict[str, bool]:
        """Path -> whether it is a folder."""
        literal = Path(self.pattern).exists()
        # Path.glob takes no absolute pattern.
        found = [self.pattern] if literal else glob.glob(self.pattern, recursive=True)  # noqa: PTH207
        return {str(path): path.is_dir() for path in map(Path, sorted(found))}

    def files(self, folder: str) -> list[str]:
        walk = os.walk(folder, followlinks=True)
        return list(map(str, sorted(Path(top, name) for top, _, names in walk for name in names)))

    def children(self, folder: PurePosixPath) -> list[str]:
        return list(map(str, Path(folder).glob("*")))

    def source(self, path: str) -> Source:
        status = Path(path).stat()
        version = f"{status.st_ino}-{status.st_mtime_ns}-{status.st_ctime_ns}"
        return Source(path, path, status.st_size, version)

    def url(self, path: str) -> str:
        return path


class _Remote:
    def __init__(self, url: str) -> None:
        self.filesystem, path = filesystem_of(url)
        self.is_web = url.startswith("http")
        self.pattern = url if self.is_web else path.rstrip("/")
        # Listings drop the host and the credentials, which each file's URL needs again.
        parts = urlsplit(url)
        has_host = not path.lstrip("/").startswith(parts.netloc)
        self.prefix = f"{parts.scheme}://{parts.netloc}/" if has_host else f"{parts.scheme}://"
        self.details: dict[str, dict[str, Any]] = {}

    def matches(self) -> dict[str, bool]:
        if self.is_web:
            self.details = {self.pattern: self.filesystem.info(self.pattern)}
        else:
            self.filesystem.invalidate_cache()
            self.details = self.filesystem.glob(self.pattern, detail=True)
        return {name: info["type"] == "directory" for name, info in sorted(self.details.items())}

    def files(self, folder: str) -> list[str]:
        found = self.filesystem.find(folder, detail=True)
        self.details |= found
        return sorted(name for name in found if not name.endswith("/"))

    def children(self, folder: PurePosixPath) -> list[str]:
        try:
            return list(self.filesystem.ls(str(folder), detail=False)) if folder.name else []
        except OSError:  # Permission to list may end at the data's own prefix.
            return []

    def source(self, path: str) -> Source:
        info, url = self.details[path], self.url(path)
        version = next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), None)
        return Source(url, redact(url), info.get("size") or 0, version)

    def url(self, path: str) -> str:
        return path if self.is_web else self.prefix + path.lstrip("/")


_Store = _Local | _Remote


def _sources(store: _Store) -> Iterator[Source]:
    matches, pattern = store.matches(), PurePosixPath(store.pattern).parts
    if matches == {store.pattern: False}:
        yield store.source(store.pattern)
        return
    # Only folders below those that the user wrote out are partitions, or can be hidden.
    wild = (i for i, part in enumerate(pattern) if set(part) & set("*?["))
    fixed = len(pattern) if store.pattern in matches else next(wild, len(pattern))
    files: dict[str, None] = {}
    for match, is_folder in matches.items():
        if not any(str(folder) in files for folder in PurePosixPath(match).parents):
            files |= dict.fromkeys([match, *store.files(match)] if is_folder else [match])
    folders = [match for match, is_folder in matches.items() if is_folder]
    paths = [path for path in files if not matches.get(path)]
    data_sets = _data_sets(paths, folders)
    loose, listed = set(), set()
    for path in paths:
        pure = PurePosixPath(path)
        root = next((root for root in reversed(pure.parents) if root in data_sets), None)
        if _is_hidden((root or pure).parts[fixed:], pattern[fixed:], matched=path in matches):
            continue
        if root is None:
            loose.add(pure.parent)
            if _has_bytes(source := store.source(path)):
                yield replace(source, partition=_partition(pure.parts[fixed:-1]))
        elif root not in listed:
            listed.add(root)
            inside = [path for path in paths if PurePosixPath(path).is_relative_to(root)]
            yield _data_set(store, root, data_sets[root], inside)
    _refuse_parts_of_tables(store, loose)


def _has_bytes(source: Source) -> bool:
    return source.size > 0 or source.is_web


def _is_hidden(parts: tuple[str, ...], pattern: tuple[str, ...], matched: bool) -> bool:
    """Spark and its kin keep their bookkeeping under names such as _SUCCESS and .part.crc.

    A pattern may ask for such a name, as `_raw*` does. So does `*.csv` for the file `_a.csv`.
    """
    if matched and parts and parts[-1].startswith("_") and not pattern[-1].endswith("*"):
        parts = parts[:-1]
    return any(
        part.startswith((".", "_", "~$"))
        and "=" not in part
        and not any(asked[0] == part[0] and fnmatch(part, asked) for asked in pattern)
        for part in parts
    )


def _data_sets(paths: list[str], folders: list[str]) -> dict[PurePosixPath, str]:
    """Folder -> its kind, for the data sets that lie wholly within `folders`."""
    marked = filter(None, (_MARKER.search(f"./{path}") for path in paths))
    roots = {PurePosixPath(m.string[2 : m.start()]): str(m.lastgroup) for m in marked}
    return {root: kind for root, kind in roots.items() if any(map(root.is_relative_to, folders))}


def _data_set(store: _Store, root: PurePosixPath, kind: str, paths: list[str]) -> Source:
    url = store.url(str(root))
    _refuse_unread(kind, url)
    children = {PurePosixPath(path).relative_to(root).parts[0] for path in paths}
    if kind == "zarr" and children >= {"obs", "var"} and "y" not in children:
        kind = "anndata"
    files = [store.source(path) for path in paths]
    # A Delta table never changes a file of rows, so its log alone identifies its content.
    members = tuple(file for file in files if kind != "delta" or "_delta_log/" in file.url)
    return Source(url, redact(url), sum(file.size for file in files), None, (), kind, members)


def _refuse_parts_of_tables(store: _Store, folders: set[PurePosixPath]) -> None:
    """A glob or a subfolder inside a table would also take the files of its old versions."""
    roots = set()
    for folder in folders:
        while "=" in folder.name:
            folder = folder.parent
        roots |= {folder, folder.parent} if folder.name == "data" else {folder}
    for root in sorted(roots):
        names = [PurePosixPath(child).name for child in store.children(root)]
        if "metadata" in names:
            names += [f"metadata/{Path(child).name}" for child in store.children(root / "metadata")]
        kinds = {str(m.lastgroup) for name in names if (m := _MARKER.match(f"/{name}"))}
        for kind in kinds - {"zarr"}:
            _refuse_unread(kind, url := store.url(str(root)))
            raise ProxflowError(
                f"{redact(url)} is a Delta table, whose files also hold old and deleted rows. "
                "Give its folder, and not files within it."
            )


def _refuse_unread(kind: str, url: str) -> None:
    if kind in ("Iceberg", "Hudi"):
        raise ProxflowError(
            f"{redact(url)} is an Apache {kind} table, which is not read: its files also hold "
            "old and deleted rows. Export it as Parquet or as a Delta table."
        )


def _partition(folders: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return tuple((unquote(k), "" if v == _HIVE_NULL else unquote(v)) for k, v in pairs)

"""From the paths in a config to files that can be opened, named and fingerprinted."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast
from urllib.parse import unquote, urlsplit

from proxflow.errors import HIDDEN, ProxflowError, redact

COMPRESSIONS = (".gz", ".bz2", ".zst", ".lz4", ".xz", ".zip")
_ZARR_MARKERS = ("zarr.json", ".zgroup")
_VERSION_KEYS = ("ETag", "etag", "md5Hash", "generation", "LastModified", "Last-Modified", "mtime")
_S3_KEYS = re.compile(r"s3a?://[^/:]*:.*@")
_READ_AHEAD = 2**23
_PATIENCE_SECONDS = 60
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Source:
    """One input file, or one Zarr folder."""

    url: str = field(repr=False)
    """May hold credentials, so it is never shown or stored."""
    name: str
    """What messages and records call it."""
    size: int
    version: str | None
    """Changes with the content: an ETag or a modification time. None if there is neither."""
    partition: tuple[tuple[str, str], ...] = ()
    """The columns that `key=value` folders add to every row."""
    members: tuple["Source", ...] = ()
    """The files of a Zarr folder."""

    @property
    def local(self) -> Path | None:
        return None if "://" in self.url else Path(self.url)

    @property
    def suffix(self) -> str:
        """All that the name says about how to read the file, such as `.csv.gz`."""
        suffixes = PurePosixPath(self.name.lower().removesuffix(f"?{HIDDEN}")).suffixes or [""]
        return "".join(suffixes[-2:] if suffixes[-1] in COMPRESSIONS else suffixes[-1:])

    @property
    def compression(self) -> str:
        return next((suffix for suffix in COMPRESSIONS if self.suffix.endswith(suffix)), "")

    @contextmanager
    def open(self, *, seekable: bool = False) -> Iterator[IO[bytes]]:
        """The bytes as they are stored."""
        with reporting(self.url):
            if self.local:
                stream = self.local.open("rb")
            else:
                filesystem, path = _filesystem(self.url)
                # A plain web server need not answer requests for ranges.
                streamed = self.url.startswith("http") and not seekable
                stream = filesystem.open(path, "rb", block_size=0 if streamed else _READ_AHEAD)
            with stream:
                yield cast(IO[bytes], stream)


def list_sources(paths: Iterable[str | os.PathLike[str]]) -> tuple[Source, ...]:
    """The files of each path, glob, folder or URL, in the given order and then by name."""
    found: dict[str, Source] = {}
    for given in paths:
        path = os.fspath(given).removeprefix("file://")
        with reporting(path):
            sources = list(_remote_sources(path) if "://" in path else _local_sources(path))
        if not sources:
            raise ProxflowError(f"No data file was found at {redact(path)}. Check the path.")
        found |= {source.url: source for source in sources}
    if not found:
        raise ProxflowError("No data was given. Set data.path to a file, glob, folder or URL.")
    return tuple(found.values())


@contextmanager
def reporting(url: str) -> Iterator[None]:
    """Turn a failure to reach `url` into a message that holds none of its secrets."""
    try:
        yield
    except (ProxflowError, MemoryError):
        raise
    except ImportError as error:
        raise ProxflowError(
            f"{redact(url)} needs a package that is not installed: {error}\n"
            "Run pip install 'proxflow[s3]' for S3, or 'proxflow[http]' for web addresses."
        ) from None
    except Exception as error:
        # Each storage library has exceptions of its own.
        if "://" not in url and not isinstance(error, OSError):
            raise
        reason = _without_secrets(f"{type(error).__name__}: {error}", url)
        raise ProxflowError(f"{redact(url)} cannot be read: {reason}") from None


def _without_secrets(message: str, url: str) -> str:
    """A library may quote a password or a token apart from its URL."""
    if "://" in url:
        user, _, rest = url.partition("://")[2].rpartition("@")
        for secret in filter(None, (*user.split(":"), *rest.partition("?")[2].split("&"))):
            message = message.replace(secret, HIDDEN)
    return redact(message)


def _local_sources(pattern: str) -> Iterator[Source]:
    pattern = str(Path(pattern).expanduser())
    # Path.glob takes no absolute pattern.
    matches = [pattern] if Path(pattern).exists() else glob.glob(pattern, recursive=True)  # noqa: PTH207
    for path in map(Path, sorted(matches)):
        if not path.is_dir():
            yield _local_source(path, path.parts[_fixed_parts(pattern) : -1])
            continue
        files = sorted(
            Path(folder, name)
            for folder, _, names in os.walk(path, followlinks=True)
            for name in names
        )
        if any((path / marker).exists() for marker in _ZARR_MARKERS):
            yield _zarr_source(str(path), [_local_source(file, ()) for file in files])
            continue
        for file in files:
            if _is_data(file.relative_to(path).parts):
                yield _local_source(file, file.parts[_fixed_parts(pattern) : -1])


def _local_source(path: Path, folders: tuple[str, ...]) -> Source:
    status = path.stat()
    version = f"{status.st_ino}-{status.st_mtime_ns}-{status.st_ctime_ns}"
    return Source(str(path), str(path), status.st_size, version, _partition(folders))


def _remote_sources(url: str) -> Iterator[Source]:
    filesystem, path = _filesystem(url)
    if url.startswith("http"):
        yield _remote_source(url, filesystem.info(path), ())
        return
    # Listings drop the host and the credentials, which each file's URL needs again.
    parts = urlsplit(url)
    has_host = not path.lstrip("/").startswith(parts.netloc)
    prefix = f"{parts.scheme}://{parts.netloc}/" if has_host else f"{parts.scheme}://"

    def source(name: str, info: dict[str, Any]) -> Source:
        folders = PurePosixPath(name).parts[_fixed_parts(path) : -1]
        return _remote_source(prefix + name.lstrip("/"), info, folders)

    filesystem.invalidate_cache()
    for match, info in sorted(filesystem.glob(path.rstrip("/"), detail=True).items()):
        if info["type"] != "directory":
            yield source(match, info)
            continue
        files = dict(sorted(filesystem.find(match, detail=True).items()))
        if any(f"{match}/{marker}" in files for marker in _ZARR_MARKERS):
            yield _zarr_source(prefix + match.lstrip("/"), [source(*f) for f in files.items()])
            continue
        for name, details in files.items():
            if _is_data(PurePosixPath(name).relative_to(match).parts):
                yield source(name, details)


def _remote_source(url: str, info: dict[str, Any], folders: tuple[str, ...]) -> Source:
    version = next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), None)
    return Source(url, redact(url), info.get("size") or 0, version, _partition(folders))


def _zarr_source(url: str, members: list[Source]) -> Source:
    size = sum(member.size for member in members)
    return Source(url, redact(url), size, None, members=tuple(members))


def _filesystem(url: str) -> tuple[Any, str]:
    from fsspec.core import url_to_fs

    if _S3_KEYS.match(url):
        raise ProxflowError(
            f"{redact(url)}: S3 takes no keys in a URL. Write s3://BUCKET/PATH, and set "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE."
        )
    options = _web_options(url) if url.startswith("http") else {}
    return cast(tuple[Any, str], url_to_fs(url, **options))


def _web_options(url: str) -> dict[str, Any]:
    """By default a download ends after five minutes, and escapes in a signed URL are respelled."""
    from aiohttp import ClientTimeout

    timeout = ClientTimeout(sock_connect=_PATIENCE_SECONDS, sock_read=_PATIENCE_SECONDS)
    return {"client_kwargs": {"timeout": timeout}, "encoded": "%" in url and " " not in url}


def _is_data(parts: tuple[str, ...]) -> bool:
    """Spark and its kin keep their bookkeeping under names such as _SUCCESS and .part.crc."""
    return not any(part.startswith((".", "_")) and "=" not in part for part in parts)


def _fixed_parts(pattern: str) -> int:
    """How many leading parts the user wrote out. Only folders below those are partitions."""
    parts = PurePosixPath(pattern).parts
    return next((i for i, part in enumerate(parts) if set(part) & set("*?[")), len(parts))


def _partition(folders: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return tuple((key, "" if value == _HIVE_NULL else unquote(value)) for key, value in pairs)

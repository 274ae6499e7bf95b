"""An input file, local or remote, and how to open it without showing its credentials."""

import io
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from proxflow.errors import HIDDEN, ProxflowError, redact

COMPRESSIONS = (".gz", ".bz2", ".zst", ".lz4", ".xz", ".zip")
_S3_KEYS = re.compile(r"s3a?://[^/:]*:.*@")
_READ_AHEAD = 2**23
_PATIENCE_SECONDS = 60


class EmptyFileError(ProxflowError):
    """Among other files it is skipped, since Spark writes one for a partition with no rows."""

    def __str__(self) -> str:
        return f"{self.args[0]} is empty."


@dataclass(frozen=True)
class Source:
    """One input file, or one folder that is read as a whole."""

    url: str = field(repr=False)
    """May hold credentials, so it is never shown or stored."""
    name: str
    """What messages and records call it."""
    size: int
    version: str | None
    """Changes with the content: an ETag or a modification time. None if there is neither."""
    partition: tuple[tuple[str, str], ...] = ()
    """The columns that `key=value` folders add to every row."""
    folder_format: str | None = None
    members: tuple["Source", ...] = ()
    """The files that determine a folder's rows."""

    @property
    def local(self) -> Path | None:
        return None if "://" in self.url else Path(self.url)

    @property
    def is_web(self) -> bool:
        return self.url.startswith(("http://", "https://"))

    @property
    def suffix(self) -> str:
        """All that the name says about how to read the file, such as `.csv.gz`."""
        suffixes = PurePosixPath(self.name.lower().removesuffix(f"?{HIDDEN}")).suffixes or [""]
        return "".join(suffixes[-2:] if suffixes[-1] in COMPRESSIONS else suffixes[-1:])

    @property
    def compression(self) -> str:
        own = self.suffix
        return next((suffix for suffix in COMPRESSIONS if own.endswith(suffix)), "")

    @contextmanager
    def open(self, *, seekable: bool = False) -> Iterator[IO[bytes]]:
        """The stored bytes. `read(n)` gives fewer than n only at the end."""
        with reporting(self.url), self._stream(seekable) as stream:
            yield stream

    def _stream(self, seekable: bool) -> IO[bytes]:
        if self.local:
            return self.local.open("rb")
        if self.is_web and not seekable:
            return _download(self.url)
        if self.is_web and (copy := _copy_if_no_ranges(self)):
            return Path(copy.name).open("rb")
        filesystem, path = filesystem_of(self.url)
        return cast(IO[bytes], filesystem.open(path, "rb", block_size=_READ_AHEAD))


def _download(url: str, **request: Any) -> IO[bytes]:
    """The buffer waits for all the bytes asked for, where the socket gives what has arrived."""
    filesystem, path = filesystem_of(url)
    return io.BufferedReader(filesystem.open(path, "rb", block_size=0, **request))


@lru_cache(maxsize=4)
def _copy_if_no_ranges(source: Source) -> IO[bytes] | None:
    """A plain web server sends the whole file whatever part is asked for."""
    with _download(source.url, headers={"Range": "bytes=0-0"}) as stream:
        if len(start := stream.read(2)) == 1:
            return None
        copy = tempfile.NamedTemporaryFile()  # noqa: SIM115 - removed when it leaves the cache
        copy.write(start)
        shutil.copyfileobj(stream, copy)
    copy.flush()
    return copy


@contextmanager
def needing(extra: str, source: Source) -> Iterator[None]:
    """Around the import of an optional library."""
    try:
        yield
    except ImportError as error:
        raise ProxflowError(
            f"{source.name} needs a package that is not installed: {error}\n"
            f"Run pip install 'proxflow[{extra}]'."
        ) from None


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
        reason = without_secrets(f"{type(error).__name__}: {error}", url)
        raise ProxflowError(f"{redact(url)} cannot be read: {reason}") from None


def without_secrets(message: str, url: str) -> str:
    """A library may quote a password or a token apart from its URL."""
    if "://" in url:
        user, _, rest = url.partition("://")[2].rpartition("@")
        for secret in filter(None, (*user.split(":"), *rest.partition("?")[2].split("&"))):
            message = message.replace(secret, HIDDEN)
    return redact(message)


def filesystem_of(url: str) -> tuple[Any, str]:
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
    # Ranges count stored bytes, so the server is asked not to compress them on the way.
    client = {"timeout": timeout, "trust_env": True, "headers": {"Accept-Encoding": "identity"}}
    return {"client_kwargs": client, "encoded": "%" in url and " " not in url}

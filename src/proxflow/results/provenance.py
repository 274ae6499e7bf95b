"""What a result was made from, with no credential in it."""

import platform
import re
from functools import cache
from importlib.metadata import version
from typing import Any

from proxflow.config.settings import Config

HIDDEN = "***"
PACKAGES = (
    *("proxflow", "numpy", "scipy", "numba", "pyarrow"),
    *("zarr", "dask", "distributed", "snakemake", "mmh3"),
)
# A secret key may hold slashes, so after a colon the user part runs to the last @.
_USER = re.compile(r"(?<=://)(?:[^/\s:]*:\S*|[^/\s]*)@")
_QUERY = re.compile(r"(://[^\s?]*\?)[^\s=]*=\S*")


def redact(text: str) -> str:
    """Hide the user, password and query of every URL in the text."""
    return _QUERY.sub(rf"\1{HIDDEN}", _USER.sub(f"{HIDDEN}@", text))


def public_config(config: Config) -> dict[str, Any]:
    settings = config.model_dump(mode="json", exclude={"cluster": {"options"}})
    for key in ("path", "test"):
        settings["data"][key] = [redact(path) for path in settings["data"][key]]
    cluster = settings["cluster"]
    cluster["address"] = cluster["address"] and redact(cluster["address"])
    cluster["options"] = dict.fromkeys(config.cluster.options, HIDDEN)
    return settings


@cache
def package_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}

"""What a result was made from, with no credential in it."""

import platform
from functools import cache
from importlib.metadata import version
from typing import Any

from proxflow.config.settings import Config
from proxflow.errors import HIDDEN, redact

PACKAGES = (
    *("proxflow", "numpy", "scipy", "numba", "pyarrow"),
    *("zarr", "dask", "distributed", "snakemake", "mmh3"),
)


def public_config(config: Config) -> dict[str, Any]:
    settings = config.model_dump(mode="json", exclude={"cluster": {"options"}})
    for key in ("path", "test", "samples"):
        settings["data"][key] = [redact(path) for path in settings["data"][key]]
    cluster = settings["cluster"]
    cluster["address"] = cluster["address"] and redact(cluster["address"])
    cluster["options"] = dict.fromkeys(config.cluster.options, HIDDEN)
    return settings


@cache
def package_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}

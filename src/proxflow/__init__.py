"""Cross-validated penalized linear models on data larger than memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from proxflow.bundle import snakefile
    from proxflow.config.study import read_settings
    from proxflow.errors import ProxflowError
    from proxflow.estimators import (
        ProxClassifier,
        ProxClassifierCV,
        ProxRegressor,
        ProxRegressorCV,
        minimize,
    )
    from proxflow.model import load

__version__ = "0.1.0"
__all__ = [
    "ProxClassifier",
    "ProxClassifierCV",
    "ProxRegressor",
    "ProxRegressorCV",
    "ProxflowError",
    "load",
    "minimize",
    "read_settings",
    "snakefile",
]

_HOMES = {
    "ProxClassifier": "estimators",
    "ProxClassifierCV": "estimators",
    "ProxRegressor": "estimators",
    "ProxRegressorCV": "estimators",
    "ProxflowError": "errors",
    "load": "model",
    "minimize": "estimators",
    "read_settings": "config.study",
    "snakefile": "bundle",
}


def __getattr__(name: str) -> Any:
    """Each name loads its module on first use, which keeps `import proxflow` instant."""
    if name == "prox":
        return import_module("proxflow.prox")
    if name not in _HOMES:
        raise AttributeError(f"module 'proxflow' has no attribute {name!r}")
    return getattr(import_module(f"proxflow.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

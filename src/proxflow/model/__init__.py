"""The fitted model: all that a prediction needs, and how it is saved."""

from proxflow.model.build import build_model
from proxflow.model.model import Model, load

__all__ = ["Model", "build_model", "load"]

"""The fitted model: all that a prediction needs, and how it is saved."""

from proxflow.model.build import annotated, build_model
from proxflow.model.model import Model, load

__all__ = ["Model", "annotated", "build_model", "load"]

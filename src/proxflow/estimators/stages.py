"""The workflow's stages, one after another and with no cache between them."""

from dataclasses import dataclass, replace
from typing import Any

from proxflow.arrays import Floats
from proxflow.config import Config, DataConfig
from proxflow.data.design import Design, Scaling
from proxflow.data.table import Table
from proxflow.effects import Fitted
from proxflow.estimators.folds import split_as_told
from proxflow.estimators.samples import Samples, ingest_samples
from proxflow.estimators.workspace import Workspace
from proxflow.features import Featurizer, featurize, scale
from proxflow.model import Model, build_model
from proxflow.selection import Outcome
from proxflow.split import Split, split


@dataclass(frozen=True)
class Prepared:
    table: Table
    split: Split
    featurizer: Featurizer
    design: Design
    scaling: Scaling

    def beside(self, model: Model, weights: Floats) -> Fitted:
        stages = self.table, self.split, self.featurizer, self.design, self.scaling
        return Fitted(model, weights, *stages)


def prepare(samples: Samples, config: Config, space: Workspace, splitter: Any = None) -> Prepared:
    """Ingest, split, featurize and scale."""
    sink, executor = space.sink, space.executor
    table = ingest_samples(samples, config.data, space)
    cv = config.cv if splitter is None else config.cv.model_copy(update={"folds": 0})
    parts = split(table, config.data, cv, sink, executor)
    if splitter is not None:
        parts = split_as_told(splitter, samples, table, parts, sink)
    featurizer, design = featurize(table, parts, config.features, sink, executor)
    scaling = scale(featurizer, design, config.features, sink, executor)
    return Prepared(table, parts, featurizer, design, scaling)


def final_model(prepared: Prepared, samples: Samples, data: DataConfig, outcome: Outcome) -> Model:
    """It reads files as the workflow's would: by the labels and column names that `fit` saw."""
    schema, classes, final = prepared.table.schema, samples.classes, outcome.final
    numeric = classes is None or classes.dtype.kind in "iuf"
    name = getattr(samples.y, "name", None) if hasattr(samples.y, "index") else None
    target = name if isinstance(name, str) and name not in schema.columns else schema.target
    columns = tuple(str(target) if known == schema.target else known for known in schema.columns)
    schema = replace(schema, target=target, columns=columns, numeric_target=numeric)
    model = build_model(
        prepared.featurizer, prepared.design, prepared.scaling, schema, data,
        outcome.task, final.weights, final.intercept,
    )  # fmt: skip
    values = tuple(map(float, classes)) if numeric and classes is not None else None
    return replace(model, description=replace(model.description, class_values=values))

"""A model from the solver's weights."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.config.settings import DataConfig
from proxflow.data.design import Design, Scaling
from proxflow.data.executor import Executor
from proxflow.data.spans import join_bytes
from proxflow.data.table import Labels, Schema
from proxflow.features import Featurizer
from proxflow.features.origins import narrowed_schema
from proxflow.features.tfidf import document_count, smooth_idf
from proxflow.metrics.scores import ScoreSource, Task
from proxflow.model.description import Description, Reading
from proxflow.model.folder import Notes
from proxflow.model.intervals import measure_errors
from proxflow.model.linear import Linear, RowNorm
from proxflow.model.model import Model
from proxflow.model.reasons import Legend


def build_model(
    featurizer: Featurizer,
    design: Design,
    scaling: Scaling,
    schema: Schema,
    data: DataConfig,
    task: Task,
    weights: Floats,
    intercept: Floats,
) -> Model:
    """`weights` is (features, outputs), per stored value, and `intercept` is (outputs,)."""
    features = featurizer.numbers_of(design.addresses)
    row_norm = _row_norm(featurizer, design, scaling)
    linear = Linear.of(featurizer, intercept, features, weights, row_norm)
    schema = narrowed_schema(schema, featurizer, features[weights.any(axis=1)])
    values = _class_values(task, design.labels)
    return Model(Description(schema, Reading.of(data), task, values), linear)


def annotated(
    model: Model,
    weights: Floats,
    means: Floats,
    names: Callable[[Ints], list[str]],
    validation: ScoreSource | None,
    executor: Executor,
) -> Model:
    """With what its reasons and intervals need. `weights` are those that it was built from."""
    used, family = np.flatnonzero(weights.any(axis=1)), model.task.family
    legend = Legend(join_bytes(map(str.encode, names(used))), means[used])
    errors = None
    if validation is not None and family.kind == "regression":
        errors = measure_errors(family.link, validation, executor)
    return replace(model, notes=Notes(legend, errors))


def _row_norm(featurizer: Featurizer, design: Design, scaling: Scaling) -> RowNorm | None:
    if scaling.row_factors is None or scaling.idf is None:
        return None
    blocks = [block for block in featurizer.blocks if block.is_text]
    words = np.any([block.holds(design.addresses) for block in blocks], axis=0)
    unseen = smooth_idf(np.zeros(1), document_count(scaling.totals, design.folds)[-1:])
    return RowNorm(design.addresses[words], scaling.idf[design.dense :][words], unseen.item())


def _class_values(task: Task, labels: Labels | None) -> tuple[float, ...] | None:
    if labels is None or labels.values is None or not task.classes:
        return None
    value_of = dict(zip(labels.names, labels.values, strict=True))
    return tuple(value_of[name] for name in task.classes)

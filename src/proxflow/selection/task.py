"""From the target's values and the config to a loss and its classes."""

from dataclasses import replace

from proxflow.config import CvConfig, DataConfig, ModelConfig
from proxflow.data.table import Labels
from proxflow.design.classes import class_index, listed
from proxflow.errors import ConfigError
from proxflow.families import automatic_loss, family_named
from proxflow.metrics import Task, metric_names


def resolve_task(labels: Labels | None, data: DataConfig, model: ModelConfig) -> Task:
    loss = _automatic_loss(labels) if model.loss == "auto" else model.loss
    family = family_named(loss)
    kind = family.kind
    if data.exposure and not family.link.multiplies:
        raise ConfigError(
            "data.exposure", f"it needs a loss with a log link, such as poisson, not {loss}."
        )
    if kind != "binary" and model.threshold != ModelConfig().threshold and model.loss == "auto":
        raise ConfigError("model.threshold", f"it needs two classes, and the loss is {loss}.")
    if kind == "regression":
        _check_regression(loss, labels, model)
        return Task(loss, shape=model.shape_for(family.parameter))
    if labels is None:
        raise ConfigError(
            "model.loss", f"{loss} needs classes, but the target has too many different values."
        )
    count = len(labels.names)
    if count < 2:
        raise ConfigError("data.target", f"it has one class only: {listed(labels.names)}.")
    if count > 2 and kind == "binary":
        raise ConfigError(
            "model.loss",
            f"{loss} needs two classes, but the target has {count}: {listed(labels.names)}. "
            "Use multinomial.",
        )
    positive = count - 1
    if data.positive is not None:
        positive = class_index(labels, data.positive, "data.positive")
    task = Task(loss, labels.names, positive)
    return task if model.threshold == "auto" else replace(task, threshold=model.threshold)


def check_metric(task: Task, cv: CvConfig) -> None:
    names = metric_names(task)
    if cv.metric not in names:
        raise ConfigError(
            "cv.metric",
            f"{cv.metric} does not apply to this {task.loss} model. "
            f"Use one of: {', '.join(names)}.",
        )


def _automatic_loss(labels: Labels | None) -> str:
    if labels is None:
        return automatic_loss(0)
    are_classes = len(labels.names) == 2 or labels.values is None
    return automatic_loss(len(labels.names) * are_classes)


def _check_regression(loss: str, labels: Labels | None, model: ModelConfig) -> None:
    if labels is not None and labels.values is None:
        raise ConfigError(
            "model.loss", f"{loss} needs numbers, but the target holds {listed(labels.names)}."
        )
    if model.class_weight != "none":
        raise ConfigError(
            "model.class_weight",
            f"the loss is {loss}, which has no classes. If the target's numbers are labels, "
            "set model.loss: multinomial.",
        )

"""From the target's values and the config to a loss and its classes."""

from collections.abc import Sequence

from proxflow.config import CvConfig, DataConfig, ModelConfig
from proxflow.data.table import Labels
from proxflow.errors import ConfigError
from proxflow.metrics import Task, metric_names
from proxflow.optim.losses import loss_named

_MOST_LISTED = 12


def resolve_task(labels: Labels | None, data: DataConfig, model: ModelConfig) -> Task:
    loss = _automatic_loss(labels) if model.loss == "auto" else model.loss
    kind = loss_named(loss).kind
    if data.exposure and loss != "poisson":
        raise ConfigError("data.exposure", f"it needs model.loss: poisson, and the loss is {loss}.")
    if loss != "logistic" and model.threshold != ModelConfig().threshold and model.loss == "auto":
        raise ConfigError("model.threshold", f"it needs two classes, and the loss is {loss}.")
    if kind == "regression":
        _check_regression(loss, labels, model)
        return Task(loss)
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
    return Task(loss, labels.names, positive, model.threshold)


def check_metric(task: Task, cv: CvConfig) -> None:
    names = metric_names(task)
    if cv.metric not in names:
        raise ConfigError(
            "cv.metric",
            f"{cv.metric} does not apply to this {task.loss} model. "
            f"Use one of: {', '.join(names)}.",
        )


def class_index(labels: Labels, name: str, key: str) -> int:
    """Numbers match by value, so `1` finds `+1`; letter case counts only where it must."""
    if name in labels.names:
        return labels.names.index(name)
    try:
        return (labels.values or ()).index(float(name))
    except ValueError:
        alike = [at for at, known in enumerate(labels.names) if known.lower() == name.lower()]
    if len(alike) != 1:
        raise ConfigError(key, f"{name!r} is not one of the classes: {listed(labels.names)}.")
    return alike[0]


def listed(names: Sequence[str]) -> str:
    more = ", ..." if len(names) > _MOST_LISTED else ""
    return ", ".join(map(repr, names[:_MOST_LISTED])) + more


def _automatic_loss(labels: Labels | None) -> str:
    if labels is not None and len(labels.names) == 2:
        return "logistic"
    return "multinomial" if labels is not None and labels.values is None else "squared"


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

"""Which metrics a task has, and which way each one points."""

from proxflow.metrics.scores import Task

DECISIONS = ("accuracy", "precision", "recall", "f1", "fdr")
RANKINGS = ("auc", "pr_auc")
ERRORS = ("mse", "rmse", "mae", "r2")


def metric_names(task: Task) -> tuple[str, ...]:
    if not task.classes:
        own = "deviance" if task.family.has_deviance else task.family.loss_metric
        return ("loss", *ERRORS, *((own,) if own else ()))
    rankings = RANKINGS if task.binary else ()
    return ("loss", *DECISIONS, *rankings, *(("log_loss",) if task.gives_probabilities else ()))


def higher_is_better(name: str) -> bool:
    return name in ("accuracy", "precision", "recall", "f1", "auc", "pr_auc", "r2")

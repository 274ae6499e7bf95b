"""`minimize`: the textbook methods, for any loss and any penalty that has a proximal operator."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from proxflow.arrays import Array, Floats
from proxflow.config import Config, SolverConfig
from proxflow.config.effects import DEFAULTS
from proxflow.engine.frame import make_frame
from proxflow.engine.objective import DataLoss
from proxflow.engine.sweep import Sweep
from proxflow.engine.training import Training
from proxflow.errors import ConfigError, ProxflowError
from proxflow.estimators.adapters import ColumnLoss, OperatorPenalty
from proxflow.estimators.coefficients import arrange
from proxflow.estimators.parameters import make_config, named_as
from proxflow.estimators.samples import Samples, check_features, check_samples, is_lazy
from proxflow.estimators.stages import Prepared, prepare
from proxflow.estimators.workspace import Folder, Workspace, open_workspace
from proxflow.optim.driver import solve
from proxflow.optim.losses import Hinge, Loss, Poisson, Squared, loss_named
from proxflow.optim.stopping import Stopping
from proxflow.optim.textbook import Recipe, Textbook
from proxflow.prox import Operator, SmoothOperator, Zero
from proxflow.selection.descent import spectral_norms

_PARAMETERS = {
    "model.loss": "loss",
    "model.intercept": "fit_intercept",
    "solver.method": "method",
    "solver.step": "step",
    "solver.tolerance": "tolerance",
    "solver.max_passes": "max_passes",
}
_TOLERANCE = 1e-8
_POWER_ACCURACY = 1e-5
_POWER_MARGIN = 1.01
"""Power iteration comes up from below."""


@dataclass(frozen=True)
class Minimum:
    coef: Floats
    """(features,), or (features, classes) for the multinomial loss."""
    intercept: float | Floats
    classes: Array | None
    """Sorted. With two classes and one output, a high margin stands for the second."""
    history: Floats
    """The objective at the start and after each step. A rejected step repeats the last value."""
    lipschitz: float
    """The L of the last step 1/L."""
    passes: int
    """Over the data, power iteration included."""
    converged: bool

    @property
    def objective(self) -> float:
        return float(self.history[-1])


def minimize(
    loss: str | Loss,
    penalty: Operator,
    X: Any,
    y: Any,
    *,
    method: str = "fista",
    step: str = DEFAULTS.solver.step,
    lipschitz: float | None = None,
    start: Any = None,
    fit_intercept: bool = DEFAULTS.model.intercept,
    sample_weight: Any = None,
    offset: Any = None,
    tolerance: float = _TOLERANCE,
    max_passes: int = DEFAULTS.solver.max_passes,
    temp_folder: Folder | None = None,
) -> Minimum:
    """Minimize the weighted mean of loss(y, intercept + offset + X coef), plus penalty(coef).

    X holds numbers, in memory or in Dask, and is not scaled. `method` is fista, ista or gd, and
    `step` is backtracking or fixed. `lipschitz` is the fixed L, or the first that backtracking
    tries. `start` is the first `coef`, and `tolerance` is on the objective, relative.
    """
    given = None if isinstance(loss, Loss) else loss, fit_intercept, method, step
    values = dict(zip(_PARAMETERS, (*given, tolerance, max_passes), strict=True))
    with named_as(_PARAMETERS):
        fixed = {"features.scaling": "none", "model.penalty": "ridge", "model.lambdas": 1}
        config = make_config(values | fixed | {"cv.folds": 0})
    loss = _checked_loss(loss, step, lipschitz)
    recipe = _checked_recipe(penalty, method, step)
    beside = {"sample_weight": sample_weight, "offset": offset}
    samples = check_samples(check_features(X), y, loss.kind != "regression", **beside)
    with (
        open_workspace(config.cluster, is_lazy(X), temp_folder) as space,
        np.errstate(over="ignore", invalid="ignore"),  # Backtracking rejects such a step.
    ):
        objective = _objective(loss, samples, config, space)
        norm, stiffest = (
            _lipschitz(objective, penalty, recipe, lipschitz),
            objective.curvatures.max(),
        )
        adapter = OperatorPenalty(
            penalty, objective.outputs, float(stiffest), recipe.smooth_penalty
        )
        first = objective.evaluate(adapter.feasible(_first_point(objective, start)))
        solver = Textbook(first, adapter, objective.metric(first.theta), recipe, np.array([norm]))
        solution = solve(solver, objective, _stopping(objective, penalty, samples, config.solver))
    theta, history = solution.point.theta, solution.history[:, 0]
    if not np.isfinite(history[-1]):
        raise ProxflowError("The objective overflowed. A fixed step needs a large enough L.")
    intercept = objective.intercept(theta)
    if not solution.converged[0]:
        warnings.warn(_shortfall(history, max_passes), ConvergenceWarning, stacklevel=2)
    return Minimum(
        coef=adapter.coefficients(theta),
        intercept=intercept if objective.outputs > 1 else float(intercept[0]),
        classes=samples.classes,
        history=history,
        lipschitz=float(solver.lipschitz[0]),
        passes=round(objective.data.training.sweep.passes),
        converged=bool(solution.converged[0]),
    )


def _checked_loss(loss: str | Loss, step: str, lipschitz: float | None) -> Loss:
    if loss in ("auto", None):
        raise ConfigError("loss", "name one, such as squared or logistic.")
    loss = loss if isinstance(loss, Loss) else loss_named(loss)
    if isinstance(loss, Hinge):
        raise ConfigError(
            "loss",
            "these methods need a smooth loss. Use squared_hinge, or ProxClassifier(loss='hinge').",
        )
    if lipschitz is not None and not 0 < lipschitz < np.inf:
        raise ConfigError("lipschitz", f"expected a number above 0, not {lipschitz!r}.")
    if step == "fixed" and lipschitz is None and np.isinf(loss.curvature_bound):
        raise ConfigError("step", "the loss has no curvature_bound to give L. Use backtracking.")
    return loss


def _checked_recipe(penalty: Operator, method: str, step: str) -> Recipe:
    if isinstance(penalty, type) or not isinstance(penalty, Operator):
        raise ConfigError(
            "penalty",
            "expected an object with value(x) and prox(x, step), such as "
            f"proxflow.prox.SoftThreshold(0.1), not {penalty!r}.",
        )
    if method not in ("fista", "ista", "gd"):
        raise ConfigError("method", f"expected fista, ista or gd, not {method!r}.")
    if method == "gd" and not isinstance(penalty, SmoothOperator):
        raise ConfigError(
            "method",
            "gd needs a smooth penalty, with gradient(x) and lipschitz. Use ista or fista.",
        )
    return Recipe(method == "fista", step == "backtracking", method == "gd")


def _objective(loss: Loss, samples: Samples, config: Config, space: Workspace) -> ColumnLoss:
    data = config.data.model_copy(
        update={key.removeprefix("data."): name for key, name in samples.named_columns.items()}
    )
    prepared = prepare(samples, config.model_copy(update={"data": data}), space)
    design, scaling = prepared.design, prepared.scaling
    _check_numbers(prepared)
    sweep = Sweep(design, scaling, space.executor)
    training = Training(design, scaling, sweep, loss, 1, None, config.model.intercept)
    _check_target(training)
    frame = make_frame(training, np.arange(design.features + 1))
    order = arrange(prepared, samples.X.shape[1])
    mean_loss = DataLoss(training, frame, loss, training.outputs, np.zeros(1, np.int64), np.ones(1))
    return ColumnLoss(mean_loss, np.append(0, 1 + order.places), 1 + order.width)


def _check_numbers(prepared: Prepared) -> None:
    """The penalty speaks of columns, so each must be exactly one feature."""
    design, notes = prepared.design, prepared.table.notes
    others = [note.name for note in notes if note.role in ("categorical", "text", "date", "ignore")]
    others += [design.inputs[source] for source in design.source[design.is_missing_flag]]
    if others:
        raise ProxflowError(
            f"minimize needs numbers with none missing, and column {others[0]!r} of X is not that. "
            "Encode it first, or use an estimator such as ProxRegressor."
        )


def _check_target(training: Training) -> None:
    if isinstance(training.loss, Poisson) and not (
        training.sums.least_y >= 0 and training.spread.all()
    ):
        raise ConfigError("loss", "poisson needs counts: none below 0, and one above it.")
    if training.loss.kind != "regression":
        count = len(training.class_totals)
        if count < 2 or not training.class_totals.all():
            raise ConfigError("y", "expected two or more classes, each with some weight.")
        if count > 2 and training.loss.kind == "binary":
            raise ConfigError("loss", f"it needs two classes, and y has {count}. Use multinomial.")


def _lipschitz(
    objective: ColumnLoss, penalty: Operator, recipe: Recipe, given: float | None
) -> float:
    """Backtracking sets out from the mean curvature, which is below L and costs no pass."""
    if given is not None:
        return given
    if recipe.backtracking:
        return float(objective.curvatures.mean())
    norm = _POWER_MARGIN * spectral_norms(objective.data, _POWER_ACCURACY)[0]
    bend = penalty.lipschitz if recipe.smooth_penalty and isinstance(penalty, SmoothOperator) else 0
    return float(objective.data.loss.curvature_bound * norm + bend) or 1.0


def _first_point(objective: ColumnLoss, start: Any) -> Floats:
    theta, training = np.zeros((objective.size, objective.outputs)), objective.data.training
    if training.loss.kind != "regression" or isinstance(training.loss, Squared | Poisson):
        theta[0] = training.first_intercepts()[0]
    if start is not None:
        shape = theta[1:].shape if objective.outputs > 1 else (objective.size - 1,)
        if np.shape(start) != shape or not np.isfinite(start).all():
            raise ConfigError("start", f"expected finite numbers in the shape {shape}.")
        theta[1:] = np.reshape(start, theta[1:].shape)
    return theta


def _stopping(
    objective: ColumnLoss, penalty: Operator, samples: Samples, solver: SolverConfig
) -> Stopping:
    training, hopeless = objective.data.training, -np.inf
    plain_classes = samples.classes is not None and not samples.beside
    if isinstance(penalty, Zero) and training.loss.can_diverge and plain_classes:
        hopeless = penalty.constant + 0.01 / training.sweep.rows  # No row is on the wrong side.
    tolerance = np.array([_TOLERANCE if solver.tolerance == "auto" else solver.tolerance])
    return Stopping(tolerance, solver.max_passes, training.floor, training.spread, hopeless)


def _shortfall(history: Floats, max_passes: int) -> str:
    if len(history) <= max_passes:
        return "There is no optimum: the features separate the classes. A penalty gives one."
    return (
        f"minimize did not converge in max_passes ({max_passes}). Raise it, or standardize the "
        "columns of X: these methods are slow where their scales differ."
    )
